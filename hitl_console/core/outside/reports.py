"""What an outside agent says came of its action, and what happens if it says nothing."""

from typing import Any
from uuid import UUID

from hitl_console.accounts.actors import SYSTEM, Actor
from hitl_console.base import clock, sql
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, invalid_field
from hitl_console.base.values import check_json, storable
from hitl_console.core import content
from hitl_console.core.actions import lifecycle as actions
from hitl_console.core.actions import recovery
from hitl_console.core.locks import lock_request
from hitl_console.core.models import Action, ActionStatus, Request
from hitl_console.core.outside import claims, substitutes
from hitl_console.core.requests import closing, opening
from hitl_console.core.states.actions import ENDED

_SILENT = (
    "This was approved, and its agent started it but never reported a result. It may have taken "
    "effect, and it may still be running. Find out, and say what happened."
)


def finish(
    *, actor: Actor, request_id: UUID, failed: bool, result: Any, arguments: dict[str, Any] | None = None
) -> Request:
    """Report the result, however late. It replaces what a person said in its absence."""
    if not isinstance(result, str):
        check_json(result, "result")
    with transaction():
        request = _lock_started(actor, request_id, arguments)
        _take_report(request, actor)
        result = "" if result is None else result
        actions.report(request, actor, failed=failed, result=result, ran_with=arguments)
    return request


def lose_track(
    *, actor: Actor, request_id: UUID, reason: Any, arguments: dict[str, Any] | None = None
) -> Request:
    """Report that the agent cannot tell how the action ends. Nobody is asked, and a result may follow."""
    reason = _clean_reason(reason) or "Its agent cannot tell how it ended."
    with transaction():
        request = _lock_started(actor, request_id, arguments)
        # Otherwise people have been asked already, and what they find out is worth more.
        if request.action_status == ActionStatus.RUNNING or request.void_because:
            closing.end_rejoining(request)
            actions.explain_unknown(request, actor, content.unless_erased(request, reason))
    return request


def skip(*, actor: Actor, request_id: UUID, reason: Any) -> Request:
    """Report that the action never ran and never will, whether or not its `start` came through."""
    reason = _clean_reason(reason) or "Its agent reported that it never ran."
    with transaction():
        request = claims.lock_own(actor, request_id)
        if request.action is None:
            raise Conflict("not_started", "This request is not approved, so it has no action.")
        if request.action_status != ActionStatus.SKIPPED:
            _require_unreported(request)
            _take_report(request, actor)
            actions.skip(request, actor, content.unless_erased(request, reason))
    return request


def _clean_reason(reason: Any) -> str:
    if not isinstance(reason, str | None):
        raise invalid_field("result", "With this status, the result is the reason, as text.")
    return storable(reason or "").strip()


def _lock_started(actor: Actor, request_id: UUID, arguments: dict[str, Any] | None) -> Request:
    check_json(arguments or {}, "arguments")
    request = claims.lock_own(actor, request_id)
    if request.action_status in (ActionStatus.NOT_STARTED, ActionStatus.SKIPPED):
        raise Conflict("not_started", "This action was not started, so it has no result.")
    _require_unreported(request)
    if arguments is not None:
        substitutes.note(request, actor, arguments)
    return request


def _require_unreported(request: Request) -> None:
    if (action := actions.of(request)).status in ENDED and not action.report_by:
        raise Conflict("already_finished", "This action's result was already reported.")


def _take_report(request: Request, actor: Actor) -> None:
    (action := actions.of(request)).report_by = None
    if action.void_because:
        action.void_because = ""
        sql.update(action, "void_because")
    claims.close_recoveries(request, actor)
    closing.end_rejoining(request)


def ask_about_unreported(**among: UUID) -> int:
    """Ask people about the actions that are overdue. Safe to run from many processes at once."""
    where: dict[str, Any] = {"status": ActionStatus.RUNNING, "report_by__lte": clock.now(), **among}
    overdue = [action.pk for action in sql.select(Action, only="request_id", **where)]
    for request_id in overdue:
        with transaction():
            if (request := lock_request(request_id)).action_status == ActionStatus.RUNNING:
                draft = recovery.begin([request], _SILENT)
                closing.end_rejoining(request)
                # After an erasure, nobody could tell what they were being asked about.
                if not request.erased_at:
                    opening.open_request(substitutes.follow_up_to(request), draft, SYSTEM)
    return len(overdue)
