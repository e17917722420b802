"""The spans of an attempt's work. One begins only where a model or a developer's code is entered."""

import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from hitl_console.base.secrecy import Secrets
from hitl_console.core.models import Step
from hitl_console.core.tracing import process, rows
from hitl_console.core.tracing.spans import Span
from hitl_console.engine.attempts.attempt import Attempt
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.engine.exceptions import Interruption, ModelOutage, RunFailure


class Recording:
    """A span that has begun. Until it is left, the spans of the developer's code go under it."""

    def __init__(self, span: Span) -> None:
        assert process.sender is not None
        self.span, self._sender = span, process.sender
        self.has_content = self._sender.has_content
        # True once the run's row has the span. If this attempt is interrupted, another goes on with it.
        self.is_kept = False
        self._begun, self._inside = self._sender.begin(span), ExitStack()
        self._inside.enter_context(self._sender.inside(self._begun))

    def set(self, attributes: dict[str, Any]) -> None:
        self.span = self.span.with_attributes(attributes)

    def fail(self, error: BaseException) -> None:
        if isinstance(error, RunFailure | ModelOutage):
            # Our message leaves out the keys that a provider's error may quote.
            self.set(
                {"error.type": type(error.__context__ or error).__name__, "exception.message": str(error)}
            )
        elif isinstance(error, Interruption):
            self.set({"hitl.interrupted": True})
        else:
            self.set({"error.type": type(error).__name__})
            if self.has_content:
                stack = "".join(traceback.format_exception(error)) if error.__traceback__ else None
                self.set({"exception.message": str(error), "exception.stacktrace": stack})

    def leave(self, *, has_ended: bool = True) -> None:
        self._inside.close()
        if has_ended:
            self._sender.end(self._begun, self.span)


@contextmanager
def in_trace(attempt: Attempt) -> Iterator[None]:
    """Around an attempt. Without it there are no spans, so a rehearsal has none."""
    if not (process.sender and (span := rows.span_of(attempt.run))):
        yield
        return

    def secrets() -> Secrets:
        marks, echoes = attempt.run.secret_marks or (), attempt.credentials | attempt.credentials_in_results
        return Secrets(frozenset(attempt.secrets), frozenset(marks), frozenset(echoes))

    attempt.span = span if span.is_sampled else None
    with process.sender.in_attempt(span, secrets) as pending:
        attempt.waiter.on_hold.append(pending.release)
        yield


@contextmanager
def recording(scope: Scope, name: str, attributes: dict[str, Any]) -> Iterator[Recording]:
    """Only if the attempt has a span."""
    recorded = Recording(_new_span(scope, name, attributes))
    try:
        yield recorded
    except BaseException as error:
        recorded.fail(error)
        raise
    finally:
        recorded.leave()


def enter_call(scope: Scope, step: Step) -> None:
    """Begin the span of a tool call or a code task, or take it up again."""
    if not scope.attempt.span:
        return
    if step.kind == "tool":
        named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": step.name}
        span = _new_span(scope, f"execute_tool {step.name}", named | {"gen_ai.tool.type": "function"})
    else:
        span = _new_span(scope, f"run_task {step.name}", {})
    kept = rows.call_at(scope.attempt.run, scope.key)
    scope.recording = Recording(kept or span)
    scope.recording.is_kept = kept is not None
    scope.recording.set({"gen_ai.tool.call.arguments": step.shown.get("arguments")})


@contextmanager
def of_call(scope: Scope, step: Step) -> Iterator[None]:
    """Around all that finishes a call or a code task, which may never be entered."""
    attempt = scope.attempt
    try:
        yield
    except BaseException as error:
        if recorded := scope.recording:
            recorded.fail(error)
            recorded.leave(has_ended=not recorded.is_kept)
        raise
    else:
        if attempt.span and not scope.recording and rows.call_at(attempt.run, scope.key):
            enter_call(scope, step)
        if recorded := scope.recording:
            result = "gen_ai.tool.call.result" if step.kind == "tool" else "hitl.content.result"
            recorded.set({result: step.shown.get("text")})
            # A cancel has sent the spans that were kept.
            recorded.leave(has_ended=not (recorded.is_kept and attempt.cancelled))
    finally:
        scope.recording = None


def calls_around(scope: Scope) -> dict[str, Recording]:
    """By position, innermost first."""
    return {each.key: each.recording for each in scope.lineage() if each.recording}


def _new_span(scope: Scope, name: str, attributes: dict[str, Any]) -> Span:
    run, parent = scope.attempt.run, scope.attempt.span
    assert parent is not None
    parent = next((each.span for each in calls_around(scope).values()), parent)
    return parent.child(name=name).with_attributes(
        {**attributes, **rows.about(run), "hitl.run.step": scope.key}
    )
