"""Gate any Python function with HITL Console, from wherever it runs. The modules inside are private.

Whatever goes wrong before an approval is in hand raises, so the guarded code does not run.
"""

from hitl_console.client.asynchronous import AsyncClient
from hitl_console.client.blocking import Client
from hitl_console.client.errors import (
    AlreadyUsed,
    ConsoleError,
    Denied,
    Expired,
    NotApproved,
    TimedOut,
    Unreachable,
    Withdrawn,
)
from hitl_console.client.shapes import Approval, Call, Ticket

__all__ = [
    "AlreadyUsed",
    "Approval",
    "AsyncClient",
    "Call",
    "Client",
    "ConsoleError",
    "Denied",
    "Expired",
    "NotApproved",
    "Ticket",
    "TimedOut",
    "Unreachable",
    "Withdrawn",
]
