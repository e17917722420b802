"""Asking people from inside a tool call or a code task, and waiting for them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from django.conf import settings

from hitl_console.core import runs
from hitl_console.core.drafts import Draft
from hitl_console.core.models import Request, Source, StepState
from hitl_console.core.requests import opening, repeats
from hitl_console.engine.attempts import spans
from hitl_console.engine.attempts.branch_count import PARALLEL_BRANCHES
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.engine.attempts.waiter import needs_people
from hitl_console.engine.exceptions import ModelOutage, RunFailure, Suspend

T = TypeVar("T")


class AlreadyAsked(Exception):
    """Another turn of the conversation has asked the same."""


def open_request(scope: Scope, draft: Draft, digest: str, *, will_wait: bool = True) -> Request:
    """Ask at this scope's position, for the innermost call or code task."""
    attempt, markers = scope.attempt, scope.markers()
    if not markers:
        raise RuntimeError("A person can be asked only inside a tool's activity or a CodeExecutionTask.")
    if gated := next((marker for marker in markers if marker.forbids_waits and will_wait), None):
        raise RuntimeError(
            f"{gated.step.name} is gated and also waits for a person, so it would be entered twice. "
            "Replace its gate with confirm(), or put its effects in step() and declare it idempotent=True."
        )
    attempt.transactions.require_committed()
    if draft.source in (Source.CONFIRM, Source.EVENT):
        draft = replace(draft, code_digest=markers[0].code_digest)
    step_key = markers[0].step.key
    call = None if draft.source in (Source.GATE, Source.CRASH) else scope.enclosing_call()
    around = spans.calls_around(scope)
    request = attempt.store(
        opening.open_in_run,
        attempt.lease,
        draft,
        key=scope.key,
        digest=digest,
        step_key=step_key,
        call_digest=repeats.digest_of_call(call.args) if call else None,
        inside={key: each.span for key, each in around.items()},
    )
    if request is None:
        raise AlreadyAsked(repeats.ALREADY_ASKED)
    for each in around.values():
        each.is_kept = True
    return attempt.remember(request)


def wait_for(scope: Scope, request: Request) -> Request:
    """Wait for the request, with the markers paused.

    Code before a wait may run again, so a crash during the wait needs no recovery request.
    """
    if not needs_people(request):
        return request
    armed = [marker for marker in scope.markers() if marker.armed]
    for marker in armed:
        marker.pause()
    request = scope.attempt.waiter.wait(request, is_in_tool=scope.is_in_tool)
    if scope.is_in_tool:
        # Its code goes straight on, so nothing else would notice a pause, or a cancel since the decision.
        scope.attempt.check_lease(in_action=False)
    for marker in armed:
        marker.arm()
    return request


def through_outages(scope: Scope, ask_model: Callable[[], T]) -> T:
    """If the model is down and queuing the run would enter a tool again, try again in place."""
    attempt, tries = scope.attempt, 0
    while True:
        try:
            return ask_model()
        except ModelOutage as outage:
            tries += 1
            if tries > max(settings.HITL_MODEL_RETRIES, 1):
                raise RunFailure(runs.gave_up(str(outage), tries)) from None
            delay = runs.delay_after(tries, outage.retry_after).total_seconds()
            if not (settings.HITL_MODEL_RETRIES and attempt.waiter.sit_out(delay)):
                raise
        attempt.check_lease(in_action=scope.in_action)


@contextmanager
def skipping_idle(outer: Scope, calls: list[Scope]) -> Iterator[list[Scope]]:
    """Yield those of a turn's calls that this attempt should run.

    Where no run is held, one whose calls wait at their gates is sure to park again. Replaying many of those
    and the finished ones would make each approval cost as much as the whole turn.
    """
    attempt = outer.attempt
    at_gate = {
        call.key: request
        for call in calls
        if (request := attempt.latest(call.key)) and needs_people(request) and call.key not in attempt.steps
    }
    if attempt.host.room.size or len(at_gate) <= PARALLEL_BRANCHES:
        yield calls
        return
    attempt.waiter.park_for(at_gate.values())
    with outer.entered():
        attempt.note_interruption(parking := Suspend())
        yield [call for call in calls if call.key not in at_gate and not _is_finished(call)]
        raise parking


def _is_finished(call: Scope) -> bool:
    """False if its tool has tried it again since."""
    step, inside = call.attempt.steps.get(call.key), call.attempt.recorded.get(call.key, ())
    was_retried = any(key.startswith(call.key_of("r")) for key in inside)
    return step is not None and step.state == StepState.DONE and not was_retried
