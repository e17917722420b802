"""Getting a locked run in front of a worker."""

from datetime import timedelta
from uuid import UUID

from hitl_console import hints
from hitl_console.base import clock
from hitl_console.core.models import Run, RunStatus
from hitl_console.core.states.runs import RUN


def enqueue(run: Run, *, delay: timedelta = timedelta(), also_save: tuple[str, ...] = ()) -> None:
    run.lease_expires_at, run.due_at = None, clock.now() + delay
    RUN.move(run, RunStatus.QUEUED, "lease_expires_at", "due_at", *also_save)
    # A delayed run is sent by the sweeper: Celery duplicates and loses ETAs.
    if not delay:
        hints.run_queued(run.pk, run.agent)
    hints.run_changed(run.pk)


def wake(run: Run | None, request_id: UUID | None = None) -> None:
    """Queue a parked run, or poke a held one, as something that it may be waiting for has happened."""
    if run is None or run.status not in (RunStatus.RUNNING, RunStatus.WAITING):
        return
    if run.lease_expires_at is None:
        enqueue(run)
        return
    if run.status == RunStatus.WAITING:
        RUN.move(run, RunStatus.RUNNING)
        hints.run_changed(run.pk)
    hints.run_poked(run.pk, request_id)
