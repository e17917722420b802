"""A model turn's calls: which were valid, running them, and what the model or the next task gets."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from griptape.artifacts import BaseArtifact, ErrorArtifact, InfoArtifact, ListArtifact
from griptape.common import ToolAction
from griptape.tasks import ActionsSubtask, BaseSubtask, BaseTask, OutputSchemaValidationSubtask, ToolTask
from griptape.tools import BaseTool
from griptape.utils import execute_futures_list, with_contextvars
from wrapt import FunctionWrapper

from hitl_console.core import masking
from hitl_console.core.runs import tracebacks
from hitl_console.engine import steps, waits
from hitl_console.engine.attempts import scopes
from hitl_console.engine.attempts.branches import Branches
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.engine.gates.calls import ToolCall
from hitl_console.engine.tool_values import Values, copied, with_left_out
from hitl_console.griptape import changes, recordings
from hitl_console.griptape.activities import ToolActivity
from hitl_console.griptape.models import replies
from hitl_console.griptape.templates import pasted

# A call's tag and its output.
_Result = tuple[str, BaseArtifact]
# In place of a call's digest.
_NEVER_STARTED = "never started"


class CallNotRun(Exception):
    """Fails a task in which no model reads that its call did not happen."""


@dataclass
class _Tries:
    """One call of a turn, with each try that the tool's own `run` makes at it."""

    action: ToolAction
    model_reads: bool
    calls: list[ToolCall] = field(default_factory=list)


def check_call(task_scope: Scope, turn: ActionsSubtask, check: Any, action: ToolAction) -> None:
    """A schema may look at files or the clock, so a replay takes its verdict from the journal."""
    scope = task_scope.next("v")
    calls = task_scope.key_of(f"a{len(getattr(turn.origin_task, 'subtasks', ()))}.")
    recorded = scope.attempt.recorded[task_scope.key]
    if refusal := steps.recall(scope):
        action.output = refusal
    elif (
        recordings.playing.get() or f"{calls}0" in recorded or any(key.startswith(calls) for key in recorded)
    ):
        getattr(action.tool, action.path or "")
    else:
        check(action)
        if action.output is not None:
            steps.keep(scope, "a call that its schema refused", action.output)


def check_output(
    task_scope: Scope, subtask: OutputSchemaValidationSubtask, attach: Any, parent_task: BaseTask
) -> None:
    scope = task_scope.next("o")
    if settled := steps.recall(scope):
        BaseSubtask.attach_to(subtask, parent_task)
        subtask.output, subtask._validation_errors = settled
    else:
        attach(parent_task)
        steps.keep(scope, "the task's structured output", [subtask.output, subtask.validation_errors])


def run_calls(task_scope: Scope, turn: ActionsSubtask, actions: list[ToolAction]) -> list[_Result]:
    task = turn.origin_task
    number = scopes.index_of(turn, getattr(task, "subtasks", None) or [turn])
    pasted.hand([action.input for action in turn.actions])
    changes.replay(task_scope, task_scope.key_of(f"a{number}."))
    if task_scope.interruption:
        raise task_scope.interruption
    model_reads = getattr(task, "reflect_on_tool_use", False) and not isinstance(task, ToolTask)
    calls = [
        task_scope.child(f"a{number}.{index}", _Tries(action, model_reads))
        for index, action in enumerate(actions)
    ]
    with waits.skipping_idle(task_scope, calls) as active:
        return pasted.hand(_side_by_side(task_scope, turn, active))


def _side_by_side(task_scope: Scope, turn: ActionsSubtask, calls: list[Scope]) -> list[_Result]:
    if len(calls) <= 1:
        return [_run_call(call, turn) for call in calls]
    attempt = task_scope.attempt
    with task_scope.entered(), Branches(attempt) as pool:
        with attempt.waiter.branches.expecting():
            started = [pool.submit(with_contextvars(_run_call), call, turn) for call in calls]
        return execute_futures_list(started)


def follows_call(scope: Scope) -> bool:
    """Whether a tool's own code around its activity is running, such as `after_run`.

    Every replay runs that code again.
    """
    return isinstance(scope.subject, _Tries) and not scope.in_body


def _run_call(scope: Scope, turn: ActionsSubtask) -> _Result:
    tries: _Tries = scope.subject
    action = tries.action
    with scope.entered():
        recording = recordings.playing.get()
        known = recording.result_of(scope, action) if recording else _earlier_failure_to_start(scope, action)
        if known is not None:
            action.output = known
            return action.tag, known
        tag, output = turn.run_action(action)
        if not tries.calls and isinstance(output, ErrorArtifact) and output.exception:
            _record_failure_to_start(scope, turn, output)
    if not tries.calls or not (outcome := tries.calls[-1].outcome):
        return tag, output
    if outcome.is_refusal:
        # The refusal replaces whatever the tool's own after_run made of it.
        output = outcome.result
        if not tries.model_reads:
            raise CallNotRun(f"{tries.calls[-1].name}: {output.value}")
    elif isinstance(output, ErrorArtifact) and not isinstance(outcome.result, ErrorArtifact):
        # For example, task memory could not store it.
        tries.calls[-1].note_lost_result(output.to_text(), output.exception)
    # After the tool's own after_run, so that the remark reaches the model even from an off-prompt tool.
    if outcome.remark and tries.model_reads:
        if isinstance(output, ErrorArtifact):
            output = ErrorArtifact(f"{output.value}\n\n{outcome.remark}", exception=output.exception)
        else:
            parts = output.value if isinstance(output, ListArtifact) else [output]
            output = ListArtifact([*parts, InfoArtifact(outcome.remark)])
    action.output = output
    return tag, output


def _earlier_failure_to_start(scope: Scope, action: ToolAction) -> BaseArtifact | None:
    """The model has been told of it, so the call must not start on a replay either."""
    stored = scope.attempt.steps.get(scope.key)
    is_one = stored and stored.digest == _NEVER_STARTED and stored.name == f"{action.name}.{action.path}"
    return scope.attempt.value_of(stored)[0] if stored and is_one else None


def _record_failure_to_start(scope: Scope, turn: ActionsSubtask, error: ErrorArtifact) -> None:
    """The tool's own code raised before it came to the activity, as in `before_run`."""
    attempt, action = scope.attempt, scope.subject.action
    if scope.key in attempt.steps or attempt.latest(scope.key) or scope.interruption:
        return
    redact = replies.redacted_names(turn.origin_task, action.name, action.path)
    shown = {"arguments": masking.mask(action.input or {}, redact, ()), "text": error.value, "failed": True}
    step = steps.step_at(scope, "tool", f"{action.name}.{action.path}", _NEVER_STARTED, **shown)
    step.along = tracebacks.detail_of(step.key, error.exception)
    attempt.record(step, [error])


def try_run(
    tool: BaseTool,
    original: Callable[..., BaseArtifact],
    activity: Any,
    subtask: Any,
    action: ToolAction,
    value: Any,
) -> BaseArtifact:
    scope = scopes.current()
    if scope is None or not follows_call(scope) or scope.subject.action is not action:
        return pasted.hand(original(activity, subtask, action, pasted.hand(value)))
    tries: _Tries = scope.subject

    def invoke(args: dict[str, Any]) -> BaseArtifact:
        # The tool's own try_run may read the action instead of its last argument.
        asked, action.input = action.input, pasted.hand(args)
        # A model that writes its calls out makes up the tag, from any words. Gemini's is the call's name.
        driver = getattr(subtask.origin_task, "prompt_driver", None)
        if (
            own_scope.recording
            and driver
            and driver.use_native_tools
            and action.tag != f"{tool.name}_{action.path}"
        ):
            own_scope.recording.set({"gen_ai.tool.call.id": action.tag})
        wrapped = FunctionWrapper(activity, partial(_call_activity, args))
        try:
            with changes.keeping(own_scope):
                return pasted.hand(original(wrapped, subtask, action, args))
        finally:
            action.input = asked

    earlier = tries.calls[-1] if tries.calls else None
    own_scope = scope.next("r", tries) if earlier else scope
    # After an empty "Thought:", Griptape takes the written calls for one, redacted values and all.
    thought = re.sub(ActionsSubtask.ACTIONS_PATTERN, "", subtask.thought or "")
    call = ToolCall(own_scope, ToolActivity(tool, activity), value or {}, thought, invoke, earlier)
    tries.calls.append(call)
    with own_scope.entered():
        return call.run(needs_object=not tries.model_reads or type(tool).after_run is not BaseTool.after_run)


def _call_activity(approved: dict[str, Any], activity: Any, _: Any, args: Any, kwargs: Any) -> Any:
    params = args[0] if args else kwargs.get("params")
    # Griptape puts a plain dict in place of an empty one, and a tool's own try_run may build another.
    if isinstance(approved, Values) and isinstance(params, dict) and type(params.get("values")) is dict:
        params["values"] = with_left_out(params["values"], copied(approved.left_out))
    return _refuse_unstarted(activity, activity(*args, **kwargs))


def _refuse_unstarted(activity: Any, result: Any) -> Any:
    """Griptape would turn a coroutine or a generator into text, and pass that off as the result."""
    if inspect.iscoroutine(result):
        result.close()
    elif not (inspect.isasyncgen(result) or inspect.isgenerator(result)):
        return result
    kind = type(result).__name__
    raise TypeError(
        f"{activity.name} returned a {kind}, which Griptape never runs, so its work was not done."
    )
