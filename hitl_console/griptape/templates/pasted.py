"""Finding, in a template, the text that the console handed to the developer's code.

A string does not say where its parts came from, so they are recognised. Handed text may also happen to equal
part of the developer's own template. It is no paste where it was handed only after the template was made,
where the code that made the template has that part as a constant, or where it is only part of a tag.
"""

import dataclasses
import inspect
import json
import re
import threading
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

from griptape.artifacts import BaseArtifact, ListArtifact
from griptape.tasks import BaseTask, BaseTextInputTask, CodeExecutionTask
from pydantic import BaseModel

from hitl_console.engine.attempts.attempt import Attempt
from hitl_console.griptape.artifacts import ArtifactCodec

T = TypeVar("T")

_OPENER = re.compile(r"\{[{%#]")
# Jinja also changes line ends, and trims around a tag and at the end. A brace may join up with a neighbour.
_CHANGEABLE = re.compile(r"\{[{%#]|[}%#]\}|\r|\{\Z|\A[\s%#]|\s\Z")
TAG = re.compile(r"\{\{(?!\{)(?:(?!\{[{%#]).)*?\}\}|\{%(?:(?!\{[{%#]).)*?%\}", re.DOTALL)
_HOOKS = ("hitl_console.griptape.templates.", "hitl_console.griptape.patches.hooks")
_GRIPTAPES_OWN = (BaseTextInputTask.DEFAULT_INPUT_TEMPLATE, CodeExecutionTask.DEFAULT_INPUT_TEMPLATE)
# Handed texts times the template's length. Beyond it, only the developer's constants count as template.
_LONGEST_SEARCH = 10**9


@dataclasses.dataclass
class Source:
    """A template, and what was known when it was made."""

    text: str
    handed_before: int = 0
    constants: tuple[str, ...] = ()
    # True if the developer wrote all of it.
    is_own: bool = False
    spans: list[tuple[int, int]] | None = None
    was_reported: bool = False


class _Handed:
    """What one attempt has handed over so far."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        # The texts in each value, as far as a template has needed them.
        self.texts: list[set[str]] = []
        self.sources: dict[int, Source] = {}
        self.lock = threading.Lock()
        # Set once the factory has returned, and the developer's code may get people's answers.
        self.running: Attempt | None = None


_handed: ContextVar[_Handed | None] = ContextVar("hitl_handed", default=None)


def begin(attempt: Attempt) -> None:
    """Call before the factory, which can read only these."""
    _handed.set(_Handed())
    hand([attempt.run.raw_context, attempt.run.beneficiary])


def start_running(attempt: Attempt, tasks: Iterable[BaseTask]) -> None:
    """Call after the factory."""
    for task in tasks:
        note_task(task)
    # What the developer's own code keeps, in a step or a note, may be a template of theirs.
    replayed = [step for step in attempt.steps.values() if step.kind not in ("step", "note")]
    stored = [step.value for step in (*attempt.remembered, *replayed)]
    hand([attempt.run.raw_input, attempt.history, stored])
    if handed := _handed.get():
        handed.running = attempt


def hand(value: T) -> T:
    """The developer's code gets this value. It is searched for text only if a template needs that."""
    if handed := _handed.get():
        handed.values.append(value)
    return value


def note_task(task: BaseTask) -> None:
    """Call as a task is made, while the code that wrote its input is still on the stack."""
    given = getattr(task, "_input", None)
    for part in given if isinstance(given, list | tuple | ListArtifact) else [given]:
        if isinstance(text := getattr(part, "value", part), str):
            source_of(text)


def source_of(text: str) -> Source:
    if not (handed := _handed.get()):
        return Source(text)
    # By identity, as a paste may equal a template of the developer's.
    if id(text) not in handed.sources:
        if handed.running:
            hand([(each.raw_answer, each.raw_feedback) for each in handed.running.known_requests()])
        constants = tuple(_constants_of_callers())
        is_own = any(text is constant for constant in (*constants, *_GRIPTAPES_OWN))
        handed.sources[id(text)] = Source(text, len(handed.values), constants, is_own)
    return handed.sources[id(text)]


def spans_in(source: Source) -> list[tuple[int, int]]:
    """Where the template has handed text that Jinja might change."""
    if source.spans is None and source.handed_before and (handed := _handed.get()):
        with handed.lock:
            handed.texts += map(_changeable_texts, handed.values[len(handed.texts) : source.handed_before])
        source.spans = _spans(source, set().union(*handed.texts[: source.handed_before]))
    return source.spans or []


def _spans(source: Source, handed: set[str]) -> list[tuple[int, int]]:
    template = source.text
    if not handed or source.is_own:
        return []
    pasted = bytearray(len(template))
    for text in handed if len(handed) * len(template) < _LONGEST_SEARCH else [template]:
        for start, end in _places_of(text, template):
            pasted[start:end] = b"\1" * (end - start)
    if 1 not in pasted:
        return []
    own = [
        tag.span() for tag in TAG.finditer(template) if not (pasted[tag.start()] and pasted[tag.end() - 1])
    ]
    own += [(start, end) for start, end in _places_of_constants(source) if 0 in pasted[start:end]]
    for start, end in own:
        pasted[start:end] = bytes(end - start)
    return [run.span() for run in re.finditer(b"\1+", pasted)]


def _places_of_constants(source: Source) -> Iterator[tuple[int, int]]:
    """In f"Note: {text} {{{{ args[0] }}}}", a paste and the space before it can look like the last part."""
    template, inside_words = source.text, bytearray(len(source.text) + 1)
    for words in source.constants:
        if len(words) > 1 and not _OPENER.search(words):
            for start, end in _places_of(words, template):
                inside_words[start + 1 : end] = b"\1" * (len(words) - 1)
    for constant in filter(_OPENER.search, source.constants):
        found = _places_of(constant, template, may_overlap=True)
        places = [(start, end) for start, end in found if not (inside_words[start] or inside_words[end])]
        yield from [(start, end) for start, end in places if start == 0 or end == len(template)] or places


def _places_of(part: str, text: str, *, may_overlap: bool = False) -> Iterator[tuple[int, int]]:
    start = text.find(part)
    while start >= 0:
        yield start, start + len(part)
        start = text.find(part, start + (1 if may_overlap else len(part)))


def _changeable_texts(value: Any) -> set[str]:
    """Also as they look when stripped, or pasted inside a dict or JSON."""
    texts = {text for text in _texts_in(value, set()) if text.strip() and _CHANGEABLE.search(text)}
    spellings = (
        spelling
        for text in texts
        for spelling in (
            text.strip(),
            repr(text)[1:-1],
            *(json.dumps(text, ensure_ascii=a)[1:-1] for a in (True, False)),
        )
    )
    return texts | set(filter(_CHANGEABLE.search, spellings))


def _texts_in(value: Any, seen: set[int]) -> Iterator[str]:
    waiting = [value]
    while waiting:
        if isinstance(value := waiting.pop(), str | Exception):
            yield str(value)
        elif id(value) not in seen:
            seen.add(id(value))
            waiting += _parts_of(value)


def _parts_of(value: Any) -> Iterable[Any]:
    if isinstance(value, BaseArtifact):
        return [value.value, value.meta, ArtifactCodec().text_of(value)]
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        return getattr(value, "__dict__", {}).values()
    return value if isinstance(value, list | tuple | set | frozenset) else ()


def _constants_of_callers() -> Iterator[str]:
    """The strings in the developer's running functions, and in the globals that those name."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    for frame in frames:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("hitl_console.") and not module.startswith(_HOOKS):
            return
        if not module.startswith(("griptape.", "hitl_console.")):
            named = (frame.f_globals.get(name) for name in frame.f_code.co_names)
            for constant in (*frame.f_code.co_consts, *named):
                if isinstance(constant, str):
                    yield constant
