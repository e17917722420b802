"""Making a call's request, and taking it back. Apart from `console`, as a result needs none of that."""

from ...errors import ConsoleError
from .events import storable
from .hosts import Json
from .link import Link
from .state import OpenCall

# How long an outage may delay a new call or a result. A request that waits rides out longer ones.
PATIENCE_SECONDS = 3
_REASON_CHARACTERS = 2000


def ask(link: Link, body: Json, key: str, deadline: float) -> Json:
    return link.run(link.api.call("POST", "", body, key=key, deadline=deadline))


def withdraw(link: Link, call: OpenCall, reason: str) -> None:
    """For a call that the host was never told to run."""
    reason, request_id = storable(reason)[:_REASON_CHARACTERS], call.request_id
    if call.asking and not request_id:
        # The request may have been made, and its reply lost. The key finds it.
        request_id = ask(link, call.asking["body"], call.asking["key"], deadline=0)["id"]
    try:
        link.run(link.api.withdraw(request_id, reason, deadline=0))
    except ConsoleError as error:
        if error.code != "already_started":
            raise
        link.run(link.api.skip(request_id, reason, deadline=0))
