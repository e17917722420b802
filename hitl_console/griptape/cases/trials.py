"""Putting a case to an agent: its earlier steps come from the file, and only the one turn from the model.

Nothing here reaches a database, and no tool, code task or step runs.
"""

import json
from collections.abc import Iterable
from contextvars import copy_context
from copy import deepcopy
from dataclasses import dataclass
from itertools import count
from typing import Any
from uuid import uuid4

from griptape.artifacts import ActionArtifact, BaseArtifact, ErrorArtifact, JsonArtifact, TextArtifact
from griptape.common import (
    ActionCallMessageContent,
    BaseMessageContent,
    Message,
    TextMessageContent,
    ToolAction,
)
from griptape.drivers.structure_run.local import LocalStructureRunDriver
from griptape.tools import StructureRunTool

from hitl_console.core.models import Run, Step, StepState
from hitl_console.engine.attempts import scopes
from hitl_console.engine.attempts.attempt import Attempt
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.engine.exceptions import Interruption, RunFailure, Suspend
from hitl_console.engine.registry import Registration
from hitl_console.griptape import changes, framework, recordings
from hitl_console.griptape.activities import tools_of
from hitl_console.griptape.cases.files import Case, CodeResult, EarlierCall, ModelTurn
from hitl_console.griptape.models import model_failures
from hitl_console.griptape.templates import pasted


class CannotRun(Exception):
    """Says why the case cannot be put to today's agent."""


@dataclass(frozen=True)
class Answer:
    reply: Message
    task: object


def put(case: Case, agent: Registration, model: Any = None) -> Answer:
    """`model` stands in for the agent's own."""
    if case.incomplete:
        raise CannotRun(case.incomplete)
    return copy_context().run(_Trial(case, agent, model).answer)


class _Trial(Attempt):
    """An attempt whose journal is the case. It also implements `Recording`."""

    def __init__(self, case: Case, agent: Registration, model: Any) -> None:
        host = framework.new_runner({agent.name: agent}, model=model, is_parallel=False).host
        super().__init__(Run(agent=agent.name, raw_input=case.input), host)
        self.history = {uuid4(): (turn.input, turn.output) for turn in case.earlier_turns}
        self._case, self._task_key = case, case.at.rpartition("/")[0]
        self._turns = {turn.at: turn for turn in case.model_turns}
        self._code = {each.at: each for each in case.code_results}
        self._tags = (f"call{number:05}" for number in count(1))  # Mistral takes only nine letters and digits
        # By their tags, the replayed calls and the keys of their turns.
        self._calls: dict[str, tuple[str, EarlierCall]] = {}
        self._answer: Answer | None = None
        self._obstacles: list[str] = []

    def answer(self) -> Answer:
        case = self._case
        recordings.playing.set(self)
        scopes.run_info.set(
            scopes.RunInfo(str(self.run.pk), deepcopy(case.context), case.on_behalf_of or None)
        )
        try:
            with Scope(self).entered() as scope:
                framework.run_agent(scope)
        except Interruption as interruption:
            self.note_interruption(interruption)
        except (Exception, SystemExit, BaseExceptionGroup) as error:
            self.note_interruption(RunFailure(f"The agent's code raised {type(error).__name__}: {error}"))
        if self._answer:
            return self._answer
        gone = f"The agent no longer comes to the model turn that made the call ({case.at})."
        raise CannotRun(
            model_failures.outside_a_run(str(self.ending() or "")) or next(iter(self._obstacles), gone)
        )

    def replay(self, expected: Step) -> Step | None:
        scope = scopes.inside_run("A case")
        if expected.kind == "shape":
            return None
        if self._answer:
            raise Suspend
        if expected.kind == "model" and expected.key == self._case.at:
            # With its tool renamed, the same mistake would pass for another call.
            _require_tools(scope, [self._case.call.tool])
            return None
        if expected.kind == "model" and (turn := self._turns.get(expected.key)):
            _require_tools(scope, (call.tool for call in turn.calls if call.result and not call.failed))
            value: Any = self._reply(turn, is_native=scope.subject.use_native_tools)
        elif (code := self._code.get(expected.key)) and code.name == expected.name:
            value = [_artifact(code), "", code.failed] if expected.kind == "task" else _returned(code)
        elif self._case.at.startswith(f"{expected.key}/"):
            raise RunFailure(f"The turn that made the call is inside {expected.name}, which is not run.")
        else:
            # A Workflow's other branches go on, and one of them may lead to the turn.
            what = "a model turn" if expected.kind == "model" else expected.name
            self._obstacles.append(
                f"On its way to the case's turn (`at` is {self._case.at}), the agent needs {what} at "
                f"{expected.key}, for which the file has no result."
            )
            raise Suspend
        return Step(key=expected.key, state=StepState.DONE, value=self.codec.encode(value))

    def result_of(self, scope: Scope, action: ToolAction) -> BaseArtifact:
        name = f"{action.name}.{action.path}"
        if self._case.at.startswith(f"{scope.key}/"):
            driver: Any = getattr(action.tool, "structure_run_driver", None)
            if type(action.tool) is StructureRunTool and type(driver) is LocalStructureRunDriver:
                return driver.run(*map(TextArtifact, action.input["args"]))
            raise RunFailure(f"An agent inside the tool {name} made the call, and no tool is run.")
        at, call = self._calls[action.tag]
        if call.result is None and at.rpartition("/")[0] == self._task_key:
            raise RunFailure(f"The case has no result for the earlier call of {name}.")
        return pasted.hand((ErrorArtifact if call.failed else TextArtifact)(call.result or ""))

    def restore_changes(self, scope: Scope) -> None:
        made = [
            [each.of, *each.path, "removed" if each.removed else "set", self.codec.encode(each.value)]
            for each in self._case.changes
        ]
        pasted.hand([each.value for each in self._case.changes])
        try:
            changes.put_back(scope, made, 0)
        except changes.Lost as what:
            raise RunFailure(f"The case changes {what}.") from None

    def store_result(self, service: Any, step: Step) -> None:
        if step.kind == "model" and step.shown.get("cut_short"):
            raise RunFailure("The model ran out of tokens in its reply. Raise the driver's max_tokens.")
        if step.kind == "model":
            task = scopes.inside_run("A case").parent
            self._answer = Answer(self.value_of(step), task and task.subject)
            raise Suspend

    def require_fresh_lease(self, *, in_action: bool) -> None:
        """The engine calls this last before any tool, task or step, whichever way led there."""
        raise RunFailure("The agent would have to run a tool or a task, and none is run.")

    def _persistently(self, call: Any, *, is_result: bool) -> Any:
        return True

    def _reply(self, turn: ModelTurn, *, is_native: bool) -> Message:
        actions: list[dict[str, Any]] = []
        for call in turn.calls:
            name, _, path = call.tool.rpartition(".")
            actions.append({"tag": next(self._tags), "name": name, "path": path, "input": call.arguments})
            self._calls[actions[-1]["tag"]] = turn.at, call
        text = turn.text
        if actions and not is_native:
            text, actions = f"Thought: {text}\nActions: {json.dumps(actions, ensure_ascii=False)}", []
        content: list[BaseMessageContent] = [TextMessageContent(TextArtifact(text))] * bool(
            text or not actions
        )
        content += [ActionCallMessageContent(ActionArtifact(ToolAction(**action))) for action in actions]
        pasted.hand(text)
        return Message(content, role=Message.ASSISTANT_ROLE)


def _require_tools(scope: Scope, names: Iterable[str]) -> None:
    """Of the task that is about to ask its model."""
    tools = tools_of(scope.parent and scope.parent.subject)
    has = {f"{tool.name}.{tool.activity_name(each)}" for tool in tools for each in tool.activities()}
    if lacking := next((name for name in names if name not in has), None):
        raise RunFailure(f"The agent no longer has the tool {lacking} there.")


def _artifact(code: CodeResult) -> BaseArtifact:
    if code.failed:
        return ErrorArtifact(str(code.result))
    return TextArtifact(code.result) if isinstance(code.result, str) else JsonArtifact(code.result)


def _returned(code: CodeResult) -> Any:
    return RuntimeError(code.result) if code.failed else code.result
