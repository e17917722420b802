"""Keeping a run's input out of what is sent before its model has spoken.

Only the model's calls say which values are redacted, and what was sent cannot be recalled.
"""

import re
from datetime import datetime
from functools import partial
from typing import Any
from uuid import UUID

from hitl_console.base.secrecy import MASK
from hitl_console.base.secrecy.known import SHORTEST_NUMBER
from hitl_console.core.models import Request, Run, Step

_WORD = re.compile(r"[^\W_]+")
_NUMBER = re.compile(rf"\d(?:[\s-]{{0,3}}+\d){{{SHORTEST_NUMBER - 1},}}+")
_LABEL = re.compile(r"[^\W\d]+|\S{1,8}")
_SHORTEST_WORD, _SHORTEST_CODE = 4, 3
# An error may quote only part of a long word.
_PIECE_OF_WORD = 8


class Withheld:
    """Masks each word or number that could be a copy from the input."""

    def __init__(self, run_input: str) -> None:
        words = _WORD.findall(run_input.replace(MASK, " ").casefold())
        self._words = {
            word for word in words if len(word) >= (_SHORTEST_WORD if word.isalpha() else _SHORTEST_CODE)
        }
        self._pieces = {piece for word in words for piece in _pieces(word, _PIECE_OF_WORD)}
        self._digits = {piece for number in _NUMBER.findall(run_input) for piece in _digits_of(number)}

    def mask(self, value: Any, *, keep_labels: bool = False) -> Any:
        """A label is a value such as `acme` or `T-4712`, by which a receiver may route an event."""
        if not (self._words or self._digits) or isinstance(value, bool | None):
            return value
        mask = partial(self.mask, keep_labels=keep_labels)
        if isinstance(value, list):
            return list(map(mask, value))
        if isinstance(value, dict):
            # Code reads the names of fields. Any other key is data.
            return {name if name.isidentifier() else mask(name): mask(item) for name, item in value.items()}
        masked = _NUMBER.sub(self._number, str(value))
        if not (keep_labels and _LABEL.fullmatch(masked)):
            masked = MASK.join(_WORD.sub(self._word, part) for part in masked.split(MASK))
        return value if masked == str(value) else masked

    def _number(self, found: re.Match[str]) -> str:
        return found[0] if self._digits.isdisjoint(_digits_of(found[0])) else MASK

    def _word(self, found: re.Match[str]) -> str:
        word = found[0].casefold()
        is_copy = word in self._words or not self._pieces.isdisjoint(_pieces(word, _PIECE_OF_WORD))
        return MASK if is_copy else found[0]


def withheld(run_id: UUID | None, at: datetime) -> Withheld:
    """For what a run did at this time. It masks nothing if the model had spoken by then."""
    if run_id is None or Step.objects.filter(run=run_id, kind="model", finished_at__lte=at).exists():
        return Withheld("")
    return Withheld(Run.objects.filter(pk=run_id).values_list("input", flat=True).first() or "")


def summary_of(request: Request) -> str:
    return withheld(request.run_id, request.created_at).mask(request.summary)


def quotes_input(request: Request, choices: list[str]) -> bool:
    mask = withheld(request.run_id, request.created_at).mask
    asked = [
        request.summary,
        request.preview,
        request.reason,
        request.held_because,
        request.arguments,
        choices,
    ]
    from_caller = [request.on_behalf_of, request.context]
    return mask(asked) != asked or mask(from_caller, keep_labels=True) != from_caller


def _digits_of(number: str) -> set[str]:
    """The same however the number is grouped."""
    return _pieces(re.sub(r"\D", "", number), SHORTEST_NUMBER)


def _pieces(text: str, length: int) -> set[str]:
    return {text[at : at + length] for at in range(len(text) - length + 1)}
