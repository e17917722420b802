"""A small run with no database, which shows that the patches work on the installed Griptape.

A patch that has silently stopped working would open gates or render users' text as code.
"""

import json
from collections.abc import Callable
from contextvars import Context
from pathlib import Path
from typing import Any

from attrs import define, field
from griptape.artifacts import InfoArtifact, TextArtifact
from griptape.configs import Defaults
from griptape.configs.drivers import DriversConfig
from griptape.drivers.embedding.dummy import DummyEmbeddingDriver
from griptape.drivers.structure_run.local import LocalStructureRunDriver
from griptape.drivers.vector.local import LocalVectorStoreDriver
from griptape.memory.meta import MetaMemory
from griptape.structures import Agent, Pipeline
from griptape.tasks import CodeExecutionTask, PromptTask, StructureRunTask
from griptape.tools import BaseTool
from griptape.utils.decorators import activity
from schema import Schema

from hitl_console.core.models import Run, Step, StepState
from hitl_console.core.rules import policy
from hitl_console.core.runs import journal
from hitl_console.engine.attempts import scopes
from hitl_console.engine.attempts.attempt import Attempt
from hitl_console.engine.exceptions import Interruption
from hitl_console.engine.registry import Registration
from hitl_console.griptape import framework
from hitl_console.griptape.models.scripted import ScriptedPromptDriver, Turn, call
from hitl_console.griptape.patches import hooks
from hitl_console.griptape.patches.hooks import HookError

_TEXT = "{{ 6 * 7 }}"
# What a function gives as an input is no template, even if the console has never seen that text.
_COMPUTED = "{{ 6 * 8 }}"
# This prints nothing in the sandbox. Outside it, a structure prints all that it holds.
_PRYING = "{{ structure | string | replace('<Agent>', '') }}"
_WORK = ["model", "code", "model", "check", "rules", "tool", "embedding", "model"]


class _Attempt(Attempt):
    """An attempt that keeps its journal in a list, and so needs no database."""

    def __init__(self, agent: Registration, steps: list[Step], done: list[str]) -> None:
        super().__init__(
            Run(agent=agent.name, raw_input=_TEXT), framework.new_runner({agent.name: agent}).host
        )
        self._written, self._done = steps, done
        self.load()

    def _persistently(self, call: Any, *, is_result: bool) -> Any:
        service, args = call.func, call.args
        if service is journal.load:
            return journal.Journal(list(self._written), [], {}, [], set())
        if service is policy.rules_for:
            self._done.append("rules")
            return []
        if service is journal.record:
            args[1].pk, args[1].state = len(self._written), StepState.DONE
            self._written.append(args[1])
        return True


# The originals of these two serialize what they get. That imports every model's SDK that is installed, which
# would double the time that a worker takes to start.
@define
class _Vectors(LocalVectorStoreDriver):
    note: Callable[[str], None] = field()
    embedding_driver: Any = field(factory=DummyEmbeddingDriver, kw_only=True)

    def upsert(self, value: Any, **kwargs: Any) -> str:
        self.note("embedding")
        return self.upsert_vector([1.0], **kwargs)


class _NoNotes(MetaMemory):
    def add_entry(self, entry: Any) -> None:
        pass


class _Tool(BaseTool):
    # With these, Griptape would run pip as it builds the tool.
    has_requirements, requirements_path = True, ""

    def __init__(self, note: Callable[[str], None]) -> None:
        super().__init__(name="Tool", off_prompt=True)
        self.note = note

    def are_requirements_met(self, requirements_path: str) -> bool:
        return False

    def tool_dir(self) -> str:
        raise HookError("a tool would install packages")

    @activity({"description": "Acts.", "schema": lambda self: Schema({"text": self.is_valid})})
    def act(self, text: str) -> TextArtifact:
        self.note("tool")
        return TextArtifact(text)

    def is_valid(self, _: str) -> bool:
        self.note("check")
        return True


def rehearse() -> None:
    """Raises HookError unless a run is journaled, meets the rules, replays, and keeps its input as text."""
    steps: list[Step] = []
    try:
        passes = [Context().run(_pass, steps) for _ in range(2)]
    except HookError:
        raise
    except (Exception, Interruption) as error:
        raise HookError(f"a trial run raised {type(error).__name__}: {error}") from error
    for name, (done, output), expected in zip(("run", "replay"), passes, (_WORK, []), strict=True):
        if done != expected:
            raise HookError(f"a trial {name} did {done}, not {expected}")
        if output != json.dumps({"text": _TEXT}):
            raise HookError(f"a trial {name} turned the input {_TEXT} into {output[:80]!r}")
    if unused := hooks.never_reached():
        raise HookError(f"a trial run never reached {', '.join(unused)}")


def _pass(steps: list[Step]) -> tuple[list[str], str]:
    done: list[str] = []

    def script(turn: Turn) -> Any:
        done.append("model")
        return json.dumps({"text": turn.input}) if turn.number else call("Tool.act", text=turn.input)

    def echo(turn: Turn) -> str:
        done.append("model")
        return turn.input

    def helper() -> Agent:
        return Agent(prompt_driver=ScriptedPromptDriver(echo))

    def paste(task: CodeExecutionTask) -> InfoArtifact:
        done.append("code")
        list(Pipeline().run_stream())
        agent = Agent(input=task.parents_output_text + _PRYING, prompt_driver=ScriptedPromptDriver([]))
        return InfoArtifact(agent.task.input.value)

    def build() -> Pipeline:
        if Defaults.drivers_config is not config:
            raise HookError("Defaults.drivers_config is not kept apart")
        delegate = StructureRunTask(structure_run_driver=LocalStructureRunDriver(create_structure=helper))
        act = PromptTask(
            lambda task: TextArtifact(task.parents_output_text),
            tools=[_Tool(done.append)],
            prompt_driver=ScriptedPromptDriver(script, use_native_tools=False),
            output_schema=Schema({"text": str}),
        )
        return Pipeline(tasks=[delegate, CodeExecutionTask(on_run=paste), act], meta_memory=_NoNotes())

    config = DriversConfig(vector_store_driver=_Vectors(done.append))
    attempt = _Attempt(Registration("rehearsal", build, Path(), 0, config), steps, done)
    with scopes.Scope(attempt).entered() as scope:
        finished = framework.run_agent(scope)
        computed = PromptTask(lambda _: TextArtifact(_COMPUTED), prompt_driver=ScriptedPromptDriver([]))
        if (got := computed.input.value) != _COMPUTED:
            raise HookError(f"a trial run turned the input {_COMPUTED} into {got!r}")
    return done, finished.output
