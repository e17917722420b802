"""A run's model turns, tool calls, waits, decisions and interruptions, in the order they happened."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import Count, Q, Sum, TextField
from django.db.models.functions import Cast

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.audit import sealing
from hitl_console.audit.models import Event
from hitl_console.core import access, parts, shared_runs
from hitl_console.core.models import ActionStatus, DetailKind, Request, Run, RunStatus, Step, StepState, Usage
from hitl_console.web.presenters import inbox_rows
from hitl_console.web.presenters.step_times import StepTimes, Timing

_INTERRUPTIONS = ("run.cancelled", "run.failed", "run.retried", "run.reclaimed", "run.parked")


@dataclass(frozen=True)
class Entry:
    kind: str  # the kind of a step, "asked" or "decided" for a request, or "run" for an event
    at: datetime
    subject: Step | Request | Event
    took: timedelta | None = None
    timing: Timing | None = None
    # For a step with no result: started, waiting or unknown.
    progress: str = ""
    usage: Usage | None = None
    traceback: str = ""
    has_prompt: bool = False

    @property
    def key(self) -> object:
        """Tells it from the run's other entries. A row's number would tell how busy other teams are."""
        if isinstance(self.subject, Event):
            return f"{self.subject.kind}-{self.at.isoformat()}"
        return self.subject.key if isinstance(self.subject, Step) else self.subject.pk


def list_entries(actor: Actor, run: Run, *, last: int | None, before: Request | None = None) -> list[Entry]:
    """Return the `last` entries of the run, or all. With `before`, stop where that request was made."""
    entries = [
        *_step_entries(actor, run, last, before),
        *_request_entries(actor, run),
        *_interruptions(actor, run),
    ]
    earlier = [entry for entry in entries if not before or entry.at < before.created_at]
    return sorted(earlier, key=lambda entry: entry.at)[-last if last else 0 :]


def total_usage(run: Run) -> dict[str, Any]:
    return run.usage.aggregate(
        read=Sum("input_tokens", default=0),
        written=Sum("output_tokens", default=0),
        spent=Sum("cost"),
        unpriced=Count("pk", filter=Q(cost=None)),
    )


def count_failed_calls(runs: Collection[Run]) -> Counter[UUID]:
    """A model may go on after a tool has failed, so the status of its run does not tell."""
    calls = Step.objects.filter(run__in=runs, kind="tool").alias(text=Cast("shown", TextField()))
    found = calls.filter(text__contains='"failed":true').values_list("run", "shown")
    return Counter(run_id for run_id, shown in found if shown.get("failed") and not shown.get("not_run"))


def with_details(actor: Actor, run: Run, entries: list[Entry], raised: dict[str, str]) -> list[Entry]:
    """Add what only the run's own page shows. `raised` has its tracebacks."""
    usage = {row.key: row for row in run.usage.all()}
    kept = run.details.filter(kind=DetailKind.PROMPT).values_list("key", flat=True)
    prompts = set(kept) if actor.has(Role.AUDITOR) else set()
    return [
        replace(entry, usage=usage.get(key), traceback=raised.get(key, ""), has_prompt=key in prompts)
        for entry in entries
        for key in [str(entry.key)]
    ]


def _step_entries(actor: Actor, run: Run, last: int | None, before: Request | None) -> Iterator[Entry]:
    steps = run.steps.filter(kind__in=["model", "tool", "step", "task"]).defer("value")
    if (keys := shared_runs.own_steps(actor, run)) is not None:
        steps = steps.filter(key__in=keys)
    if before:
        steps = steps.filter(finished_at__lt=before.created_at)
    times = StepTimes(run)
    for step in steps.order_by("-pk")[:last]:
        # A step is placed where it ended or last went on, so that it follows the approval it waited for.
        timing = times.of(step)
        if step.shown.get("not_run"):
            yield Entry(step.kind, timing.latest, step)
        else:
            yield Entry(step.kind, timing.latest, step, timing.worked, timing, _progress(run, step))


def _progress(run: Run, step: Step) -> str:
    if step.state == StepState.DONE:
        return ""
    if step.state == StepState.PAUSED:
        return "waiting" if run.is_active else "unknown"
    if step.attempt != run.attempt or run.status == RunStatus.FAILED:
        return "unknown"
    # After a cancel the action goes on, until it reports or is given up.
    given_up = not run.is_active and not run.requests.filter(action__status=ActionStatus.RUNNING).exists()
    return "unknown" if given_up else "started"


def _request_entries(actor: Actor, run: Run) -> Iterator[Entry]:
    requests = inbox_rows.with_row_columns(access.visible_requests(actor).filter(run=run))
    for request in parts.load(requests.only(*inbox_rows.ROW_COLUMNS, "feedback", "answer", "closed_because")):
        yield Entry("asked", request.created_at, request)
        if ended := request.decided_at:
            yield Entry("decided", ended, request, ended - request.created_at)


def _interruptions(actor: Actor, run: Run) -> Iterator[Entry]:
    # This one names a tool, which may be another team's.
    named = ["run.tool_reentered"] if shared_runs.own_steps(actor, run) is None else []
    for event in sealing.events().filter(run_id=run.pk, kind__in=[*_INTERRUPTIONS, *named]):
        yield Entry("run", event.at, event)
