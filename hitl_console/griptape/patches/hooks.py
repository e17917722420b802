"""Patches to Griptape's classes, each with its reason. Only workers and the test kit apply them.

The hooks wrap Griptape's classes instead of using its one observability slot. That slot stays the
developer's, and nothing that they do with it can switch the journal off.
"""

import logging
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.metadata import version
from types import ModuleType, SimpleNamespace
from typing import Any

from griptape.artifacts import BaseArtifact, ListArtifact, TextArtifact
from griptape.common import PromptStack, ToolAction
from griptape.configs import Defaults
from griptape.drivers.prompt import BasePromptDriver
from griptape.drivers.structure_run.local import LocalStructureRunDriver
from griptape.events import BaseEvent, EventBus, FinishStructureRunEvent
from griptape.memory import TaskMemory
from griptape.memory.structure import BaseConversationMemory
from griptape.mixins.activity_mixin import ActivityMixin
from griptape.mixins.runnable_mixin import RunnableMixin
from griptape.mixins.serializable_mixin import SerializableMixin
from griptape.observability import Observability
from griptape.structures import Structure
from griptape.tasks import (
    ActionsSubtask,
    BaseSubtask,
    BaseTask,
    OutputSchemaValidationSubtask,
    PromptTask,
    StructureRunTask,
)
from griptape.tokenizers import SimpleTokenizer
from griptape.tools import BaseTool, MCPTool
from griptape.utils import J2, decorators, j2
from jinja2 import Environment, FileSystemLoader
from schema import Schema
from wrapt import ObjectProxy, wrap_function_wrapper

from hitl_console.base.extras import require_mcp
from hitl_console.base.values import digest
from hitl_console.engine.attempts import scopes
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.griptape import observers, structures, turns
from hitl_console.griptape.activities import with_defaults
from hitl_console.griptape.agents import defaults
from hitl_console.griptape.memory import conversations, task_memory, unfinished
from hitl_console.griptape.models import model_calls, model_stops, public_turns
from hitl_console.griptape.patches import instances, threads
from hitl_console.griptape.templates import pasted, rendering

# Each patch that a run depends on, and whether Griptape has ever come through it.
_reached: dict[str, bool] = {}


class HookError(RuntimeError):
    def __init__(self, why: str) -> None:
        super().__init__(
            f"HITL Console's hooks do not work with Griptape {version('griptape')}: {why}. Install the "
            "version that hitl-console requires, and remove anything else that patches Griptape."
        )


@cache
def apply() -> None:
    threads.apply()
    _hook(Structure, "run", _structure)
    _hook(Structure, "run_stream", _run_then_stream)
    _hook(BaseTask, "run", _task)
    _hook(ActionsSubtask, "run_actions", _calls)
    _hook(ActionsSubtask, "_ActionsSubtask__validate_action", turns.check_call)
    _hook(ActionsSubtask, "attach_to", _name_turn)
    _hook(OutputSchemaValidationSubtask, "attach_to", turns.check_output)
    _hook(BasePromptDriver, "run", _model)
    # Griptape does not say whose words a chunk has, nor when a new try begins.
    wrap_function_wrapper(BasePromptDriver, "_BasePromptDriver__process_stream", public_turns.read_stream)
    _hook(TaskMemory, "store_artifact", task_memory.store)
    _hook(BaseConversationMemory, "add_to_prompt_stack", _prune_offline)
    _hook(BaseConversationMemory, "add_run", conversations.add_turn)
    # The original also writes to the store, and would do so for failed and replayed turns.
    _hook(BaseConversationMemory, "after_add_run", lambda _, memory, *__: conversations.trim(memory))
    _hook(LocalStructureRunDriver, "try_run", _leave_environment_alone)
    _replace(PromptTask, "prompt_stack", _with_unfinished_turns(_existing(PromptTask, "prompt_stack")))
    # A replay would repeat the effects of listeners and callbacks.
    _wrap(type(EventBus), "publish_event", observers.publish)
    for method in ("before_run", "after_run"):
        _wrap(RunnableMixin, method, partial(observers.call_back, f"on_{method}"))
    _wrap(Observability, "observe", _observe_real_runs)
    # Griptape renders templates with no sandbox, and developers paste anyone's text into them.
    _wrap(J2, "render", lambda j2, _, /, **variables: rendering.render_file(j2, variables))
    _wrap(J2, "render_from_string", _render_string)
    _wrap(ActivityMixin, "activity_description", _describe_activity)
    _hook(BaseTask, "__attrs_post_init__", _note_templates)
    for task_class in (PromptTask, StructureRunTask):
        _wrap(task_class, "_process_task_input", lambda task, _, task_input: _task_input(task, task_input))
    # Tools would run `pip install -U` in the worker each time that a factory builds them.
    _wrap(BaseTool, "install_dependencies", lambda *_, **__: None)
    wrap_function_wrapper(MCPTool, "__attrs_post_init__", _connect_to_mcp)
    # A parameter whose argument was left out would get None, and not the default that people saw.
    _wrap(decorators, "_build_kwargs", lambda _, build, func, params: with_defaults(build, func, params))
    _replace(type(Defaults), "drivers_config", defaults.drivers_config)
    # Griptape's logger prints arguments and outputs, redacted or not.
    logging.getLogger(Defaults.logging_config.logger_name).setLevel(logging.CRITICAL)

    # The rest are for speed alone.
    _wrap(PromptTask, "default_generate_system_template", _skip_unused_schema)
    _replace(PromptTask, "prompt_stack", _skipped_on_replay(_existing(PromptTask, "prompt_stack")))
    for method in ("before_run", "after_run"):
        _wrap(ActionsSubtask, method, _skip_unheard)
    _replace(ToolAction, "to_dict", _action_as_dict)
    # Griptape compiles every template anew for every prompt, which is most of a turn's time.
    _replace(j2, "Environment", lambda loader, **options: _environment(*loader.searchpath, **options))


def never_reached() -> list[str]:
    return [name for name, reached in _reached.items() if not reached]


@cache
def _environment(folder: str, **options: Any) -> Environment:
    return Environment(loader=FileSystemLoader(folder), **options)


def _existing(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        raise HookError(f"there is no {owner.__name__}.{name}")
    return getattr(owner, name)


def _replace(owner: Any, name: str, value: Any) -> None:
    _existing(owner, name)
    setattr(owner, name, value)


def _wrap(cls: type | ModuleType, method: str, wrapper: Callable[..., Any]) -> None:
    """Call `wrapper` in place of the method: with the instance, the original, and the method's arguments."""
    name = f"{cls.__name__}.{method}"

    def noting(original: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        _reached[name] = True
        return wrapper(instance, original, *args, **kwargs)

    _existing(cls, method)
    _reached[name] = False
    wrap_function_wrapper(cls, method, noting)


def _hook(cls: type, method: str, hook: Callable[..., Any]) -> None:
    """The same, but only inside a run, and with the scope first."""

    def wrapper(instance: Any, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        if scope := scopes.current():
            return hook(scope, instance, original, *args, **kwargs)
        if hook in (_structure, _task):
            scopes.refuse_in_stray_thread(f"{type(instance).__name__}.run()")
        return original(*args, **kwargs)

    _wrap(cls, method, wrapper)


def _structure(scope: Scope, structure: Structure, original: Any, *args: Any) -> Structure:
    instances.patch_structure(scope, structure)
    conversations.share_unwritten_turns(scope, structure)
    return structures.run_structure(scope, structure, original, args)


def _run_then_stream(
    scope: Scope, structure: Structure, _: Any, *args: Any, event_types: Any = None
) -> Iterator[BaseEvent]:
    """The original runs in a thread of its own, and waits for ever if that parks or fails."""
    events: list[BaseEvent] = []
    with observers.OwnListener(events.append, event_types=event_types):
        structure.run(*args)
    for event in events:
        if not (isinstance(event, FinishStructureRunEvent) and event.structure_id == structure.id):
            yield event


def _task(scope: Scope, task: BaseTask, original: Any, *args: Any) -> BaseArtifact:
    if isinstance(task, BaseSubtask):
        return original(*args)
    return structures.run_task(scope, task, partial(instances.run_patched, task, partial(original, *args)))


def _calls(scope: Scope, turn: ActionsSubtask, _: Any, actions: list[ToolAction]) -> Any:
    for action in turn.actions:
        instances.patch_tool(action.tool)
    return turns.run_calls(scope, turn, actions)


def _name_turn(scope: Scope, turn: ActionsSubtask, original: Any, parent_task: BaseTask) -> None:
    """Listeners match a turn's start and finish by its id, and a park may lie between them."""
    number = len(getattr(scope.subject, "subtasks", ()))
    turn.id = digest([str(scope.attempt.run.pk), scope.key, number])[:32]
    original(parent_task)


def _model(scope: Scope, driver: BasePromptDriver, original: Any, prompt_input: Any) -> Any:
    # A driver that wraps another: the outer one's retry loop would retry our interruptions.
    if isinstance(scope.subject, BasePromptDriver):
        instances.watch_client(driver)
        model_stops.forget()
        return original(prompt_input)

    def invoke() -> Any:
        instances.patch_driver(driver)
        return original(prompt_input)

    return model_calls.run_model(scope, driver, prompt_input, invoke)


def _observe_real_runs(_: Any, original: Any, call: Any) -> Any:
    """A rehearsal's run is never stored, and has no place in the developer's traces."""
    scope = scopes.innermost()
    return call() if scope and scope.attempt.run._state.adding else original(call)


def _with_unfinished_turns(original: Any) -> property:
    def prompt_stack(task: PromptTask) -> PromptStack:
        stack, scope = original.fget(task), scopes.current()
        if scope and scope.attempt.unfinished_turns and task.structure is scope.attempt.structure:
            unfinished.add_to_prompt(scope.attempt.unfinished_turns, task, stack)
        return stack

    return property(prompt_stack)


def _skipped_on_replay(original: Any) -> property:
    """Building the prompt for each replayed turn makes resuming quadratic."""

    def prompt_stack(task: PromptTask) -> PromptStack:
        scope = scopes.current()
        if scope and scope.subject is task and scope.peek("m") in scope.attempt.steps:
            return PromptStack(tools=task.tools, output_schema=task.output_schema)
        return original.fget(task)

    return property(prompt_stack)


def _task_input(task: BaseTask, value: Any, *, is_template: bool = True) -> BaseArtifact:
    """Only text written on the task is a template. What a callable gives, like the run's input, is data."""
    if isinstance(value, ListArtifact | list | tuple):
        return ListArtifact([_task_input(task, item, is_template=is_template) for item in value])
    if isinstance(value, BaseArtifact) and not isinstance(value, TextArtifact):
        return value
    if callable(value):
        return _task_input(task, value(task), is_template=False)
    text = value if isinstance(value, TextArtifact) else TextArtifact(value)
    rendered = J2().render_from_string(text.value, **task.full_context) if is_template else text.value
    return TextArtifact(rendered, meta=text.meta)


class _WithoutActionsSchema(ObjectProxy):
    def actions_schema(self) -> Schema:
        return Schema([])


def _skip_unused_schema(task: PromptTask, original: Any, *args: Any) -> str:
    """Each turn builds a schema of all tools for the system prompt, where only ReAct mode prints it."""
    if task.prompt_driver.use_native_tools:
        return original.__func__(_WithoutActionsSchema(task), *args)
    return original(*args)


def _skip_unheard(_: ActionsSubtask, original: Any) -> None:
    """These only publish an event and write to Griptape's log, at a seventh of a replayed turn's time."""
    is_logged = logging.getLogger(Defaults.logging_config.logger_name).isEnabledFor(logging.INFO)
    if EventBus.event_listeners or is_logged:
        original()


def _action_as_dict(action: ToolAction, **overrides: Any) -> dict[str, Any]:
    """The original builds a schema class for each call, which would be most of a replayed turn's time.

    Its first call also imports every model's SDK that is installed.
    """
    kinds = tuple(map(type, (action, action.tag, action.name, action.path, action.input)))
    if overrides or kinds != (ToolAction, str, str, str, dict):
        return SerializableMixin.to_dict(action, **overrides)
    names = {"type": action.type, "tag": action.tag, "name": action.name, "path": action.path}
    return {**names, "input": dict(action.input)}


def _render_string(j2: J2, _: Any, /, *args: str, **variables: Any) -> str:
    """A task's context may have a variable named `value` too."""
    return rendering.render_string(j2.environment, args[0] if args else variables.pop("value"), variables)


def _note_templates(scope: Scope, task: BaseTask, original: Any) -> None:
    if not isinstance(task, BaseSubtask):
        pasted.note_task(task)
    original()


def _connect_to_mcp(original: Any, tool: MCPTool, args: Any, kwargs: Any) -> None:
    require_mcp("MCPTool")
    original()


def _describe_activity(tool: ActivityMixin, original: Any, activity: Any) -> str:
    if not getattr(activity, "is_activity", False):
        return original(activity)  # It raises.
    # MCPTool takes its descriptions from the server.
    if isinstance(tool, MCPTool):
        return activity.config["description"]
    return rendering.render_description(tool, activity)


def _leave_environment_alone(scope: Scope, driver: LocalStructureRunDriver, _: Any, *args: Any) -> Any:
    """The original clears and refills os.environ, which loses variables for other threads."""
    if driver.env:
        raise ValueError(
            "LocalStructureRunDriver's env would reach every run on this worker. Pass values as arguments."
        )
    return driver.create_structure().run(*[artifact.value for artifact in args]).output


def _prune_offline(scope: Scope, _: Any, original: Any, prompt_driver: Any, *args: Any, **kwargs: Any) -> Any:
    """Tokenizers download their tables on first use, so fit the history by a cautious estimate instead."""
    tokenizer = SimpleTokenizer(
        characters_per_token=3,
        max_input_tokens=prompt_driver.tokenizer.max_input_tokens,
        max_output_tokens=prompt_driver.tokenizer.max_output_tokens,
    )
    driver = SimpleNamespace(tokenizer=tokenizer, prompt_stack_to_string=prompt_driver.prompt_stack_to_string)
    return original(driver, *args, **kwargs)
