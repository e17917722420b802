"""A run's stored steps. Every write is conditional on the writer's attempt number."""

from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

from hitl_console import hints
from hitl_console.accounts.actors import SYSTEM
from hitl_console.audit import log
from hitl_console.base import clock, rows
from hitl_console.base.db import transaction
from hitl_console.core import masking
from hitl_console.core.locks import Lease, LeaseLost, has_live_worker, lock_leased_run
from hitl_console.core.models import Request, Run, Step, StepState, Vote

_SHOWN_CHARACTERS = 20_000
_SHOWN_FIELDS = {
    Run: ("input", "context", "output", "error"),
    Step: ("name", "shown"),
    Vote: ("feedback", "note"),
    Request: (
        *("summary", "preview", "reason", "explanation", "arguments", "original_arguments", "context"),
        *("feedback", "answer", "closed_because", "execution_result", "rules"),
    ),
}


@dataclass(frozen=True)
class Journal:
    steps: list[Step]
    requests: list[Request]
    history: list[tuple[str, str]]


def load(run: Run) -> Journal:
    history = []
    if run.history:
        earlier = Run.objects.filter(pk__in=run.history, erased_at=None).order_by("created_at")
        history = [(asked, said or "") for asked, said in earlier.values_list("raw_input", "raw_output")]
    if run.attempt == 1:
        return Journal([], [], history)
    steps = rows.select(Step, "run_id = %s", run.pk, defer="shown")
    return Journal(steps, rows.select(Request, "run_id = %s ORDER BY round", run.pk), history)


def record(lease: Lease, step: Step) -> bool:
    """Store a finished step that had no start marker. False if the run was cancelled meanwhile."""
    with transaction():
        run = lock_leased_run(lease, even_if_cancelled=True)
        step.attempt = lease.attempt
        store_finished(run, step)
    return has_live_worker(run)


def store_finished(run: Run, step: Step) -> None:
    step.state, step.finished_at = StepState.DONE, clock.now()
    store(run, step)


def store(run: Run, step: Step) -> None:
    """Write the step at its position in a locked run."""
    if run.erased_at or run.pruned_at:
        return
    step.run = run
    step.name, step.shown = masking.scrub([step.name, step.shown], run.secrets)
    text = step.shown.get("text", "")
    if len(text) > _SHOWN_CHARACTERS:
        step.shown["text"] = (
            f"{text[:_SHOWN_CHARACTERS]}\n[{len(text) - _SHOWN_CHARACTERS:,} more characters]"
        )
    rows.insert(
        [step], unique=["run_id", "key"], or_update=["state", "attempt", "value", "shown", "finished_at"]
    )
    hints.run_changed(run.pk)


def forget_retriable_failures(run: Run) -> None:
    for failed in run.steps.filter(retriable=True).only("key"):
        inner = run.steps.filter(key__startswith=f"{failed.key}/", kind="step").only("shown")
        run.steps.filter(
            pk__in=[failed.pk, *(step.pk for step in inner if step.shown.get("failed"))]
        ).delete()


def check_lease(lease: Lease, *, even_if_cancelled: bool) -> None:
    """For work that leaves no marker: is the run still this attempt's to go on with?"""
    runs = Run.objects.filter(pk=lease.run_id, attempt=lease.attempt)
    if not (runs if even_if_cancelled else runs.exclude(lease_expires_at=None)).exists():
        raise LeaseLost


def learn_secrets(lease: Lease, secrets: Collection[str]) -> None:
    """Scrub these values from all that the conversation has shown and from all that the run will show."""
    with transaction():
        current = lock_leased_run(lease, even_if_cancelled=True)
        earlier = (
            Run.objects.select_for_update(no_key=True)
            .filter(conversation_id=current.conversation_id)
            .exclude(pk=current.pk)
            .order_by("created_at")
        )
        for run in [current, *earlier]:
            if run.erased_at:
                continue
            run.secrets = sorted({*run.secrets, *secrets})
            run.save(update_fields=["secrets"])
            _scrub_shown(run)


def _scrub_shown(run: Run) -> None:
    showing: list[Run | Step | Request | Vote] = [
        run,
        *run.steps.defer("value"),
        *run.requests.all(),
        *Vote.objects.filter(request__run=run),
    ]
    for row in showing:
        before = {name: getattr(row, name) for name in _SHOWN_FIELDS[type(row)]}
        if (after := masking.scrub(before, run.secrets)) != before:
            type(row).objects.filter(pk=row.pk).update(**after)  # type: ignore[misc]
            if isinstance(row, Request):
                hints.request_changed(row.pk)
    log.redact(run.pk, SYSTEM, lambda data: masking.scrub(data, run.secrets))
    hints.run_changed(run.pk)


def find_step(run_id: UUID, key: str) -> Step | None:
    return rows.first(Step, "run_id = %s AND key = %s", run_id, key)
