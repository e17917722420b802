"""The moves of an action. Each takes the request that approved it, locked.

A worker comes here through `core/runs/markers.py`, and an outside agent through `core/outside/claims.py`.
Both start only after the last checks of `core/requests/approvals.py`.
"""

from datetime import datetime
from typing import Any

from hitl_console.accounts.actors import SYSTEM, Actor
from hitl_console.base import sql
from hitl_console.core import content
from hitl_console.core.events import record
from hitl_console.core.models import Action, ActionStatus, Request, RequestStatus
from hitl_console.core.rules import budgets
from hitl_console.core.states.actions import ACTION


def of(request: Request) -> Action:
    assert request.action is not None
    return request.action


def grant(request: Request) -> None:
    request.action = Action(request=request, use_by=_use_by(request))
    sql.insert([request.action])


def follow_use_within(request: Request) -> None:
    """After the request's terms have changed."""
    if request.action:
        request.action.use_by = _use_by(request)
        sql.update(request.action, "use_by")


def _use_by(request: Request) -> datetime | None:
    if request.status == RequestStatus.APPROVED and request.decided_at and request.use_within:
        return request.decided_at + request.use_within
    return None


def start(request: Request, author: Actor) -> None:
    ACTION.move(of(request), ActionStatus.RUNNING)
    record("action.started", author, request, {"summary": request.summary, "arguments": request.arguments})


def restart(request: Request, *, is_news: bool = True) -> None:
    """With the same approval, as the tool is safe to repeat or tries again itself, or people chose to."""
    if (action := of(request)).status != ActionStatus.RUNNING:
        action.result = None
        ACTION.move(action, ActionStatus.RUNNING, "result")
    if is_news:
        record("action.restarted", SYSTEM, request, {"summary": request.summary})


def release(request: Request, author: Actor, because: str) -> None:
    """Take a start back. What it took from a limit stays taken, as for any unused approval."""
    action = of(request)
    action.claim, action.report_by = "", None
    ACTION.move(action, ActionStatus.NOT_STARTED, "claim", "report_by")
    record("action.released", author, request, {"because": content.shown(request, because)}, action.status)


def skip(request: Request, author: Actor, because: str) -> None:
    """See to it that the decision is never used."""
    (action := of(request)).void_because = content.shown(request, because)
    action.result = action.raw_result = action.report_by = None
    ACTION.move(action, ActionStatus.SKIPPED, "void_because", "result", "raw_result", "report_by")
    budgets.give_back(request)
    record("action.skipped", author, request, {"because": action.void_because}, action.status)


def report(request: Request, author: Actor, *, failed: bool, result: Any, ran_with: Any = None) -> None:
    action = of(request)
    action.result, action.raw_result = (
        (None, None) if request.erased_at else content.result(request, result, ran_with)
    )
    ending = ActionStatus.FAILED if failed else ActionStatus.SUCCEEDED
    ACTION.move(action, ending, "result", "raw_result", "report_by")
    record("action.finished", author, request, {"summary": request.summary, "result": action.result}, ending)


def explain_unknown(request: Request, author: Actor, because: str) -> None:
    """Its own agent says why it has no result."""
    action, because = of(request), content.shown(request, because)
    if (action.status, action.void_because) == (ActionStatus.UNKNOWN, because):
        return
    if action.status == ActionStatus.RUNNING:
        ACTION.move(action, ActionStatus.UNKNOWN)
    action.void_because = because
    sql.update(action, "void_because")
    record("action.unknown", author, request, {"summary": request.summary, "because": because}, action.status)


def lose_track(request: Request) -> None:
    if request.action_status == ActionStatus.RUNNING:
        ACTION.move(of(request), ActionStatus.UNKNOWN)
        record("action.interrupted", SYSTEM, request, {"summary": request.summary}, ActionStatus.UNKNOWN)
