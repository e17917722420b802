"""Running a piece of work once: replay its stored result, or do it and store the result."""

from collections.abc import Callable
from typing import Any, TypeVar

from griptape.artifacts import BaseArtifact, ErrorArtifact

from hitl_console.base import limits, values
from hitl_console.base.values import dump_json, storable
from hitl_console.core import actions, journal
from hitl_console.core.models import RequestStatus, Source, Step, StepState
from hitl_console.runtime import codec, recovery
from hitl_console.runtime.markers import Marker, wait_for
from hitl_console.runtime.scopes import Scope
from hitl_console.runtime.signals import RunFailure, Suspend

T = TypeVar("T")


def step_at(scope: Scope, kind: str, name: str, digest: str = "", **shown: Any) -> Step:
    return Step(
        key=scope.key, kind=kind, name=storable(name), digest=digest or values.digest(name), shown=shown
    )


def set_value(step: Step, value: Any) -> None:
    step.value = codec.encode(value)
    size = len(dump_json(step.value).encode())
    if size > limits.STEP_BYTES:
        raise RunFailure(f"{step.name} gave {size:,} bytes; the limit for a journal step is 16 MiB.")


def run_action(
    scope: Scope,
    step: Step,
    body: Callable[[], BaseArtifact],
    code: Any,
    *,
    idempotent: bool = False,
    ends_run_if_failed: bool = False,
) -> BaseArtifact:
    """Run a tool call or a code task, either of which an approval may turn into an action.

    `code` is the developer's function that `body` leads to.
    """
    attempt = scope.attempt
    scope.marker = marker = Marker(scope, step, code)
    done = attempt.replay(step) or _resume(scope, marker, idempotent)
    if not done:
        attempt.checkpoint(scope)
        result = _refusal_that_new_code_might_ignore(scope, marker) or _result_of(scope, marker, body)
        step.retriable = ends_run_if_failed and isinstance(result, ErrorArtifact) and not marker.written
        done = _record(scope, marker, result)
        if step.kind == "task" and not codec.is_exact(done.value):
            return result
    # A model sees only a result's text, but the next task may need the object.
    if step.kind == "task" and not codec.is_exact(done.value):
        raise RunFailure(
            f"The task {step.name} (step {step.key}) returned an artifact that cannot be stored, so the run "
            "cannot resume past it. Use JSON values or pydantic models in its value and meta."
        )
    result, scope.remark = attempt.value_of(done)
    return result


def enter_body(scope: Scope) -> None:
    """The last thing before a call's or task's own code runs."""
    attempt, marker = scope.attempt, scope.markers()[0]
    if marker.written and not marker.armed:
        marker.arm()
    elif not marker.armed:
        in_action = any(outer.armed for outer in scope.markers())
        attempt.store(journal.check_lease, attempt.lease, even_if_cancelled=in_action)


def run_named_step(outer: Scope, name: str, fn: Callable[[], T]) -> T:
    attempt = outer.attempt
    with outer.next("p").entered() as scope:
        step = step_at(scope, "step", name)
        if done := attempt.replay(step):
            return _outcome_of(scope, done)
        attempt.checkpoint(scope)
        # In an action the step has a marker too: it names what a crash cut off, and admits a late result.
        marker = Marker(scope, step)
        if any(outer.armed for outer in scope.markers()):
            marker.arm()
        else:
            attempt.store(journal.check_lease, attempt.lease, even_if_cancelled=False)
        write = actions.finish if marker.written else journal.record
        try:
            with scope.unswallowed():
                value = fn()
        except Exception as error:
            # It may have taken effect before it raised, so it must not run again either.
            step.value, step.shown = codec.encode_error(error), {"text": str(error), "failed": True}
            step.retriable = not scope.markers()
            attempt.store_result(write, step)
            raise
        except Suspend:
            if marker.armed:
                marker.pause()
            raise
        try:
            set_value(step, value)
        except codec.Unsupported as error:
            raise RunFailure(f"step({name!r}) ran, but its result cannot be stored: {error}.") from None
        step.shown["text"] = codec.text_of(value) if isinstance(value, BaseArtifact) else str(value)
        attempt.store_result(write, step)
        return _outcome_of(scope, step)


def _outcome_of(scope: Scope, done: Step) -> Any:
    value = scope.attempt.value_of(done)
    if isinstance(value, Exception):
        raise value
    return value


def _refusal_that_new_code_might_ignore(scope: Scope, marker: Marker) -> ErrorArtifact | None:
    """A "no" goes back to the code that asked, which after a deploy may no longer ask."""
    asked = [request for request in scope.attempt.known_requests() if request.step_key == scope.key]
    last = max(asked, key=lambda request: request.created_at, default=None)
    if last is None or not last.code_digest:
        return None
    said_no = any(value is False for value in (last.raw_answer or {}).values())
    refused = said_no or last.status in (RequestStatus.DENIED, RequestStatus.EXPIRED)
    if not refused or last.code_digest == marker.code_digest:
        return None
    told = f"This call was not run. It asked {last.summary!r}, was refused, and its code has since changed."
    return ErrorArtifact(told + (f"\nFeedback: {last.raw_feedback}" if last.raw_feedback else ""))


def _resume(scope: Scope, marker: Marker, idempotent: bool) -> Step | None:
    """Take up where an earlier attempt stopped. Gives the finished step if its result turns up."""
    attempt = scope.attempt
    if earlier := attempt.steps.get(scope.key):
        if earlier.state == StepState.STARTED and idempotent:
            attempt.store(actions.note_crash, attempt.lease, scope.key, repeating=True)
        elif earlier.state == StepState.STARTED and (done := recovery.settle(scope, earlier)):
            return done
        marker.pause()
    # An open question binds the call, even if the code that asked it is gone.
    for request in attempt.known_requests():
        if request.step_key == scope.key and request.source not in (Source.GATE, Source.CRASH):
            wait_for(scope, request)
    return None


def _result_of(scope: Scope, marker: Marker, body: Callable[[], BaseArtifact]) -> BaseArtifact:
    try:
        with scope.unswallowed():
            return body()
    except Exception as error:
        return ErrorArtifact(str(error) or type(error).__name__, exception=error)
    except Suspend:
        if marker.armed:
            marker.pause()
        raise


def _record(scope: Scope, marker: Marker, result: BaseArtifact) -> Step:
    attempt, step = scope.attempt, marker.step
    try:
        set_value(step, [result, scope.remark])
    except (RunFailure, codec.Unsupported) as error:
        # It has run, and that must be on the record.
        result = ErrorArtifact(f"The call ran, but its result could not be kept: {error}")
        set_value(step, [result, scope.remark])
    step.shown["text"] = codec.text_of(result) if isinstance(result, BaseArtifact) else str(result)
    step.shown["failed"] = step.shown.get("failed") or isinstance(result, ErrorArtifact)
    attempt.store_result(actions.finish if marker.written else journal.record, step)
    marker.armed = False
    if attempt.recorded[scope.key].keys() - scope.children.keys() and not attempt.cancelled:
        attempt.store(actions.drop_waits, attempt.lease, scope.key)
    return step
