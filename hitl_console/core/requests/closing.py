"""Ending a request, and withdrawing one. Functions that take a row expect it locked."""

from typing import Any
from uuid import UUID

from hitl_console.accounts.actors import SYSTEM, Actor
from hitl_console.base import clock, sql
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict
from hitl_console.core import content, waking
from hitl_console.core.actions import lifecycle as actions
from hitl_console.core.events import record
from hitl_console.core.locks import Lease, lock_leased_run, request_in, requests_of
from hitl_console.core.models import Change, Proposal, Rejoining, Request, RequestStatus, Run, Source
from hitl_console.core.requests import stages
from hitl_console.core.rules import spot_checks
from hitl_console.core.states.requests import REQUEST
from hitl_console.core.tracing import rows as tracing

_SET_WHEN_CLOSED = (
    *("decided_at", "decided_by", "automatic", "closed_because"),
    *("feedback", "raw_feedback", "answer", "raw_answer"),
)


def close(request: Request, status: str, author: Actor, data: dict[str, Any] | None = None) -> None:
    request.decided_at, request.action = clock.now(), None
    REQUEST.move(request, status, *_SET_WHEN_CLOSED)
    set_proposals(request, [])
    stages.end(request)
    spot_checks.note_decision(request)
    if request.is_change and status != RequestStatus.APPROVED:
        Change.objects.filter(pk=request.pk).update(raw_call=None)
    # The code that published an event acts on its answer.
    if status == RequestStatus.APPROVED or (status, request.source) == (RequestStatus.ANSWERED, Source.EVENT):
        actions.grant(request)
    record(f"request.{status}", author, request, {"summary": request.summary, **(data or {})}, outcome=status)
    tracing.end_wait(request)
    waking.wake(request.run, request.pk)


def require_pending(request: Request) -> None:
    if request.status in (RequestStatus.EXPIRED, RequestStatus.CANCELLED):
        happened = "has expired" if request.status == RequestStatus.EXPIRED else "was cancelled"
        raise Conflict(f"request_{request.status}", f"This request {happened}.")
    if not request.is_pending:
        raise Conflict(
            "already_decided", f"This request was already {request.status} by {request.decided_by}."
        )


def cancel(request: Request, author: Actor, because: str) -> None:
    """End a pending request, or see to it that an unused approval is never used."""
    if request.is_pending:
        request.closed_because = content.shown(request, because)
        close(request, RequestStatus.CANCELLED, author, {"because": request.closed_because})
    elif request.is_unused:
        actions.skip(request, author, because)


def cancel_all(run: Run, author: Actor, because: str, *, under: str = "") -> None:
    for request in requests_of(run):
        if request.key.startswith(under):
            cancel(request, author, because)


def set_aside(lease: Lease, request_id: UUID, because: str) -> None:
    """Cancel a request that the worker cannot use, even if it was approved or answered."""
    with transaction():
        request = request_in(lock_leased_run(lease), request_id)
        if (request.source, request.status, request.action) == (Source.ASK, RequestStatus.ANSWERED, None):
            actions.grant(request)
        cancel(request, SYSTEM, because)


def set_proposals(request: Request, proposals: list[Proposal]) -> None:
    if gone := [each for each in request.proposals if each not in proposals]:
        sql.delete(gone)
    if new := [each for each in proposals if each not in request.proposals]:
        sql.insert(new)
    request.proposals = proposals
    if request.has_proposals != bool(proposals):
        request.has_proposals = bool(proposals)
        sql.update(request, "has_proposals")


def end_rejoining(request: Request) -> None:
    """From now on, the same call from outside makes a new request."""
    if request.run_id is None:
        sql.delete([Rejoining(request=request)])
