"""Masking one text."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from hitl_console.base.secrecy import formats, names, shapes, variables
from hitl_console.base.secrecy.known import KnownValues
from hitl_console.base.secrecy.shapes import Span

MASK = "[redacted]"
_MASKS = re.compile(re.escape(MASK))
_JOINED = re.compile(r"[\w-]")
_CUT_URL = re.compile(r"://[\w.%-]*+:(?!\d++(?![\w@]))([\w!%*+=^~-]++)")
# Too short for a token, and with no sign to set a name apart. A large table is mostly these.
_SHORT_WORD = re.compile(r"[\w.@+-]{,19}")
# Enough to recognise any credential that a cut would split.
_LOOK_AHEAD = 10_000
# Masking a shorter value in all text would garble that text and give the value away.
SHORTEST_SECRET = 3
_known = lru_cache(maxsize=8)(KnownValues)


@dataclass(frozen=True)
class Secrets:
    """What to mask. Credentials in a known format, and this process's own secrets, need not be listed."""

    # Values that a gate or a caller has redacted.
    redacted: frozenset[str] = frozenset()
    # Those of the secret variables of other processes: see `variables`.
    marks: frozenset[str] = frozenset()
    # Credentials from a call's arguments, which other texts may repeat with nothing to tell them by.
    echoes: frozenset[str] = frozenset()
    # False for a reader who may see credentials.
    credentials: bool = True
    # Nobody approves a result, an error or a log line, so a mask there can hide no command.
    is_output: bool = False

    @classmethod
    def of(cls, secrets: "Secrets | Collection[str]") -> "Secrets":
        return secrets if isinstance(secrets, Secrets) else cls(frozenset(secrets))

    def __reduce__(self) -> tuple[type["Secrets"], tuple[object, ...]]:
        return Secrets, (self.redacted, self.marks, self.echoes, self.credentials, self.is_output)

    @cached_property
    def only_redacted(self) -> "Secrets":
        return Secrets(self.redacted, credentials=False)

    @cached_property
    def for_arguments(self) -> "Secrets":
        """Without echoes. Or else a model could hide any word of a call by also giving it as a password."""
        return replace(self, echoes=frozenset(), is_output=False)

    @cached_property
    def for_output(self) -> "Secrets":
        return replace(self, is_output=True)

    def mask(self, text: str, lead: str = "") -> str:
        return with_masks(text, self.spans(text, lead))

    def spans(self, text: str, lead: str = "") -> list[Span]:
        """In order, and apart. `lead` is what would stand before the text if it were written out."""
        if len(text) < SHORTEST_SECRET:
            return []
        found = list(self._redacted.spans(text)) if self.redacted else []
        if self.credentials:
            found += credential_spans(text, lead, is_output=self.is_output)
            found += self._own.spans(text)
            found += variables.marked_spans(text, self._foreign_marks) if self.marks else ()
            found += self._echo_spans(text) if self.echoes else ()
        # A mask absorbs what matches inside it, so that masking twice changes nothing.
        return _merged([*found, *(mask.span() for mask in _MASKS.finditer(text))]) if found else []

    def cut(self, text: str, length: int, lead: str = "") -> str:
        """The start of a text that will be masked later, when half of a secret would not be recognised."""
        if len(text) <= length:
            return text
        spans = self.spans(text[: length + max(_LOOK_AHEAD, self._longest)], lead)
        return text[: next((start for start, end in spans if start < length <= end), length)]

    def unfinished(self, text: str) -> Iterator[int]:
        """Where one of these values may have begun, and not yet ended."""
        for values in (self._redacted, self._own, self._echoes):
            yield from values.unfinished(text)
        # A mark says nothing of how its value starts.
        yield from (max(len(text) - variables.length_of(mark) + 1, 0) for mark in self._foreign_marks)

    def _echo_spans(self, text: str) -> Iterator[Span]:
        for start, end in self._echoes.spans(text):
            in_word = _JOINED.match(text, end) or (start and _JOINED.match(text, start - 1))
            if not (in_word or shapes.is_in_path_or_host(text, start, end)):
                yield start, end
        # A developer's summary may cut a URL short before the @ by which its password is known.
        for found in _CUT_URL.finditer(text) if "://" in text else ():
            at = bisect_left(self._sorted_echoes, found[1])
            if any(echo.startswith(found[1]) for echo in self._sorted_echoes[at : at + 1]):
                yield found.span(1)

    @cached_property
    def _sorted_echoes(self) -> list[str]:
        return sorted(self.echoes)

    @cached_property
    def _redacted(self) -> KnownValues:
        return _known(self.redacted)

    @cached_property
    def _echoes(self) -> KnownValues:
        return _known(self.echoes)

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self.redacted), default=0)

    @cached_property
    def _own(self) -> KnownValues:
        return variables.own()

    @cached_property
    def _foreign_marks(self) -> frozenset[str]:
        return self.marks - variables.own_marks()


def with_masks(text: str, spans: Iterable[Span]) -> str:
    pieces, at = [], 0
    for start, end in spans:
        pieces.append(text[at:start])
        at = end
    return MASK.join([*pieces, text[at:]]) if pieces else text


def credential_spans(text: str, lead: str = "", *, is_output: bool = False) -> list[Span]:
    """Those that can be told from the text alone."""
    if not lead and _SHORT_WORD.fullmatch(text):
        return []
    if names.is_password(text, lead):
        return [(0, len(text))]
    found = names.spans(lead + text, is_output=is_output)
    named = ((start - len(lead), end - len(lead)) for start, end in found)
    return [*formats.spans(text, is_output=is_output), *(span for span in named if span[0] >= 0)]


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
