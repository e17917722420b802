"""Finding known values in a text, in time that does not grow with their number."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property

from ahocorasick_rs import AhoCorasick, Implementation, MatchKind

from hitl_console.base.secrecy.shapes import Span

# A shorter number may equal an amount by chance, and an operator must see the amount.
SHORTEST_NUMBER = 6
# Spaces and dashes of every width. Capitals count as digits, for account numbers such as an IBAN.
_GAP = r"[ \u00a0\u2007\u2009\u202f\u2010-\u2015-]"
_GROUPED = re.compile(rf"(?<![0-9A-Z])[0-9A-Z]++(?:{_GAP}{{1,3}}+[0-9A-Z]++)++")
_NUMBER = re.compile(rf"\+?[0-9A-Z]++(?:{_GAP}{{1,3}}+[0-9A-Z]++)*+")
_NUMBER_BACKWARDS = re.compile(rf"(?:{_GAP}{{,3}}+[0-9A-Z]++)++")
_NOT_DIGIT = re.compile("[^0-9A-Z]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class KnownValues:
    """A number is found however it is grouped."""

    def __init__(self, values: Collection[str]) -> None:
        self._values = values
        self._digits = numbers = set(filter(None, map(_number_in, values)))
        self._shortest = min(map(len, {*values, *numbers}), default=math.inf)
        self._texts, self._numbers = _automata({*values, *numbers}), _automata(numbers)

    def found_in(self, text: str) -> set[str]:
        """Those that `spans` finds, which leaves out one that is only inside or across others."""
        found = {text[start:end] for start, end in self.spans(text)}
        numbers = set(filter(None, map(_number_in, found)))
        return (
            {each for each in self._values if each in found or _number_in(each) in numbers}
            if found
            else found
        )

    def spans(self, text: str) -> Iterator[Span]:
        if len(text) < self._shortest:
            return
        yield from _search(self._texts, text)
        for number in _GROUPED.finditer(text) if self._numbers else ():
            if found := list(_search(self._numbers, _NOT_DIGIT.sub("", number[0]))):
                places = [at for at in range(*number.span()) if text[at].isalnum()]
                yield from ((places[start], places[end - 1] + 1) for start, end in found)

    def unfinished(self, text: str) -> Iterator[int]:
        """Where a value may have begun that the text has yet to finish."""
        if (length := self._begun_at_end(_encodable(text))) > 0:
            yield len(text) - length
        if self._numbers and (number := _NUMBER_BACKWARDS.match(text[::-1])):
            digits = _NOT_DIGIT.sub("", number[0])[::-1]
            if self._begun_at_end(digits) or any(_search(self._numbers, digits)):
                yield len(text) - number.end()

    def _begun_at_end(self, text: str) -> int:
        """The length of the longest ending that some value starts with."""
        values, firsts, longest = self._starts
        for start in range(max(len(text) - longest, 0), len(text)):
            if text[start] in firsts:
                at = bisect_left(values, ending := text[start:])
                if at < len(values) and values[at].startswith(ending):
                    return len(ending)
        return 0

    @cached_property
    def _starts(self) -> tuple[list[str], set[str], int]:
        values = sorted(map(_encodable, {*self._values, *self._digits}))
        return values, {value[:1] for value in values}, max(map(len, values), default=0)


def _number_in(text: str) -> str:
    is_number = _NUMBER.fullmatch(text) and sum(map(str.isdigit, text)) >= SHORTEST_NUMBER
    return _NOT_DIGIT.sub("", text) if is_number else ""


def _automata(values: Collection[str]) -> list[AhoCorasick]:
    """One for each range of lengths. Otherwise, after each short match it could read on for a long one."""
    by_length = defaultdict(list)
    for value in filter(None, values):
        by_length[len(value).bit_length() // 2].append(_encodable(value))
    return [
        AhoCorasick(
            group,
            MatchKind.LeftmostLongest,
            store_patterns=False,
            implementation=Implementation.ContiguousNFA,
        )
        for group in by_length.values()
    ]


def _search(automata: list[AhoCorasick], text: str) -> Iterator[Span]:
    for automaton in automata:
        for _, start, end in automaton.find_matches_as_indexes(_encodable(text)):
            yield start, end


def _encodable(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
