"""Matching the lines of two texts, in time that grows in step with their length. difflib's does not."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import Match, SequenceMatcher

# Each level looks at every line once more.
_LEVELS = 4


class LineMatcher(SequenceMatcher[str]):
    """A patience diff: lines that come once on each side are matched first, then what lies between them."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for a, b in self._pairs(range(len(self._old)), range(len(self._new)), _LEVELS):
            if blocks and (last := blocks[-1]).a + last.size == a and last.b + last.size == b:
                blocks[-1] = Match(last.a, last.b, last.size + 1)
            else:
                blocks.append(Match(a, b, 1))
        return [*blocks, Match(len(self._old), len(self._new), 0)]

    def _pairs(self, old: range, new: range, levels: int) -> Iterator[tuple[int, int]]:
        head = self._alike(old, new)
        yield from zip(old[:head], new[:head], strict=True)
        old, new = old[head:], new[head:]
        tail = self._alike(old[::-1], new[::-1])
        ending = zip(old[len(old) - tail :], new[len(new) - tail :], strict=True)
        old, new = old[: len(old) - tail], new[: len(new) - tail]
        if old and new and levels and (anchors := self._anchors(old, new)):
            for a, b in anchors:
                yield from self._pairs(range(old.start, a), range(new.start, b), levels - 1)
                yield a, b
                old, new = range(a + 1, old.stop), range(b + 1, new.stop)
            yield from self._pairs(old, new, levels - 1)
        elif len(old) == len(new):
            yield from ((a, b) for a, b in zip(old, new, strict=True) if self._old[a] == self._new[b])
        yield from ending

    def _alike(self, old: range, new: range) -> int:
        """How many lines they start with in common."""
        differing = (
            n for n, (a, b) in enumerate(zip(old, new, strict=False)) if self._old[a] != self._new[b]
        )
        return next(differing, min(len(old), len(new)))

    def _anchors(self, old: range, new: range) -> list[tuple[int, int]]:
        """The longest run of single lines that is in the same order on both sides."""
        in_old, in_new = _singles(self._old, old), _singles(self._new, new)
        ends: list[int] = []
        pairs: dict[int, tuple[int, int]] = {}  # by the new place: the old one, and the new place before it
        for line, a in in_old.items():
            if (b := in_new.get(line)) is not None:
                length = bisect_left(ends, b)
                pairs[b] = a, ends[length - 1] if length else -1
                ends[length : length + 1] = [b]
        run, b = [], ends[-1] if ends else -1
        while b >= 0:
            run.append((pairs[b][0], b))
            b = pairs[b][1]
        return run[::-1]


def _singles(lines: list[str], part: range) -> dict[str, int]:
    counts = Counter(lines[part.start : part.stop])
    return {lines[place]: place for place in part if counts[lines[place]] == 1}
