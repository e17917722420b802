import pytest

from hitl_console.accounts.consent import Held
from hitl_console.core import second_admin


def held(function, **arguments):
    """Make a call that must wait for a second admin, and give its request, as pages and the API do."""
    with pytest.raises(Held) as raised:
        function(**arguments)
    return second_admin.ask(raised.value)
