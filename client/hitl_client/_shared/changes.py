"""What an edit changed, in few words however long the values are."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice, zip_longest
from os.path import commonprefix
from typing import Any, NamedTuple

ABSENT: Any = object()
# A longer value is not quoted whole: only its parts that differ are.
_WHOLE_CHARACTERS = 80
# What is quoted on either side of a difference: about twenty characters of its line, up to the end of a word.
_CONTEXT = re.compile(r".{0,20}\S{0,15}")
_CONTEXT_CHARACTERS = 35
# An unchanged stretch of this length separates two differences.
_ANCHOR_CHARACTERS = 2 * _CONTEXT_CHARACTERS


class Change(NamedTuple):
    place: str  # such as `amount`, `items[3].price` or `content at line 12`
    before: Any
    after: Any
    # Whether the sides are excerpts of a text. They then have an ellipsis where it goes on.
    is_excerpt: bool = False


def changes_in(name: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[Change]:
    return _within(name, before.get(name, ABSENT), after.get(name, ABSENT))


def in_words(
    before: Mapping[str, Any],
    after: Mapping[str, Any],
    *,
    most: int = 100,
    room: int | None = None,
    bare: bool = False,
) -> str:
    """One line that names every changed argument, with up to `most` changes of each.

    Each side is cut after `room` characters. With `bare`, a short text of one line has no quotes.
    """
    phrases = []
    for name in {**before, **after}:
        found = changes_in(name, before, after)
        for change in islice(found, most):
            old, new = (
                _spelled(side, room, bare and not change.is_excerpt) for side in (change.before, change.after)
            )
            phrases.append(f"{change.place} from {old} to {new}")
        if more := sum(1 for _ in found):
            phrases.append(f"{name} in {more:,} more place{'s' * (more > 1)}")
    return "; ".join(phrases)


def _within(place: str, old: Any, new: Any) -> Iterator[Change]:
    if isinstance(old, dict) and isinstance(new, dict):
        parts = (
            change
            for key in old | new
            for change in _within(_member(place, key), old.get(key, ABSENT), new.get(key, ABSENT))
        )
    elif isinstance(old, list) and isinstance(new, list):
        parts = (
            change for index, pair in _paired(old, new) for change in _within(f"{place}[{index}]", *pair)
        )
    elif isinstance(old, str) and isinstance(new, str):
        parts = (change for change in _excerpts(place, old, new))
    else:
        # Python holds that True == 1.
        if old != new or isinstance(old, bool) != isinstance(new, bool):
            yield Change(place, old, new)
        return
    if max(len(_json(old)), len(_json(new))) > _WHOLE_CHARACTERS:
        yield from parts
    elif next(parts, None):
        yield Change(place, old, new)


def _member(place: str, key: str) -> str:
    is_plain = key.isidentifier() and len(key) <= _WHOLE_CHARACTERS
    return f"{place}.{key}" if is_plain else f"{place}[{_spelled(key, _WHOLE_CHARACTERS, False)}]"


def _paired(old: list[Any], new: list[Any]) -> Iterator[tuple[int, tuple[Any, Any]]]:
    """Leaves out the ends that are alike, so that one added item does not shift all that follow it."""
    start, end = _alike_ends(list(map(_json, old)), list(map(_json, new)))
    middles = (items[start : len(items) - end] for items in (old, new))
    return enumerate(zip_longest(*middles, fillvalue=ABSENT), start)


def _excerpts(place: str, old: str, new: str) -> Iterator[Change]:
    line, counted, has_lines = 1, 0, "\n" in old
    for was, now in _differences(old, new, 0, 0):
        # A part that starts with a line's end is about the next line.
        start = was.start + old[was].startswith("\n")
        line, counted = line + old.count("\n", counted, start), start
        yield Change(
            f"{place} at line {line}" if has_lines else place, _quote(old, was), _quote(new, now), True
        )


def _differences(old: str, new: str, old_at: int, new_at: int) -> Iterator[tuple[slice, slice]]:
    """Splits both texts at a stretch that they share. difflib can take minutes on a long text."""
    if old == new:
        return
    start, end = _alike_ends(old, new)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    old_at, new_at = old_at + start, new_at + start
    for eighths in (4, 2, 6, 3, 5, 1, 7) if len(old) > _ANCHOR_CHARACTERS else ():
        at = (len(old) - _ANCHOR_CHARACTERS) * eighths // 8
        anchor = old[at : at + _ANCHOR_CHARACTERS]
        if found := {new.find(anchor, at), new.rfind(anchor, 0, at + len(anchor))} - {-1}:
            _, twin = min((abs(each - at), each) for each in found)
            yield from _differences(old[:at], new[:twin], old_at, new_at)
            yield from _differences(old[at:], new[twin:], old_at + at, new_at + twin)
            return
    yield slice(old_at, old_at + len(old)), slice(new_at, new_at + len(new))


def _alike_ends(old: Any, new: Any) -> tuple[int, int]:
    """How many items or characters are the same at the start, and how many more at the end."""
    start = len(commonprefix([old, new]))  # noqa: RUF071
    return start, len(commonprefix([old[start:][::-1], new[start:][::-1]]))  # noqa: RUF071


def _quote(text: str, part: slice) -> str:
    start = part.start - _context(text[max(0, part.start - _CONTEXT_CHARACTERS) : part.start][::-1])
    stop = part.stop + _context(text[part.stop : part.stop + _CONTEXT_CHARACTERS])
    return "…" * (start > 0) + text[start:stop] + "…" * (stop < len(text))


def _context(beside: str) -> int:
    found = _CONTEXT.match(beside)
    return found.end() if found else 0


def _spelled(value: Any, room: int | None, bare: bool) -> str:
    if value is ABSENT:
        return "nothing"
    text = value if bare and isinstance(value, str) and value and value.isprintable() else _json(value)
    return (
        text
        if room is None or len(text) <= room
        else f"{text[:room]}… ({len(text) - room:,} more characters)"
    )


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
