"""Why an active run is not going on, when the cause is not a person."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from hitl_console.base import clock
from hitl_console.core.models import Run, RunStatus, Worker, WorkerState

# The columns of a run that `delay_of` reads.
COLUMNS = ("agent", "status", "due_at", "lease_expires_at", "setback", "declined_by", "is_behind")


@dataclass(frozen=True)
class Delay:
    label: str  # a few words, for a list
    message: str
    # When the model will be tried again, if a worker is there to do it.
    until: datetime | None = None
    # True if the cause lies with the workers, so that the Agents page says more.
    is_about_workers: bool = False


def delay_of(run: Run, live_workers: Collection[Worker], paused: Collection[str] = ()) -> Delay | None:
    """None if nothing holds the run up: it is running, waits for people, or is about to be taken."""
    if not run.is_active:
        return None
    if run.status != RunStatus.WAITING and run.agent in paused:
        return Delay("Its agent is paused", "An admin has paused its agent. It goes on when that is resumed.")
    now = clock.now()
    states = {worker.state for worker in live_workers if run.agent in worker.agents}
    setback = run.setback
    if run.lease_expires_at:
        if run.lease_expires_at > now:
            return None
        # Only a live worker can take the run back, so until then it keeps its status.
        setback = "Its worker stopped answering."
    if not states:
        label = "No worker has its agent" if live_workers else "No worker is alive"
        return _about_workers(
            label, setback, "No live worker has this agent. The run is kept until one does."
        )
    if run.lease_expires_at:
        return Delay("Its worker was lost", f"{setback} Another will take it over.")
    if run.status != RunStatus.QUEUED:
        return None
    if run.is_behind:
        return Delay(
            "Behind an earlier turn", "It begins when the turn before it ends, or waits for a person."
        )
    if run.declined_by:
        return _about_workers(
            "Waits for another worker", setback, "It waits for a worker that can replay it."
        )
    if run.due_at > now:
        return Delay("The model failed", setback or "The model failed.", until=run.due_at)
    if WorkerState.READY in states:
        return Delay("Starting again", f"{setback} It is about to go on.") if setback else None
    if WorkerState.BUSY in states:
        return _about_workers(
            "Workers are busy",
            setback,
            "Its workers are busy with other runs. It goes on when a slot is free.",
        )
    if WorkerState.NO_REDIS in states:
        return _about_workers(
            "Redis is away", setback, "Its workers cannot reach Redis. It goes on when Redis is back."
        )
    return _about_workers(
        "Workers are stopping", setback, "Its workers are shutting down. It goes on when another starts."
    )


def _about_workers(label: str, setback: str, cause: str) -> Delay:
    return Delay(label, f"{setback} {cause}".lstrip(), is_about_workers=True)
