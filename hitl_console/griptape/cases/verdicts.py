"""What today's reply says of a case. It passes only if people have judged all that it does."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from griptape.utils import remove_null_values_in_dict_recursively

from hitl_console.core import masking
from hitl_console.engine.registry import Registration
from hitl_console.griptape.cases import comparing, trials
from hitl_console.griptape.cases.files import Call, Case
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
    # Today's reply, masked, and those of its calls that nobody has judged.
    calls: list[Call] = field(default_factory=list)
    text: str = ""
    new_calls: list[Call] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.passed


def judge(case: Case, agent: Registration, model: Any = None) -> Verdict:
    if case.skip:
        return Verdict("skipped", case.skip)
    try:
        answer = trials.put(case, agent, model)
        made = [
            Call.model_construct(tool=f"{tool}.{name}", arguments=given if isinstance(given, dict) else {})
            for tool, name, given in replies.calls_in(answer.reply)
        ]
        verdict = _Judge(case, answer.task).weigh(made)
    except CannotRun as why:
        return Verdict("cannot_run", masking.scrub_output(str(why)))
    redacted = {call.tool: replies.redacted_names(answer.task, *call.tool.rsplit(".", 1)) for call in made}
    secrets = {each for call in made for each in masking.secrets_in(call.arguments, redacted[call.tool])}

    def masked(calls: list[Call]) -> list[Call]:
        return [
            call.model_copy(update={"arguments": masking.mask(call.arguments, redacted[call.tool], secrets)})
            for call in calls
        ]

    words = masking.scrub_output(replies.words_in(answer.reply, is_native=not made), secrets)
    return replace(verdict, calls=masked(made), text=words, new_calls=masked(verdict.new_calls))


class _Judge:
    def __init__(self, case: Case, task: object) -> None:
        self._case, self._task = case, task
        self._edited = Call(tool=case.call.tool, arguments=case.call.arguments | case.edit)
        activity = comparing.activity_of(task, case.call.tool)
        assert activity is not None
        self._activity = activity
        comparing.require_comparable(activity, case)

    def weigh(self, made: list[Call]) -> Verdict:
        case = self._case
        if any(map(self._is_repeat, made)):
            how = "denied" if case.decision == "denied" else "had to edit"
            return Verdict("repeats", f"It repeats the call that people {how}.")
        wanted = [] if case.decision == "denied" else [self._edited]
        new = self._beyond([*wanted, *case.accepted, *case.other_calls], made)
        outcome: Outcome = "other"
        if self._any_same(wanted, made) and case.decision == "approved":
            outcome, told = "approved", "It still makes the call that people approved."
        elif self._any_same(wanted, made):
            outcome, told = "corrected", "It now makes the call as people corrected it."
        elif self._any_same(case.accepted, made):
            outcome, told = "corrected", "It now makes a call that people accepted in its place."
        elif case.erased_turns:
            raise CannotRun("It does something else, but an earlier turn that it may have needed was erased.")
        elif case.decision == "edited":
            told = "It makes neither the call that people edited nor their version of it."
        else:
            told = f"It does not make the call that people {case.decision}."
        if fault := next(filter(None, map(self._fault_in, new)), ""):
            return Verdict("other", f"{told} {fault}")
        if new:
            return Verdict("other", " ".join([told, *dict.fromkeys(map(self._news, new))]), new_calls=new)
        return Verdict(outcome, told, passed=outcome != "other" or case.decision == "denied")

    def _is_repeat(self, made: Call) -> bool:
        case = self._case
        if case.decision == "approved" or (
            case.decision == "edited" and self._any_same([self._edited], [made])
        ):
            return False
        wrong = [case.call, self._edited] if case.decision == "denied" else [case.call]
        if self._any_same(wrong, [made]):
            return True
        if self._any_same([*case.accepted, *case.other_calls], [made]):
            return False
        names = self._differences(case.call, made)
        return names is not None and all(self._is_aside(name, made) for name in names)

    def _is_aside(self, name: str, made: Call) -> bool:
        """Whether this argument's change leaves the call as wrong as it was."""
        case, schema = self._case, comparing.schema_of(self._activity)
        if comparing.is_unknown(schema, name):
            return True
        texts = [call.arguments[name] for call in (case.call, made) if name in call.arguments]
        is_prose = any(isinstance(text, str) and len(text.split()) >= _WORDS_OF_PROSE for text in texts)
        # An edit says which arguments were wrong. A denial may be about any text that the tool needs.
        may_matter = name in case.edit or (
            case.decision == "denied" and name in schema.get("required", [name])
        )
        return is_prose and not may_matter

    def _beyond(self, judged: list[Call], made: list[Call]) -> list[Call]:
        """A call that was judged once covers one call."""
        new = []
        for call in made:
            at = next((at for at, each in enumerate(judged) if self._any_same([each], [call])), None)
            if at is not None:
                del judged[at]
            elif not self._only_asks(call):
                new.append(call)
        return new

    def _fault_in(self, made: Call) -> str:
        if not (activity := comparing.activity_of(self._task, made.tool)):
            return f"It calls {made.tool}, which the agent does not have."
        try:
            activity.validate(remove_null_values_in_dict_recursively(made.arguments))
        except Exception:
            return "" if masking.has_mask(made.arguments) else f"The schema of {made.tool} refuses its call."
        return ""

    def _news(self, made: Call) -> str:
        names = self._differences(self._edited, made)
        if names == [] or self._any_same([*self._case.accepted, *self._case.other_calls], [made]):
            return f"It makes a call of {made.tool} more often than people approved it."
        if names:
            return f"Nobody has judged its call of {made.tool} that differs in {', '.join(names)}."
        return f"Nobody has judged its call of {made.tool}."

    def _only_asks(self, made: Call) -> bool:
        return bool((activity := comparing.activity_of(self._task, made.tool)) and activity.only_asks)

    def _any_same(self, recorded: list[Call], made: list[Call]) -> bool:
        return any(self._differences(one, other) == [] for one in recorded for other in made)

    def _differences(self, recorded: Call, made: Call) -> list[str] | None:
        """None for calls of two activities, or of one that the agent lacks."""
        if recorded.tool != made.tool or not (activity := comparing.activity_of(self._task, made.tool)):
            return None
        ignore = self._case.ignore if made.tool == self._case.call.tool else ()
        return comparing.differences(activity, recorded.arguments, made.arguments, ignore)
