"""Applying deadlines: expiry, escalation, and the time in which an approval must be used.

Workers do this as they sweep. So does the API before it reads, to give the right status with no worker alive.
"""

from collections.abc import Collection
from functools import partial
from itertools import chain
from uuid import UUID

from django.db.models import Q

from hitl_console.accounts.actors import SYSTEM
from hitl_console.base import clock, sql
from hitl_console.base.db import transaction
from hitl_console.base.values import duration_text
from hitl_console.core.actions import lifecycle as actions
from hitl_console.core.events import record
from hitl_console.core.locks import lock_request
from hitl_console.core.models import (
    Action,
    ActionStatus,
    Proposal,
    ProposalStatus,
    Request,
    RequestStatus,
    Stage,
)
from hitl_console.core.requests import assignments, closing, stages

_BATCH = 200


def apply(request: Request) -> None:
    """To a locked request."""
    # A run's worker voids its own, and then asks again.
    if request.run_id is None and request.is_unused and request.is_too_old_to_use:
        actions.skip(request, SYSTEM, why_too_old(request))
    elif request.is_overdue:
        closing.close(request, RequestStatus.EXPIRED, SYSTEM)
    elif due := [each for each in request.stages if each.escalate_at and each.escalate_at <= clock.now()]:
        for stage in due:
            stage.escalate_at, stage.escalated_at = None, clock.now()
        stages.save(request)
        for team in dict.fromkeys(stage.escalate_to for stage in due):
            record("request.escalated", SYSTEM, request, {"summary": request.summary, "team": team})
        # Otherwise the team that it escalates to would think that someone is dealing with it.
        assignments.end(request, "It was escalated.")


def apply_due() -> None:
    """Safe to run from many processes at once."""
    while True:
        now = clock.now()
        checking = sql.ValuesOf(Proposal, "request_id", {"status": ProposalStatus.WAITING})
        lapsed = sql.ValuesOf(Action, "request_id", {"status": ActionStatus.NOT_STARTED, "use_by__lte": now})
        escalating = sql.ValuesOf(Stage, "request_id", {"escalate_at__lte": now})
        some = partial(sql.query, Request, only="id", limit=_BATCH)
        found = sql.read(
            some(decided_at=None, expires_at__lte=now, id__not=checking),
            some(id=escalating),
            some(id=lapsed, run_id=None),
        )
        due = [request.pk for request in chain(*found)]
        if not due:
            return
        _apply_to(due)


def apply_due_of(ids: Collection[UUID]) -> None:
    """To the requests with these ids, and to those of the runs with these ids."""
    now = clock.now()
    too_old = Q(run=None, action__status=ActionStatus.NOT_STARTED, action__use_by__lte=now)
    due = Q(decided_at=None, expires_at__lte=now) | Q(stage__escalate_at__lte=now) | too_old
    _apply_to(set(Request.objects.filter(Q(pk__in=ids) | Q(run__in=ids), due).values_list("pk", flat=True)))


def why_too_old(request: Request) -> str:
    assert request.use_within is not None
    return f"The approval was not used within {duration_text(request.use_within)}, so a new one is needed."


def _apply_to(request_ids: Collection[UUID]) -> None:
    for request_id in request_ids:
        with transaction():
            apply(lock_request(request_id))
