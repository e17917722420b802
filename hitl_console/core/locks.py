"""Row locks, always in one order: the run, then its requests, then the audit head."""

from dataclasses import dataclass
from uuid import UUID

from hitl_console.base.errors import NotFound
from hitl_console.core.models import Request, Run


@dataclass(frozen=True)
class Lease:
    """A worker's claim on a run."""

    run_id: UUID
    attempt: int


class LeaseLost(Exception):
    """The run was cancelled, or now belongs to another attempt."""


def lock_run(run_id: UUID) -> Run:
    if run := Run.objects.select_for_update(no_key=True).filter(pk=run_id).first():
        return run
    raise NotFound("run")


def lock_leased_run(lease: Lease, *, even_if_cancelled: bool = False) -> Run:
    run = lock_run(lease.run_id)
    if run.attempt != lease.attempt or not (even_if_cancelled or has_live_worker(run)):
        raise LeaseLost
    return run


def has_live_worker(run: Run) -> bool:
    return run.is_active and run.lease_expires_at is not None


def lock_request(request_id: UUID) -> Request:
    """The request, with its run already loaded. The run's lock guards all of that run's requests."""
    runs = Run.objects.select_for_update(no_key=True, of=["self"]).filter(requests=request_id)
    run = next(iter(runs), None)
    request = Request.objects.select_for_update(no_key=True).filter(pk=request_id).first()
    if request is None:
        raise NotFound("request")
    request.run = run
    return request


def request_in(run: Run, request_id: UUID) -> Request:
    """A fresh copy of one of a locked run's requests."""
    return run.requests.get(pk=request_id)
