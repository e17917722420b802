"""Comparing what today's agent does with what people decided."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from griptape.utils import remove_null_values_in_dict_recursively

from hitl_console.base.secrecy import MASK
from hitl_console.base.values import changed_names, same_json
from hitl_console.core import masking
from hitl_console.engine.registry import Registration
from hitl_console.griptape.activities import ToolActivity, tools_of
from hitl_console.griptape.cases import trials
from hitl_console.griptape.cases.files import Arguments, Case
from hitl_console.griptape.cases.trials import CannotRun
from hitl_console.griptape.models import replies

Outcome = Literal["repeats", "corrected", "approved", "other", "cannot_run", "skipped"]
# Fewer are more likely a name.
_WORDS_OF_PROSE = 4


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    message: str
    # False also where only a person can tell whether the agent does right.
    passed: bool = False
    # Today's reply, masked: each call's name and arguments, and the model's words.
    calls: list[tuple[str, Arguments]] = field(default_factory=list)
    text: str = ""

    def __bool__(self) -> bool:
        return self.passed


def judge(case: Case, agent: Registration, model: Any = None) -> Verdict:
    if case.skip:
        return Verdict("skipped", case.skip)
    try:
        answer = trials.put(case, agent, model)
        made = [
            (
                f"{tool}.{name}",
                given if isinstance(given, dict) else {},
                replies.redacted_names(answer.task, tool, name),
            )
            for tool, name, given in replies.calls_in(answer.reply)
        ]
        same_tool = [given for name, given, _ in made if name == case.call.tool]
        outcome, message, passed = _Comparison(case, answer.task).conclude(same_tool)
    except CannotRun as why:
        return Verdict("cannot_run", masking.scrub_output(str(why)))
    secrets = {secret for _, given, redact in made for secret in masking.secrets_in(given, redact)}
    calls = [(name, masking.mask(given, redact, secrets)) for name, given, redact in made]
    words = replies.words_in(answer.reply, is_native=not made)
    return Verdict(outcome, message, passed, calls, masking.scrub_output(words, secrets))


def spelled(name: str, arguments: Arguments) -> str:
    shown = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in arguments.items())
    return f"{name}({', '.join(shown)})"


class _Comparison:
    def __init__(self, case: Case, task: object) -> None:
        self._case, self._asked = case, case.call.arguments
        self._edited = self._asked | case.edit
        name, _, activity = case.call.tool.rpartition(".")
        tool = next(each for each in tools_of(task) if each.name == name)
        self._activity = ToolActivity(tool, getattr(tool, activity))
        self._require_same_arguments()

    def conclude(self, made: list[Arguments]) -> tuple[Outcome, str, bool]:
        """`made` has the arguments of today's calls of the case's activity."""
        # For each of those calls, the arguments that differ.
        from_asked = [self._differences(self._asked, each) for each in made]
        from_edited = [self._differences(self._edited, each) for each in made]
        if self._case.decision == "approved":
            if [] in from_asked:
                return "approved", "It still makes the call that people approved.", True
            return (
                "other",
                self._reworded(from_asked) or "It no longer makes the call that people approved.",
                False,
            )
        if self._case.decision == "denied":
            if [] in (*from_asked, *from_edited):
                return "repeats", "It repeats the call that people denied.", False
            reworded = self._reworded([*from_asked, *from_edited])
            return "other", reworded or "It no longer makes the call that people denied.", not reworded
        # An edit says which arguments were wrong, so new words in the others make it no better.
        if any(
            edited and self._is_wording(asked) for asked, edited in zip(from_asked, from_edited, strict=True)
        ):
            return "repeats", "It repeats the call that people had to edit.", False
        if [] in from_edited:
            return "corrected", "It now makes the call as people corrected it.", True
        neither = "It makes neither the call that people edited nor their version of it."
        return "other", self._reworded(from_edited) or neither, False

    def _require_same_arguments(self) -> None:
        """With its arguments renamed, the same mistake would pass for another call."""
        case, schema = self._case, {}
        with suppress(Exception):
            schema = self._activity.json_schema({}) or {}
        given = remove_null_values_in_dict_recursively(self._asked)
        if "properties" in schema and not schema.get("additionalProperties"):
            for name in given.keys() - schema["properties"].keys() - set(case.ignore):
                raise CannotRun(f"{case.call.tool} no longer has the argument {name!r}.")
        for name in set(schema.get("required", ())) - self._asked.keys() - set(case.ignore):
            raise CannotRun(f"{case.call.tool} now needs the argument {name!r}, which the case lacks.")
        if case.decision == "edited" and same_json(_unmasked(self._edited, self._asked), self._asked):
            raise CannotRun("The edit changes nothing that can be seen through the masks.")

    def _reworded(self, differences: list[list[str]]) -> str:
        if not (names := next(filter(self._is_wording, differences), None)):
            return ""
        return f"Only the wording of {', '.join(names)} differs. If that does not matter, add it to `ignore`."

    def _is_wording(self, names: Collection[str]) -> bool:
        """Whether these arguments are all prose that people left alone."""
        texts = [None if name in self._case.edit else self._asked.get(name) for name in names]
        return all(isinstance(text, str) and len(text.split()) >= _WORDS_OF_PROSE for text in texts)

    def _differences(self, recorded: Arguments, made: Arguments) -> list[str]:
        # Griptape drops nulls before a tool sees them.
        made = remove_null_values_in_dict_recursively(made)
        ignored = {name: made[name] for name in self._case.ignore if name in made}
        pair = [remove_null_values_in_dict_recursively(_unmasked(recorded, made)) | ignored, made]
        with suppress(Exception):
            pair = [self._as_read(each) for each in pair]
        return [name for name in changed_names(*pair) if name not in self._case.ignore]

    def _as_read(self, given: Arguments) -> Arguments:
        """As today's schema reads them, so that leaving out a default or quoting a number hides nothing."""
        reading = self._activity.read(given)
        varying = {default.path[0] for default in reading.left_out if not default.is_constant}
        return {
            name: given.get(name) if name in varying else value
            for name, value in (reading.parsed or reading.shown).items()
        }


def _unmasked(recorded: Any, made: Any) -> Any:
    """A mask may stand for anything, so it takes today's value wherever that fits."""
    if isinstance(recorded, dict) and isinstance(made, dict):
        return {
            name: _unmasked(value, made[name]) if name in made else value for name, value in recorded.items()
        }
    if isinstance(recorded, list) and isinstance(made, list) and len(recorded) == len(made):
        return list(map(_unmasked, recorded, made))
    if isinstance(recorded, str) and MASK in recorded:
        pattern = ".*".join(map(re.escape, recorded.split(MASK)))
        return made if recorded == MASK or re.fullmatch(pattern, str(made), re.DOTALL) else recorded
    return recorded
