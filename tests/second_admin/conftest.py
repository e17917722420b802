import pytest

from hitl_console.accounts.models import User
from hitl_console.core import restores


@pytest.fixture(autouse=True)
def _two_admins(cast, settings):
    """Ada asks for changes, and Bob is the second admin."""
    settings.HITL_SECOND_ADMIN = True
    User.objects.create(username="bob", roles=["admin"], password=cast.user("ada").password)
    restores.notice()
