"""An outside agent uses its approval, or gives it up."""

from datetime import timedelta
from uuid import UUID

from django.conf import settings

from hitl_console.accounts.actors import Actor
from hitl_console.base import clock, sql
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, Forbidden, Problem
from hitl_console.base.values import (
    clean_text,
    digest,
)
from hitl_console.core import access, content, pausing, restores
from hitl_console.core.actions import lifecycle as actions
from hitl_console.core.locks import lock_request
from hitl_console.core.models import ActionStatus, Kind, Request, RequestStatus
from hitl_console.core.outside import askers
from hitl_console.core.requests import approvals, closing, deadlines
from hitl_console.core.states.actions import UNDER_WAY

# Far more than can be on their way at once.
_RELEASED_CLAIMS = 100


def start(*, actor: Actor, request_id: UUID, claim: str | None = None) -> Request:
    """Use the approval up. A caller who lost the reply may repeat this with the same `claim`."""
    claimant = digest(claim) if claim else ""
    restores.notice()
    # A refusal is raised after the commit, so that the expiry or the voided approval behind it is not rolled
    # back.
    with transaction():
        request = lock_own(actor, request_id)
        deadlines.apply(request)
        if (
            request.action_status == ActionStatus.RUNNING
            and claimant
            and actions.of(request).claim == claimant
        ):
            if forbidden := askers.refusal_to_start(actor, request):
                raise forbidden
            return request
        if request.is_unused:
            pausing.require_unpaused(request.agent)
        if not request.is_unused:
            refusal: Problem = _spent(request)
        elif claimant in (actions.of(request).released_claims or ()):
            refusal = Conflict("claim_released", "This start was taken back. Start with a new claim.")
        elif forbidden := askers.refusal_to_start(actor, request):
            closing.end_rejoining(request)
            refusal = forbidden
        elif obstacle := approvals.use_approval(request, actor, request.raw_arguments):
            code = "denied_by_rule" if obstacle.forbids else "approval_void"
            refusal = Conflict(code, content.shown(request, obstacle.reason))
        else:
            _await_report(request, claimant)
            return request
        # A running action is not rejoined either, but it can be again if its approval is given back.
        if not (request.is_pending or request.is_unused or request.action_status == ActionStatus.RUNNING):
            closing.end_rejoining(request)
    raise refusal


def start_at_once(request: Request, actor: Actor, claim: str) -> None:
    """In the transaction that opened the request. What `start` checks again has only just been checked."""
    if request.is_unused and not sql.read(pausing.pause_of(request.agent))[0]:
        actions.start(request, actor)
        _await_report(request, digest(claim))


def require_own_start(request: Request, claim: str) -> None:
    """For a caller that takes a running action for its own."""
    if request.action_status == ActionStatus.RUNNING and actions.of(request).claim != digest(claim):
        raise _spent(request)


def _await_report(request: Request, claimant: str) -> None:
    (action := actions.of(request)).claim = claimant
    action.report_by = clock.now() + timedelta(seconds=settings.HITL_REPORT_SECONDS)
    sql.update(action, "claim", "report_by")


def release(*, actor: Actor, request_id: UUID, claim: str, reason: str = "") -> Request:
    """Give the approval back, for a caller that sent `start` with this claim and then did not act.

    That start may have been lost, or may still be on its way. Another claim's start is left alone.
    """
    reason, claimant = clean_text(reason, "reason") or "Its agent did not act on it.", digest(claim)
    with transaction():
        request = lock_own(actor, request_id)
        if (action := request.action) is None:
            return request
        released = [each for each in action.released_claims or () if each != claimant]
        action.released_claims = [*released, claimant][-_RELEASED_CLAIMS:]
        sql.update(action, "released_claims")
        if action.claim == claimant and action.report_by:
            close_recoveries(request, actor)
            reason = content.unless_erased(request, reason)
            if action.status in UNDER_WAY and not request.erased_at:
                actions.release(request, actor, reason)
            else:
                # People have said what came of it, and may have done it by hand since. Or it was
                # erased, and would start again with no arguments.
                actions.skip(request, actor, reason)
        deadlines.apply(request)
    return request


def close_recoveries(request: Request, actor: Actor) -> None:
    """Before a late report is stored."""
    is_unknown = request.action_status == ActionStatus.UNKNOWN
    for asked in request.recoveries.filter(kind=Kind.RECOVERY) if is_unknown else ():
        closing.cancel(asked, actor, "The action reported its result after all.")


def withdraw(*, actor: Actor, request_id: UUID, reason: str = "") -> Request:
    """End a pending request, or give up an approval that was not used."""
    reason = clean_text(reason, "reason")
    with transaction():
        request = _lock(actor, request_id)
        if not access.may_control(actor, request):
            who = "asked for a change" if request.is_change else "made a request, or an admin,"
            raise Forbidden("not_your_request", f"Only whoever {who} can withdraw it.")
        deadlines.apply(request)
        if request.is_pending or request.is_unused:
            if access.owns(actor, request):
                closing.end_rejoining(request)
            closing.cancel(request, actor, reason or f"{actor.name} withdrew it.")
            return request
    raise _spent(request)


def _lock(actor: Actor, request_id: UUID) -> Request:
    request = lock_request(request_id)
    access.require_visible(actor, request)
    if request.about_id:
        message = f"People settle a recovery. To report the result yourself, finish {request.about_id}."
        raise Conflict("belongs_to_console", message)
    if request.run_id:
        raise Conflict(
            "belongs_to_run",
            "This request belongs to a run, whose worker acts on it. Cancel the run to end it.",
        )
    return request


def lock_own(actor: Actor, request_id: UUID) -> Request:
    request = _lock(actor, request_id)
    if not access.owns(actor, request):
        raise Forbidden("not_your_request", "Only whoever made a request can start it or report its result.")
    return request


def _spent(request: Request) -> Conflict:
    """The error that says why this request has no approval to use."""
    if request.is_pending:
        return Conflict("request_pending", "This request is not decided yet.")
    if request.status != RequestStatus.APPROVED:
        return Conflict(f"request_{request.status}", f"This request is {request.status}.")
    if request.action_status == ActionStatus.SKIPPED:
        return Conflict("approval_void", request.void_because or "This approval is no longer valid.")
    return Conflict("already_started", "This approval was already used.")
