"""Noticing that the database is a copy, and seeing to it that no action runs again unasked.

A copy has forgotten what happened since it was made, but the world has not. So whatever was unfinished in it
may have run already.
"""

import logging
from dataclasses import asdict, dataclass

from django.db.models import Exists, F, OuterRef, Q

from hitl_console import hints
from hitl_console.accounts.actors import SYSTEM, Actor
from hitl_console.audit import log, newest
from hitl_console.base import clock, db, sql
from hitl_console.base.db import transaction
from hitl_console.core import copies
from hitl_console.core.models import (
    ACTIVE,
    Action,
    ActionStatus,
    Change,
    Origin,
    Place,
    Proposal,
    ProposalStatus,
    Rejoining,
    Request,
    RequestStatus,
    Run,
    RunStatus,
    Source,
    Step,
    StepState,
    Vote,
)
from hitl_console.core.models.votes import votes_voided
from hitl_console.core.requests import changes
from hitl_console.core.states.actions import ACTION
from hitl_console.core.states.requests import REQUEST
from hitl_console.core.states.runs import RUN

logger = logging.getLogger(__name__)

WHY_VOID = "The database was restored from a copy, and this may have run already. It needs a new approval."
# A worker may outlive the restore, and hold an attempt number that the copy has yet to reach.
_ATTEMPTS_SKIPPED = 10_000


@dataclass(frozen=True)
class Restore:
    because: str
    runs: int
    waiting_requests: int
    void_approvals: int

    def __str__(self) -> str:
        return (
            f"{self.because} Unfinished runs, whose gated calls now go to people: {self.runs:,}. "
            f"Waiting requests that now warn that they may have run: {self.waiting_requests:,}. "
            f"Unused approvals that are void: {self.void_approvals:,}. "
            "Changes to rules, people and tokens since the copy was made are undone, so check those."
        )


def moved() -> sql.Query[Origin]:
    """Finds a row if this is a copy that `notice` has yet to deal with. Nothing may start until it has."""
    if db.connection().vendor == "sqlite":
        return sql.query(Origin, place__not=copies.place(), only="id")
    return sql.query(Origin, place__not=sql.ValuesOf(Place, "place", {}), only="id")


def notice() -> None:
    """Deal with a restore, if there has been one. Safe to run from many processes at once."""
    if not copies.is_unnoticed():
        return
    with transaction():
        if because := copies.sign_of_copy(origin := _lock_origin()):
            logger.warning("%s", _distrust(origin, SYSTEM, because))


def declare(actor: Actor) -> Restore:
    """For a restore that leaves no trace, such as that of a whole machine."""
    with transaction():
        return _distrust(_lock_origin(), actor, "The database was declared to have gone back in time.")


def _lock_origin() -> Origin:
    _, is_new = Origin.objects.get_or_create(pk=1, defaults={"place": copies.place(), "since": clock.now()})
    if is_new:
        # Any note is about an earlier database at the same address.
        newest.forget()
    return Origin.objects.select_for_update().get()


def _distrust(origin: Origin, author: Actor, because: str) -> Restore:
    runs = _distrust_runs()
    _void_changes()
    waiting = Request.objects.filter(status=RequestStatus.PENDING)
    # These were given without the warning, and the request may since have been denied.
    Vote.objects.filter(request__in=waiting).update(void=True)
    votes_voided.send(Request, requests=waiting)
    # Only their ids are read, as the data key may not be back.
    Proposal.objects.filter(status=ProposalStatus.WAITING).only("pk").delete()
    for request_id in waiting.values_list("pk", flat=True):
        hints.request_changed(request_id)
    restore = Restore(because, runs, waiting.update(may_have_run=True), _void_unused_approvals())
    log.record("database.restored", author, asdict(restore))
    origin.place, origin.since = copies.place(), clock.now()
    origin.save()
    db.after_commit(lambda _: newest.forget(), None)
    return restore


def _distrust_runs() -> int:
    # Someone may since have retried a run that had failed or was cancelled.
    unfinished = Run.objects.exclude(status=RunStatus.SUCCEEDED).filter(pruned_at=None, erased_at=None)
    unfinished.update(may_have_run=True, attempt=F("attempt") + _ATTEMPTS_SKIPPED)
    active = unfinished.filter(status__in=ACTIVE)
    paused = Step.objects.filter(state=StepState.PAUSED)
    cut_off = active.filter(Q(lease_expires_at__isnull=False) | Exists(paused.filter(run=OuterRef("pk"))))
    RUN.move_all(cut_off, RunStatus.QUEUED, lease_expires_at=None, due_at=clock.now())
    # An action that had paused may since have gone on, so people are asked about it as after a crash.
    paused.filter(run__in=unfinished).update(state=StepState.STARTED)
    return active.count()


def _void_changes() -> None:
    """One that waits may since have been denied, or made and undone. A secret may have been collected."""
    waiting = Request.objects.filter(status=RequestStatus.PENDING, source=Source.CHANGE)
    cancelled = RequestStatus.CANCELLED
    for pk, agent in waiting.select_for_update(no_key=True).values_list("pk", "agent"):
        data = {"because": changes.RESTORED}
        log.record("request.cancelled", SYSTEM, data, agent=agent, request_id=pk, outcome=cancelled)
        hints.request_changed(pk)
    REQUEST.move_all(waiting, cancelled, decided_at=clock.now(), closed_because=changes.RESTORED)
    Change.objects.update(raw_call=None, secret=None)


def _void_unused_approvals() -> int:
    unused = Request.objects.filter(action__status=ActionStatus.NOT_STARTED)
    # No encrypted column is read, so that this works before the data key is back.
    for request in unused.select_for_update(no_key=True).only("run", "agent", "tool", "activity"):
        log.record(
            "action.skipped",
            SYSTEM,
            {"because": WHY_VOID},
            agent=request.agent,
            tool=request.call_name,
            run_id=request.run_id,
            request_id=request.pk,
            outcome=ActionStatus.SKIPPED,
        )
        hints.request_changed(request.pk)
    # The same call from outside then makes a new request, and does not rejoin this one.
    Rejoining.objects.filter(request__in=unused).only("pk").delete()
    unused.update(may_have_run=True)
    not_started = Action.objects.filter(status=ActionStatus.NOT_STARTED)
    return ACTION.move_all(not_started, ActionStatus.SKIPPED, void_because=WHY_VOID)
