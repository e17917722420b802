"""A run's stored steps. Every write is conditional on the writer's attempt number."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import Case, When

from hitl_console import hints
from hitl_console.base import clock, sql
from hitl_console.base.db import transaction
from hitl_console.core import masking, parts, pausing, run_secrets
from hitl_console.core.locks import Lease, LeaseLost, has_live_worker, lock_leased_run
from hitl_console.core.models import Detail, DetailKind, Request, Run, Step, StepState, Usage

_SHOWN_CHARACTERS = 20_000

# The input and the output of each earlier run that the conversation remembers, in order.
History = dict[UUID, tuple[str, str]]


@dataclass(frozen=True)
class Journal:
    steps: list[Step]
    requests: list[Request]
    history: History
    remembered: list[Step]
    # Those in the history that were answered only after a later turn.
    overtaken: set[UUID]


def history_of(run: Run) -> tuple[History, set[UUID]]:
    """Also gives the turns that were answered only after a later one."""
    history: History = {}
    overtaken, newest = set(), None
    if run.history != []:
        # Turns that overlap join the conversation as they end.
        joined = Case(When(overlaps=False, is_followed=False, then="created_at"), default="finished_at")
        earlier = Run.objects.filter(run.remembered_turns, erased_at=None).order_by(joined, "created_at")
        for run_id, asked, said, sent in earlier.values_list("pk", "raw_input", "raw_output", "created_at"):
            history[run_id], newest = (asked, said or ""), max(newest or sent, sent)
            if sent < newest:
                overtaken.add(run_id)
    return history, overtaken


def load(run: Run) -> Journal:
    history, overtaken = history_of(run)
    remembered = []
    if run.history != []:
        turns = Run.objects.filter(run.remembered_turns)
        remembered = list(Step.objects.filter(run__in=turns, kind="memory").order_by("pk"))
    if run.attempt == 1:
        return Journal([], [], history, remembered, overtaken)
    steps, requests, actions = sql.read(
        sql.query(Step, run_id=run.pk, defer="shown"),
        sql.query(Request, run_id=run.pk, order_by="round"),
        parts.actions_of(sql.ValuesOf(Request, "id", {"run_id": run.pk})),
    )
    parts.attach(requests, actions=actions)
    return Journal(steps, requests, history, remembered, overtaken)


def record(lease: Lease, step: Step) -> bool:
    """Store a finished step that had no start marker. False if the run was cancelled meanwhile."""
    with transaction():
        run = lock_leased_run(lease, even_if_cancelled=True)
        step.attempt = lease.attempt
        store_finished(run, step)
    return has_live_worker(run)


def record_along(lease: Lease, note: Step, write: Callable[[], bool]) -> bool:
    """Store a note with no round trip of its own, if `write` finds that the attempt still has the run."""
    with transaction():
        if goes_on := write():
            note.run_id, note.attempt, note.state = lease.run_id, lease.attempt, StepState.DONE
            sql.insert([note], unique=["run_id", "key"], or_update=["state"])
    return goes_on


def store_finished(run: Run, step: Step) -> None:
    step.state, step.finished_at = StepState.DONE, clock.now()
    store(run, step)


def store(run: Run, step: Step) -> None:
    """Write the step at its position in a locked run."""
    if run.erased_at or run.pruned_at:
        return
    step.run = run
    secrets = run_secrets.note(run, step.shown.get("text"))
    step.name, step.shown = masking.scrub_output([step.name, step.shown], secrets)
    text = step.shown.get("text", "")
    if len(text) > _SHOWN_CHARACTERS:
        step.shown["text"] = (
            f"{text[:_SHOWN_CHARACTERS]}\n[{len(text) - _SHOWN_CHARACTERS:,} more characters]"
        )
    sql.insert(
        [step],
        unique=["run_id", "key"],
        or_update=["state", "attempt", "value", "shown", "started_at", "finished_at"],
    )
    for row in step.along:
        row.run, row.key = run, step.key
        if isinstance(row, Usage):
            row.agent, row.model = run.agent, masking.scrub(row.model, secrets)
            sql.insert([row], unique=["run_id", "key"], or_update=["at"])
        else:
            _store_detail(row)
    hints.run_changed(run.pk)


def keep_details(lease: Lease, details: list[Detail]) -> None:
    """For a failure that leaves no step."""
    with transaction():
        run = lock_leased_run(lease)
        run_secrets.note(run)
        for detail in details:
            detail.run = run
            _store_detail(detail)


def _store_detail(detail: Detail) -> None:
    # Once the run has ended, a turn that its prompt quotes may have been erased.
    if detail.run.is_active or detail.kind != DetailKind.PROMPT:
        sql.insert([detail], unique=["run_id", "key"], or_update=["content"])


def note_lost_result(lease: Lease, key: str, error: str, details: list[Detail]) -> None:
    """The step finished, but the model got this error in place of its result."""
    with transaction():
        run = lock_leased_run(lease, even_if_cancelled=True)
        if step := find_step(run.pk, key):
            step.shown["lost_because"], step.along = error[:_SHOWN_CHARACTERS], details
            store(run, step)


def forget_retriable_failures(run: Run) -> None:
    for failed in run.steps.filter(retriable=True).only("key"):
        inner = run.steps.filter(key__startswith=f"{failed.key}/", kind="step").only("shown")
        run.steps.filter(
            pk__in=[failed.pk, *(step.pk for step in inner if step.shown.get("failed"))]
        ).delete()
    run.details.exclude(key__in=run.steps.values("key")).delete()


def check_lease(lease: Lease, *, even_if_cancelled: bool, unless_paused: str = "") -> None:
    """Raise unless this attempt still has the run, and the named agent is not paused.

    For work that writes no marker.
    """
    leased: dict[str, Any] = {} if even_if_cancelled else {"lease_expires_at__not": None}
    runs, pauses = sql.read(
        sql.query(Run, id=lease.run_id, attempt=lease.attempt, only="id", **leased),
        pausing.pause_of(unless_paused),
    )
    if not runs:
        raise LeaseLost
    pausing.require_unpaused(unless_paused, pauses)


def find_step(run_id: UUID, key: str) -> Step | None:
    return sql.first(Step, run_id=run_id, key=key)
