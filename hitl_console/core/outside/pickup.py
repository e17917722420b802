"""Approvals that an agent running elsewhere has not come for.

A caller that is killed cannot say so, and one that kept its key may come back. So such an approval stays
good, and only what pages say of it changes.
"""

from datetime import timedelta
from typing import Any

from hitl_console import hints
from hitl_console.base import clock, sql
from hitl_console.core.models import Action, ActionStatus, Request

# A caller that still waits starts its action within a second or so.
_PATIENCE = timedelta(seconds=10)
# A few sweeps long, so that a slow one misses nothing.
_ANNOUNCED_FOR = timedelta(seconds=3)


def is_left_waiting(request: Request) -> bool:
    is_late = request.decided_at is not None and request.decided_at <= clock.now() - _PATIENCE
    return request.run_id is None and is_late and request.is_unused


def announce_left_waiting() -> None:
    """Have open pages show it. No row changes, so nothing else would tell them."""
    latest = clock.now() - _PATIENCE
    recent: dict[str, Any] = {"decided_at__gt": latest - _ANNOUNCED_FOR, "decided_at__lte": latest}
    outside = sql.ValuesOf(Request, "id", {"run_id": None, **recent})
    for action in sql.select(Action, request_id=outside, status=ActionStatus.NOT_STARTED, only="request_id"):
        hints.request_changed(action.pk)
