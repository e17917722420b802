"""Reading a run's journal into the parts of its cases. All that leaves here is masked."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

from django.db.models import Q
from griptape.artifacts import BaseArtifact, BlobArtifact, ErrorArtifact, JsonArtifact, TextArtifact
from griptape.common import Message
from griptape.tasks import ActionsSubtask

from hitl_console.accounts.actors import Actor
from hitl_console.base.errors import Invalid, NotFound
from hitl_console.base.secrecy import MASK
from hitl_console.base.values import check_json
from hitl_console.core import masking, overlaps, run_secrets
from hitl_console.core.models import Agent, Run, Step, StepState
from hitl_console.core.runs import journal, prompts
from hitl_console.engine.steps import Outcome
from hitl_console.griptape.artifacts import ArtifactCodec
from hitl_console.griptape.cases.files import Change, CodeResult, EarlierCall, Exchange, ModelTurn
from hitl_console.griptape.memory import unfinished
from hitl_console.griptape.models import replies

# A call's task, its place in its turn, and any further try at it.
CALL_KEY = re.compile(r"(?P<call>(?P<task>.*)/a\d+\.(?P<index>\d+))(/r\d+)?")
_RESPONSE = f"{ActionsSubtask.RESPONSE_STOP_SEQUENCE}: "
_CODEC = ArtifactCodec()


class Record:
    """What one run did."""

    def __init__(self, actor: Actor, run: Run) -> None:
        self._actor, self.run, self.secrets = actor, run, run_secrets.of(run)
        self._steps = {step.key: step for step in run.steps.order_by("pk")}
        self._redacted = self._redacted_names()
        self._by_task: defaultdict[str, list[Step]] = defaultdict(list)
        self._turns: dict[str, ModelTurn] = {}
        # The model turn that made each call that has a step.
        self._makers: dict[str, Step] = {}
        self._react_keys: set[str] = set()
        for step in self._steps.values():
            if step.kind == "model":
                self._by_task[_parent(step.key)].append(step)
                self._turns[step.key] = self._turn(step)
            elif step.kind == "tool" and (place := CALL_KEY.fullmatch(step.key)):
                self._note_result(step, place)
        for turns in self._by_task.values():
            self._correct_results(turns)

    def maker_of(self, call_key: str) -> tuple[Step, EarlierCall] | None:
        """A call that has no step yet belongs to its task's last turn."""
        place = CALL_KEY.fullmatch(call_key)
        if not (place and (turns := self._by_task.get(place["task"]))):
            return None
        step = self._makers.get(call_key, turns[-1])
        calls, index = self._turns[step.key].calls, int(place["index"])
        return (step, calls[index]) if index < len(calls) else None

    def calls_of(self, turn: Step) -> list[EarlierCall]:
        return self._turns[turn.key].calls

    def has_run(self, call_key: str) -> bool:
        step = self._steps.get(call_key)
        return bool(step and step.state == StepState.DONE and not step.shown.get("not_run"))

    def count_erased(self, turn: Step) -> int:
        """The earlier turns that the model was told of, and that have been erased since."""
        told = self.run.remembered_turns | Q(pk__in=list(self.run.beside or ()) if self.run.overlaps else [])
        return Run.objects.filter(told, erased_at__gt=turn.started_at).count()

    def earlier_turns(self) -> list[Exchange]:
        order = list(journal.history_of(self.run)[0])
        rows = Run.objects.only("input", "output").in_bulk(order)
        turns = [(pk, rows[pk].input, rows[pk].output or "") for pk in order]
        if self.run.overlaps:
            turns += [
                (each.run_id, *unfinished.as_told(each)) for each in overlaps.unfinished_before(self.run)
            ]
        return [
            Exchange(run=str(pk), input=self._text(asked), output=self._text(said))
            for pk, asked, said in turns
        ]

    def before(self, turn: Step) -> dict[str, Any]:
        """The fields of a case that say what led to this turn."""
        found: dict[str, Any] = {"model_turns": [], "code_results": [], "changes": []}
        for step in self._steps.values():
            if step.pk >= turn.pk:
                break
            try:
                found["changes"] += self._changes(step)
                if step.state != StepState.DONE or self._is_in_skipped_code(step, turn):
                    continue
                if step.kind == "model":
                    found["model_turns"].append(self._as_of(self._turns[step.key], turn))
                elif step.kind in ("task", "step"):
                    found["code_results"].append(self._code_result(step))
            except (Invalid, TypeError, ValueError, LookupError):
                name = self._text(step.name)
                found["incomplete"] = f"It lacks what came of {name} ({step.key}), which is not plain data."
        return found

    def _as_of(self, earlier: ModelTurn, turn: Step) -> ModelTurn:
        """A turn whose call led to `turn`, in a sub-agent, had no results by then."""
        leads_there = any(
            turn.key.startswith(f"{key}/") for key, maker in self._makers.items() if maker.key == earlier.at
        )
        if not leads_there:
            return earlier
        calls = [EarlierCall(tool=call.tool, arguments=call.arguments) for call in earlier.calls]
        return earlier.model_copy(update={"calls": calls})

    def _is_in_skipped_code(self, step: Step, turn: Step) -> bool:
        """Whether a tool or a code task did this on the way to its result, which is all that a case needs."""
        key = step.key
        while key := _parent(key):
            is_code = CALL_KEY.fullmatch(key) or getattr(self._steps.get(key), "kind", "") in ("task", "step")
            if is_code and not turn.key.startswith(f"{key}/"):
                return True
        return False

    def _redacted_names(self) -> dict[str, set[str]]:
        """For each activity. A short value is known as a secret only by its argument's name."""
        names: defaultdict[str, set[str]] = defaultdict(set)
        for activities in Agent.objects.filter(name=self.run.agent).values_list("activities", flat=True):
            for each in activities or ():
                names[f"{each['tool']}.{each['activity']}"].update((each["gate"] or {}).get("redact", ()))
        for step in self._steps.values():
            shown = step.shown.get("arguments", {})
            names[step.name].update(name for name, value in shown.items() if value == MASK)
        for request in self.run.requests.only("tool", "activity", "redact"):
            names[request.call_name].update(request.redact)
        return names

    def _turn(self, step: Step) -> ModelTurn:
        reply: Message = _CODEC.decode(step.value)
        calls = [
            EarlierCall(tool=self._text(name), arguments=self._arguments(name, given))
            for tool, activity, given in replies.calls_in(reply)
            for name in [f"{tool}.{activity}"]
        ]
        if is_react := bool(reply.is_text() and re.search(ActionsSubtask.ACTIONS_PATTERN, reply.to_text())):
            self._react_keys.add(step.key)
        words = replies.words_in(reply, is_native=not (is_react and calls))
        return ModelTurn(
            at=step.key,
            text=self._text(words.removeprefix("Thought:").strip() if calls else words),
            calls=calls,
        )

    def _arguments(self, name: str, given: Any) -> dict[str, Any]:
        redact = self._redacted.get(name, ())
        return masking.mask(given, redact, self.secrets) if isinstance(given, dict) else {}

    def _note_result(self, step: Step, place: re.Match[str]) -> None:
        if not (turns := self._by_task.get(place["task"])):
            return
        self._makers[place["call"]] = turns[-1]
        if step.state == StepState.DONE and (found := self.maker_of(place["call"])):
            with suppress(TypeError, ValueError, LookupError):
                outcome = Outcome(*_CODEC.decode(step.value))
                told = "\n\n".join(filter(None, [_CODEC.text_of(outcome.result), outcome.remark]))
                found[1].result, found[1].failed = self._text(told), isinstance(outcome.result, ErrorArtifact)

    def _correct_results(self, steps: list[Step]) -> None:
        """The last prompt has what the model was really told, as of a result that went to task memory."""
        try:
            blocks = prompts.read(self._actor, self.run, steps[-1].key)
        except NotFound:
            return
        native = [list(group) for kind, group in groupby(blocks, lambda b: b.kind) if kind == "result"]
        written = [each.text for each in blocks if each.role == "user" and each.text.startswith(_RESPONSE)]
        for step in reversed(steps[:-1]):
            calls = self._turns[step.key].calls
            if step.key in self._react_keys and written:
                told = written.pop().removeprefix(_RESPONSE).strip()
                # One text answers all the calls of such a turn.
                if told != "\n\n".join(call.result or "" for call in calls).strip():
                    for call, result in zip(calls, [told, *[""] * len(calls)], strict=False):
                        call.result = result
            elif native and [each.name for each in native[-1]] == [call.tool for call in calls]:
                for call, block in zip(calls, native.pop(), strict=True):
                    call.result = block.text

    def _code_result(self, step: Step) -> CodeResult:
        value = _CODEC.decode(step.value)
        result = Outcome(*value).result if step.kind == "task" else value
        failed = isinstance(result, ErrorArtifact | Exception)
        plain = str(result) if failed else _value_of(result) if step.kind == "task" else result
        return CodeResult(at=step.key, name=self._text(step.name), result=self._plain(plain), failed=failed)

    def _changes(self, step: Step) -> Iterator[Change]:
        if step.kind == "note" and step.key.endswith("/changes"):
            changed = _CODEC.decode(step.value)
        elif step.kind == "note" and step.name.startswith(("the on_after_run", "the listener")):
            _, changed, attributes, *_ = _CODEC.decode(step.value)
            if attributes:
                raise ValueError
        else:
            return
        for owner, *path, how, encoded in changed:
            if how == "lost":
                raise ValueError
            value = encoded and _CODEC.decode(encoded, exactly=True)
            # Under its name, by which a credential is told.
            name = str(path[-1])
            [masked] = self._plain({name: value.value if isinstance(value, TextArtifact) else value}).values()
            yield Change(of=owner, path=self._plain(path), value=masked, removed=how == "removed")

    def _plain(self, value: Any) -> Any:
        check_json(value, "result")
        return masking.scrub(value, self.secrets.for_output, named_levels=0)

    def _text(self, text: str) -> str:
        return masking.scrub_output(text, self.secrets)


def _parent(key: str) -> str:
    return key.rpartition("/")[0]


def _value_of(artifact: Any) -> Any:
    if isinstance(artifact, BlobArtifact):
        raise TypeError
    if isinstance(artifact, JsonArtifact):
        return artifact.value
    return artifact.to_text() if isinstance(artifact, BaseArtifact) else artifact
