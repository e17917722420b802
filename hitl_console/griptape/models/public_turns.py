"""Which of a model's words are for the requester, and passing them on as they are written.

Only the task whose output is the run's output speaks to the requester. All else stays in the journal.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from griptape.common import (
    ActionCallMessageContent,
    DeltaMessage,
    Message,
    PromptStack,
    TextDeltaMessageContent,
    TextMessageContent,
)
from griptape.drivers.prompt import BasePromptDriver
from griptape.drivers.structure_run.local import LocalStructureRunDriver
from griptape.structures import Structure, Workflow
from griptape.tasks import ActionsSubtask, BaseTask, PromptTask
from griptape.tools import BaseTool
from wrapt import ObjectProxy

from hitl_console.base.context import setting
from hitl_console.base.secrecy import names
from hitl_console.base.values import keys_in
from hitl_console.core.runs import public
from hitl_console.engine.attempts import scopes
from hitl_console.engine.attempts.relay import Writing, relay
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.engine.gates.declarations import gate_of
from hitl_console.griptape.activities import ToolActivity, tools_of

_DEEPEST_SUB_AGENT = 3
_REACT_LABELS = ("Actions:", "Thought:")
# As Griptape joins the texts of one reply.
_SEPARATOR = "\n\n"


def last_tasks(structure: Structure) -> list[BaseTask]:
    """Those whose outputs are the structure's."""
    return structure.output_tasks if isinstance(structure, Workflow) else structure.tasks[-1:]


def is_public(asker: Scope, driver: BasePromptDriver, prompt: object) -> bool:
    """Whether the requester may read this turn before the run has ended."""
    task, structure = asker.subject, asker.attempt.structure
    # The task's own prompt holds its list of tools. That of a summary, say, does not.
    if not (isinstance(task, PromptTask) and getattr(prompt, "tools", None) is task.tools):
        return False
    if driver is not task.prompt_driver or asker.parent is None or asker.parent.subject is not structure:
        return False
    if "_hitl_is_public" not in vars(task):
        vars(task)["_hitl_is_public"] = (
            [id(each) for each in last_tasks(structure)] == [id(task)]
            and not _may_be_rewritten(task, structure)
            and not _may_learn_secrets(task, _DEEPEST_SUB_AGENT if driver.stream else 0)
        )
    return vars(task)["_hitl_is_public"]


def _may_be_rewritten(task: PromptTask, structure: Structure) -> bool:
    """Code that sees the reply before it is the output may be there to check it."""
    runners = [getattr(runner, "__name__", "") for runner in task.subtask_runners]
    own_classes = [
        cls
        for part in (task, structure, task.prompt_driver)
        for cls in type(part).__mro__
        if not cls.__module__.startswith("griptape.")
    ]
    return bool(
        task.output_schema is not None
        or task.on_after_run
        or structure.on_after_run
        or not all(name.startswith("default_run_") for name in runners)
        or any(vars(cls).keys() & {"run", "after_run"} for cls in own_classes)
        or any("try_run" in vars(cls) for cls in own_classes if not issubclass(cls, BasePromptDriver))
    )


def _may_learn_secrets(task: BaseTask, depth: int) -> bool:
    """A call can show that any earlier word was a secret. `depth` limits the sub-agents that are built."""
    tools = tools_of(task)
    runners = filter(None, (getattr(each, "structure_run_driver", None) for each in (task, *tools)))
    try:
        return any(map(_takes_secrets, tools)) or any(
            not depth or any(_may_learn_secrets(each, depth - 1) for each in _build(runner).tasks)
            for runner in runners
            if isinstance(runner, LocalStructureRunDriver)
        )
    except Exception:
        return True


def _build(runner: LocalStructureRunDriver) -> Structure:
    with scopes.unjournaled():
        return runner.create_structure()


def _takes_secrets(tool: BaseTool) -> bool:
    return any(
        ((gate := gate_of(activity)) and gate.redact)
        or names.Holds.SECRET in map(names.holds, keys_in(ToolActivity(tool, activity).json_schema({})))
        for activity in tool.activities()
    )


def remark_in(reply: Message) -> str:
    """What a turn says before its calls. A turn with none is the output, and ReAct has only thoughts."""
    texts = [content.artifact.to_text() for content in reply.get_content_type(TextMessageContent)]
    said = public.without_reasoning(_SEPARATOR.join(texts))
    return said if said.strip() and reply.has_any_content_type(ActionCallMessageContent) else ""


@dataclass
class _Heard:
    driver: BasePromptDriver
    is_react: bool
    # The tokens of each of the reply's texts.
    blocks: dict[int, list[str]] = field(default_factory=dict)
    note_change: Callable[[], None] = lambda: None

    def text(self) -> str:
        """Called on another thread."""
        text = _SEPARATOR.join("".join(tokens) for tokens in self.blocks.copy().values())
        return _answer_in(text) if self.is_react else text


_heard: ContextVar[_Heard | None] = ContextVar("hitl_heard", default=None)


@contextmanager
def relayed(asker: Scope, driver: BasePromptDriver, prompt: object) -> Iterator[None]:
    """Pass on the words of a public turn, if its driver streams."""
    if not (driver.stream and relay.is_running and is_public(asker, driver, prompt)):
        yield
        return
    attempt = asker.attempt
    heard = _Heard(driver, is_react=bool(asker.subject.tools) and not driver.use_native_tools)
    number, secrets = attempt.store(public.next_message, attempt.run.pk)
    writing = Writing(attempt.lease, number, secrets, heard.text)
    with relay.relaying(writing) as heard.note_change, setting(_heard, heard):
        yield


def read_stream(original: Any, driver: BasePromptDriver, args: Any, kwargs: Any) -> Message:
    """Wraps each try of a driver that streams. Griptape's events would mix in those of drivers inside it."""
    heard = _heard.get()
    if heard is None or heard.driver is not driver:
        return original(*args, **kwargs)
    return original.__func__(_Overheard(driver, heard), *args, **kwargs)


class _Overheard(ObjectProxy):
    def __init__(self, driver: BasePromptDriver, heard: _Heard) -> None:
        super().__init__(driver)
        self._self_heard = heard

    def try_stream(self, prompt: PromptStack) -> Iterator[DeltaMessage]:
        heard = self._self_heard
        heard.blocks = {}
        for delta in self.__wrapped__.try_stream(prompt):
            if isinstance(delta.content, TextDeltaMessageContent):
                heard.blocks.setdefault(delta.content.index, []).append(delta.content.text)
                heard.note_change()
            yield delta


def _answer_in(text: str) -> str:
    """What follows "Answer:", up to anything that would make it no answer."""
    found = re.search(ActionsSubtask.ANSWER_PATTERN, text, re.MULTILINE)
    if found is None or "Actions:" in text[: found.start()]:
        return ""
    answer = found[1]
    for label in _REACT_LABELS:
        answer = answer.partition(label)[0]
    begun = (label[:length] for label in _REACT_LABELS for length in range(1, len(label)))
    return answer.removesuffix(next(filter(answer.endswith, begun), ""))
