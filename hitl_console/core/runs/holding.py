"""A run that waits while its worker keeps it, and how the worker learns that the wait is over."""

from collections.abc import Mapping
from uuid import UUID

from hitl_console import hints
from hitl_console.base import sql
from hitl_console.base.db import transaction
from hitl_console.core import overlaps, parts
from hitl_console.core.locks import Lease, LeaseLost, lock_leased_run, lock_run_and_read, require_lease
from hitl_console.core.models import Proposal, ProposalStatus, Request, RequestStatus, Run, RunStatus
from hitl_console.core.states.runs import RUN

# The version of each request that a worker is waiting on.
Waits = Mapping[UUID, int]


def lock_and_compare(lease: Lease, waits: Waits) -> tuple[Run, set[UUID]]:
    """The locked run, and those of the requests that no longer wait as they did."""
    run, [pending] = lock_run_and_read(lease.run_id, _pending(waits))
    require_lease(run, lease)
    return run, _changed(waits, pending)


def hold(lease: Lease, waits: Waits) -> set[UUID]:
    """Show the run as waiting, unless some of these have changed meanwhile. Gives those."""
    with transaction():
        run, over = lock_and_compare(lease, waits)
        if run.status == RunStatus.RUNNING and not over:
            # It got this far, so earlier failures were not its fault.
            run.recoveries, run.outages, run.declined_by = 0, 0, ""
            RUN.move(run, RunStatus.WAITING, "recoveries", "outages", "declined_by")
            overlaps.let_next_begin(run)
            hints.run_changed(run.pk)
    return over


def go_on(lease: Lease) -> None:
    """The held run has other work to do."""
    with transaction():
        if (run := lock_leased_run(lease)).status == RunStatus.WAITING:
            RUN.move(run, RunStatus.RUNNING)
            hints.run_changed(run.pk)


def look_at(lease: Lease, run: Run, request_id: UUID) -> Request:
    """A fresh copy of a request. Raises if the run was cancelled, or has gone to another attempt."""
    requests, actions, leased = sql.read(
        sql.query(Request, id=request_id),
        parts.actions_of(request_id),
        sql.query(Run, id=lease.run_id, attempt=lease.attempt, lease_expires_at__not=None, only="id"),
    )
    if not leased:
        raise LeaseLost
    requests[0].run = run
    return parts.attach(requests, actions=actions)[0]


def changed(waits: Waits) -> set[UUID]:
    return _changed(waits, sql.read(_pending(waits))[0])


def _pending(waits: Waits) -> sql.Query[Request]:
    checking = sql.ValuesOf(Proposal, "request_id", {"status": ProposalStatus.WAITING})
    return sql.query(
        Request, id=list(waits), status=RequestStatus.PENDING, id__not=checking, only="id version"
    )


def _changed(waits: Waits, pending: list[Request]) -> set[UUID]:
    return waits.keys() - {each.pk for each in pending if each.version == waits[each.pk]}
