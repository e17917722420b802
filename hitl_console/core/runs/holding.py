"""A run that waits while its worker keeps it, and how the worker learns that the wait is over."""

from collections.abc import Mapping
from uuid import UUID

from hitl_console import hints
from hitl_console.base import sql
from hitl_console.base.db import transaction
from hitl_console.core import parts
from hitl_console.core.locks import Lease, LeaseLost, lock_leased_run, lock_run_and_read, require_lease
from hitl_console.core.models import Proposal, ProposalStatus, Request, RequestStatus, Run, RunStatus
from hitl_console.core.states.runs import RUN

# The version of each request that a worker is waiting on.
Waits = Mapping[UUID, int]

_BEING_CHECKED = sql.ValuesOf(Proposal, "request_id", {"status": ProposalStatus.WAITING})


def lock_and_compare(lease: Lease, waits: Waits) -> tuple[Run, set[UUID]]:
    """The locked run, and those of the requests that no longer wait as they did."""
    pending = sql.query(
        Request, id=list(waits), status=RequestStatus.PENDING, id__not=_BEING_CHECKED, only="id version"
    )
    run, [found] = lock_run_and_read(lease.run_id, pending)
    require_lease(run, lease)
    return run, waits.keys() - {each.pk for each in found if each.version == waits[each.pk]}


def hold(lease: Lease, waits: Waits) -> set[UUID]:
    """Show the run as waiting, unless some of these have changed meanwhile. Gives those."""
    with transaction():
        run, changed = lock_and_compare(lease, waits)
        if run.status == RunStatus.RUNNING and not changed:
            # It got this far, so earlier failures were not its fault.
            run.recoveries, run.outages, run.declined_by = 0, 0, ""
            RUN.move(run, RunStatus.WAITING, "recoveries", "outages", "declined_by")
            hints.run_changed(run.pk)
    return changed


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


def changed_among(waits: Mapping[Lease, Waits]) -> list[tuple[Lease, UUID]]:
    """For all of a worker's runs at once: the waits that have changed, or whose run it no longer has."""
    ids = sql.id_list(request_id for each in waits.values() for request_id in each)
    checking = Proposal.objects.filter(status=ProposalStatus.WAITING).values("request_id")
    pending = Request.objects.filter(pk__in=ids, status=RequestStatus.PENDING).exclude(pk__in=checking)
    leased = pending.filter(run__lease_expires_at__isnull=False)
    same = set(leased.values_list("pk", "version", "run__attempt"))
    return [
        (lease, request_id)
        for lease, each in waits.items()
        for request_id, version in each.items()
        if (request_id, version, lease.attempt) not in same
    ]
