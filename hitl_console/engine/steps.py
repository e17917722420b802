"""Running a piece of work once: replay its stored result, or do it and store the result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from hitl_console.base import clock, limits, values
from hitl_console.base.values import dump_json, storable
from hitl_console.core import runs
from hitl_console.core.models import RequestStatus, Source, Step, StepState
from hitl_console.core.runs import journal, markers, tracebacks
from hitl_console.engine import recovery
from hitl_console.engine.attempts import places, spans
from hitl_console.engine.attempts.attempt import Attempt
from hitl_console.engine.attempts.inputs import fixed_parts
from hitl_console.engine.attempts.markers import Marker
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.engine.codec import Unsupported
from hitl_console.engine.exceptions import CannotReplay, ModelOutage, RunFailure, Suspend
from hitl_console.engine.waits import wait_for

T = TypeVar("T")


def step_at(scope: Scope, kind: str, name: str, digest: str = "", **shown: Any) -> Step:
    digest = digest or values.digest(name)
    # Making a row only to compare it would be a tenth of a replay's time.
    stored = scope.attempt.steps.get(scope.key) if kind in ("model", "tool") else None
    if stored and (stored.kind, stored.digest, stored.state) == (kind, digest, StepState.DONE):
        return stored
    return Step(key=scope.key, kind=kind, name=storable(name), digest=digest, shown=shown)


def set_value(attempt: Attempt, step: Step, value: Any) -> None:
    step.value = attempt.codec.encode(value)
    try:
        size = len(dump_json(step.value).encode())
    except ValueError as error:
        raise Unsupported(str(error)) from None
    if size > limits.STEP_BYTES:
        raise RunFailure(f"{step.name} gave {size:,} bytes; the limit for a journal step is 16 MiB.")


@dataclass(frozen=True)
class Outcome:
    result: Any
    # What the model is told besides the result.
    remark: str = ""
    # True if the code raised. `result` is then the error.
    raised: bool = False
    # True if the result is the console's own message that the code did not run, or that it failed.
    is_refusal: bool = False


def deliver(attempt: Attempt, outcome: Outcome) -> Any:
    """Return or raise, as the code did."""
    if outcome.raised and (error := attempt.results.exception_in(outcome.result)):
        raise error
    return outcome.result


def has_failed(attempt: Attempt, outcome: Outcome) -> bool:
    return attempt.results.exception_in(outcome.result) is not None


def keep(scope: Scope, name: str, value: Any) -> None:
    """Store something that was settled here, if the journal can hold it. Otherwise a replay works it out."""
    attempt, step = scope.attempt, step_at(scope, "note", name)
    try:
        set_value(attempt, step, value)
        attempt.codec.decode(step.value, exactly=True)
    except (RunFailure, Unsupported):
        return
    attempt.store_result(journal.record, step)


def recall(scope: Scope) -> Any:
    step = scope.attempt.steps.get(scope.key)
    return step and scope.attempt.value_of(step, exactly=True)


def run_action(
    scope: Scope,
    step: Step,
    body: Callable[[], Any],
    code: Any,
    *,
    idempotent: bool = False,
    ends_run_if_failed: bool = False,
    needs_object: bool = True,
) -> Outcome:
    """Run a tool call or a code task, either of which an approval may turn into an action.

    `body` gives a result or an Outcome, and `code` is the developer's function that it leads to.
    A model sees only a result's text, but other code `needs_object`.
    """
    attempt = scope.attempt
    scope.marker = marker = Marker(attempt, step, code)
    if not (done := attempt.replay(step)):
        with spans.of_call(scope, step):
            if not (done := _resume(scope, marker, idempotent)):
                scope.checkpoint()
                outcome = _refusal_that_new_code_might_ignore(scope, marker) or _run_body(scope, marker, body)
                step.retriable = ends_run_if_failed and has_failed(attempt, outcome) and not marker.written
                if scope.recording and (error := attempt.results.exception_in(outcome.result)):
                    scope.recording.fail(error)
                return _record(scope, marker, outcome, needs_object)
    try:
        return Outcome(*attempt.codec.decode(done.value, exactly=needs_object))
    except (TypeError, ValueError, KeyError) as error:
        raise CannotReplay(
            f"The {'task' if step.kind == 'task' else 'call'} {step.name} (step {step.key}) has finished, "
            f"but the run cannot resume past it, as its result cannot be restored: {error}."
        ) from None


def enter_body(scope: Scope) -> None:
    """Call just before the developer's code runs. Checks the lease, and arms a paused marker again."""
    marker = scope.markers()[0]
    # Until now the step was only being checked, or held at its gate.
    marker.step.started_at = clock.now()
    if not marker.armed:
        scope.attempt.check_lease(in_action=scope.in_action)
        if marker.written:
            marker.arm()
    if _was_left_to_wait(scope):
        scope.attempt.store(runs.note, scope.attempt.lease, "run.tool_reentered", name=marker.step.name)
    scope.attempt.require_fresh_lease(in_action=scope.in_action)
    scope.attempt.bodies[scope] = marker.step.name
    spans.enter_call(scope, marker.step)


def _was_left_to_wait(scope: Scope) -> bool:
    """Whether an earlier attempt entered this code, and asked a person from inside it."""
    inside = f"{scope.key}/"
    asked = scope.attempt.known_requests() if scope.attempt.run.attempt > 1 and not scope.only_asks else ()
    return any(each.key.startswith(inside) and each.source != Source.CRASH for each in asked)


def run_named_step(outer: Scope, name: str, fn: Callable[[], T]) -> T:
    attempt = outer.attempt
    with places.take(outer, "p", f"step({name!r})", lambda: fixed_parts(fn)).entered() as scope:
        step = step_at(scope, "step", name)
        if done := attempt.replay(step):
            if isinstance(value := attempt.value_of(done, exactly=True), Exception):
                raise value
            return value
        scope.checkpoint()
        # Inside an approved action the step gets a marker too. A recovery request can then name it, and its
        # late result is accepted.
        marker = Marker(attempt, step)
        if scope.in_action:
            marker.arm()
        else:
            attempt.store(journal.check_lease, attempt.lease, even_if_cancelled=False)
        write = markers.finish if marker.written else journal.record
        attempt.require_fresh_lease(in_action=scope.in_action)
        attempt.bodies[scope] = f"step({name!r})"
        try:
            with _body_of(scope, marker):
                value = fn()
        except Exception as error:
            # It may have taken effect before it raised, so it must not run again either.
            step.value, step.shown = attempt.codec.encode(error), {"text": str(error), "failed": True}
            step.retriable, step.along = not scope.markers(), tracebacks.detail_of(step.key, error)
            attempt.store_result(write, step)
            raise
        step.shown["text"] = attempt.codec.text_of(value)
        try:
            set_value(attempt, step, value)
            if isinstance(attempt.codec.decode(step.value, exactly=True), Exception):
                raise Unsupported("it is an exception, which a replay would raise")
        except (RunFailure, Unsupported) as error:
            # It has run, so it is on the record and never runs again.
            refusal = (
                f"step({name!r}) ran, but its result cannot be stored: {str(error).rstrip('.')}. "
                "Have it return plain data, such as a row's pk or a task's id."
            )
            step.value = attempt.codec.encode_refusal(refusal)
            attempt.store_result(write, step)
            raise RunFailure(refusal) from None
        attempt.store_result(write, step)
        return value


def _refusal_that_new_code_might_ignore(scope: Scope, marker: Marker) -> Outcome | None:
    """Refuse to enter code that has changed since a person said no to it.

    The new code may no longer ask, and would then act.
    """
    asked = [request for request in scope.attempt.known_requests() if request.step_key == scope.key]
    last = max(asked, key=lambda request: request.created_at, default=None)
    if last is None or not last.code_digest:
        return None
    said_no = any(value is False for value in (last.raw_answer or {}).values())
    refused = said_no or last.status in (RequestStatus.DENIED, RequestStatus.EXPIRED)
    if not refused or last.code_digest == marker.code_digest:
        return None
    told = f"This call was not run. It asked {last.summary!r}, was refused, and its code has since changed."
    feedback = f"\nFeedback: {last.raw_feedback}" if last.raw_feedback else ""
    return Outcome(scope.attempt.results.error(told + feedback), is_refusal=True)


def _resume(scope: Scope, marker: Marker, idempotent: bool) -> Step | None:
    """Take up where an earlier attempt stopped. Gives the finished step if its result turns up."""
    attempt = scope.attempt
    if earlier := attempt.steps.get(scope.key):
        if earlier.state == StepState.STARTED and idempotent:
            attempt.store(markers.note_repeat, attempt.lease, scope.key)
        elif earlier.state == StepState.STARTED and (done := recovery.settle(scope, earlier)):
            return done
        marker.pause()
    # Wait for the call's open questions first, as the code may have changed and no longer ask them.
    for request in attempt.known_requests():
        if request.step_key == scope.key and request.source not in (Source.GATE, Source.CRASH):
            wait_for(scope, request)
    return None


@contextmanager
def _body_of(scope: Scope, marker: Marker) -> Iterator[None]:
    scope.in_body = True
    try:
        with scope.unswallowed():
            yield
    except (Suspend, ModelOutage) as leaving:
        scope.attempt.has_left_a_tool |= scope.is_in_tool
        if marker.armed and isinstance(leaving, Suspend):
            marker.pause()
        raise
    finally:
        scope.in_body = False
        scope.attempt.bodies.pop(scope, None)


def _run_body(scope: Scope, marker: Marker, body: Callable[[], Any]) -> Outcome:
    try:
        with _body_of(scope, marker):
            result = body()
    except Exception as error:
        return outcome_of_error(scope.attempt, error)
    return result if isinstance(result, Outcome) else Outcome(result)


def outcome_of_error(attempt: Attempt, error: Exception) -> Outcome:
    return Outcome(attempt.results.error(str(error) or type(error).__name__, error), raised=True)


def _record(scope: Scope, marker: Marker, outcome: Outcome, needs_object: bool) -> Outcome:
    """Journal the outcome. The step is recorded as finished even if its result cannot be stored."""
    attempt, step = scope.attempt, marker.step
    step.shown["text"] = attempt.codec.text_of(outcome.result)
    step.shown["failed"] = step.shown.get("failed") or has_failed(attempt, outcome)
    step.along = tracebacks.detail_of(step.key, attempt.results.exception_in(outcome.result))
    try:
        set_value(attempt, step, [outcome.result, outcome.remark, outcome.raised, outcome.is_refusal])
    except (RunFailure, Unsupported) as error:
        if needs_object:
            step.value = attempt.codec.encode_refusal(str(error).rstrip("."))
        else:
            told = f"The call ran, but its result could not be kept: {error}"
            tell = attempt.results.error if step.shown["failed"] else attempt.results.notice
            outcome = replace(outcome, result=tell(told), raised=False)
            step.shown["text"] = told
            set_value(attempt, step, [outcome.result, outcome.remark])
    attempt.store_result(markers.finish if marker.written else journal.record, step)
    marker.armed = marker.forbids_waits = False
    if attempt.recorded[scope.key].keys() - scope.children.keys() and not attempt.cancelled:
        attempt.store(markers.drop_waits, attempt.lease, scope.key)
    return outcome
