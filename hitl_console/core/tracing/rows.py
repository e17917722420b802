"""The spans of runs and of waits. Each is stored on its row, and sent by whichever process ends that.

A run's `trace` has its span under "run". Under "calls" it has those of the calls and code tasks that have
asked a person, by their positions, as such a call may outlast the attempt that began it.
"""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from hitl_console.base import clock, sql
from hitl_console.base.db import after_commit, transaction
from hitl_console.core.models import Kind, Request, Run, RunStatus, Step, StepState, UnsentSpan
from hitl_console.core.tracing import process
from hitl_console.core.tracing.spans import CONTENT, Span, messages, nanoseconds

_BATCH = 200


def span_of(run: Run) -> Span | None:
    return Span(**run.trace["run"]) if run.trace else None


def call_at(run: Run, key: str) -> Span | None:
    stored = run.trace and run.trace["calls"].get(key)
    return Span(**stored) if stored else None


def about(run: Run) -> dict[str, Any]:
    return {
        "gen_ai.agent.name": run.agent,
        "gen_ai.conversation.id": str(run.conversation_id),
        "hitl.run.id": str(run.pk),
    }


def begin_run(run: Run, headers: Mapping[str, str] | None = None) -> bool:
    """Give the run a trace, unless it has one or this process sends none. Saves nothing."""
    if run.trace or not process.sender:
        return False
    span = replace(process.sender.first_span(headers or {}), started_at=nanoseconds(run.created_at))
    run.trace = {"run": asdict(span), "calls": {}}
    return True


def begin_retry(run: Run) -> None:
    """The run's span was sent when it ended, so it goes on in a new one. Saves nothing."""
    if ended := span_of(run):
        run.trace = {"run": asdict(ended.sibling(started_at=nanoseconds(clock.now()))), "calls": {}}


def end_run(run: Run) -> None:
    if not (run.trace and (span := span_of(run)) and span.is_sampled):
        return
    assert run.finished_at is not None
    ended_at = nanoseconds(run.finished_at)
    if calls := run.trace["calls"]:
        # The attempt that finished a call has sent its span.
        done = sql.select(Step, run_id=run.pk, key=list(calls), state=StepState.DONE, only="key")
        for key in calls.keys() - {step.key for step in done}:
            _send(Span(**calls[key]).with_attributes({"hitl.interrupted": True}), ended_at)
    finish_reason = "length" if run.output_cut_short else "stop"
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        **about(run),
        "hitl.run.status": str(run.status),
        "error.type": "run_failed" if run.status == RunStatus.FAILED else None,
        "exception.message": run.error,
        "gen_ai.input.messages": run.input and messages("user", run.input),
        "gen_ai.output.messages": run.output
        and messages("assistant", run.output, finish_reason=finish_reason),
    }
    _send(replace(span, name=f"invoke_agent {run.agent}").with_attributes(attributes), ended_at)


def begin_wait_in_run(request: Request, run: Run, calls: Mapping[str, Span]) -> None:
    """The run is locked. `calls` are those that ask, innermost first."""
    if not (run.trace and (span := span_of(run)) and span.is_sampled):
        return
    request.trace = asdict(next(iter(calls.values()), span).child())
    if calls.keys() - run.trace["calls"].keys():
        run.trace["calls"] |= {key: _storable(call) for key, call in calls.items()}
        sql.update(run, "trace")


def begin_wait_outside(request: Request, headers: Mapping[str, str] | None) -> None:
    """For a request that belongs to no run."""
    if request.about and request.about.trace:
        request.trace = asdict(Span(**request.about.trace).sibling())
    elif process.sender:
        request.trace = asdict(process.sender.first_span(headers or {}))


def end_wait(request: Request) -> None:
    if not (request.trace and (span := Span(**request.trace)).is_sampled):
        return
    assert request.decided_at is not None
    attributes = {
        **(about(request.run) if request.run else {"gen_ai.agent.name": request.agent}),
        "hitl.request.id": str(request.pk),
        "hitl.request.kind": str(request.kind),
        "hitl.request.source": str(request.source),
        "hitl.request.tool": request.call_name,
        "hitl.request.risk": str(request.risk),
        "hitl.request.outcome": str(request.status),
        "hitl.request.automatic": request.automatic,
        "hitl.request.edited": request.original_arguments is not None,
        "hitl.request.finding": request.answer if request.kind == Kind.RECOVERY else None,
        "hitl.content.summary": request.summary,
        "hitl.content.arguments": request.arguments or None,
        "hitl.content.decided_by": request.decided_by,
        "hitl.content.feedback": request.feedback or request.closed_because,
        "hitl.content.answer": request.answer,
    }
    name = f"wait_for_{request.kind} {request.call_name}".strip()
    span = replace(span, name=name, started_at=nanoseconds(request.created_at))
    _send(span.with_attributes(attributes), nanoseconds(request.decided_at))


def send_unsent() -> None:
    """Safe to run from many processes at once."""
    while process.sender and sql.first(UnsentSpan, only="id", limit=1):
        with transaction():
            if not (unsent := sql.select(UnsentSpan, lock=True, skip_locked=True, limit=_BATCH)):
                return
            sql.delete(unsent)
            for each in unsent:
                after_commit(_send_now, (Span(**each.span), each.ended_at))


def _send(span: Span, ended_at: int) -> None:
    if process.sender:
        after_commit(_send_now, (span, ended_at))
    else:
        sql.insert([UnsentSpan(span=_storable(span), ended_at=ended_at)])


def _send_now(spans: list[tuple[Span, int]]) -> None:
    if sender := process.sender:
        for span, ended_at in spans:
            sender.send(span, ended_at)


def _storable(span: Span) -> dict[str, Any]:
    """Without content, which an erasure would have to find."""
    attributes = {name: value for name, value in span.attributes.items() if not name.startswith(CONTENT)}
    return asdict(replace(span, attributes=attributes))
