"""On PostgreSQL, rules out the pending requests that lack a searched word, by their text in the copy.

That text is the searched columns, joined and in upper case. The search's own condition still decides which of
the other requests match.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

from hitl_console.base import db
from hitl_console.core.inbox.fragments import Fragment, all_of, compose, fetch

# PostgreSQL's strpos skips ahead by up to a word's length, so for a short word LIKE is quicker.
_SHORT = 3
_CONTAINS = "strpos(text, upper({})) > 0"


def may_have(words: Sequence[str]) -> Fragment:
    # Numbers go first, as they rule out the most for the least work.
    tests = [_has_number(digits) for digits in _numbers_in(words)]
    return all_of([*tests, *(test for word in words for test in _has_word(word))])


def look_up(words: Sequence[str]) -> Callable[[int], Fragment] | None:
    """Makes a query for up to so many ids that may have the words. None if no index helps."""
    pieces = [word for word in words if word.isascii()]
    parts = [part for word in words if not word.isascii() for part in _simple_parts(word)]
    if parts:
        [flags] = fetch(compose("SELECT " + ", ".join(["{}"] * len(parts)), *map(_case_unknown, parts)))
        pieces += [part for part, is_unknown in zip(parts, flags, strict=True) if not is_unknown]
    # A number has a term of its own, and nearly every text has any one ASCII character.
    pieces = [piece for piece in pieces if not re.fullmatch(r"[0-9]+|[\x00-\x7f]", piece)]
    numbers = _numbers_in(words)
    if not (pieces or numbers):
        return None
    return partial(compose, "SELECT pending_with({}::text[], {}::text[], {})", pieces, numbers)


def _numbers_in(words: Sequence[str]) -> list[str]:
    return re.findall("[0-9]+", " ".join(words))


def _simple_parts(word: str) -> list[str]:
    """A letter such as ß is two letters in its other case. The parts around it are looked for."""
    runs = groupby(word, lambda letter: len(letter.lower() + letter.upper()) == 2)
    return ["".join(letters) for is_simple, letters in runs if is_simple]


def _has_word(word: str) -> Iterator[Fragment]:
    if not word.isascii():
        yield from (_has_in_any_case(part) for part in _simple_parts(word))
    elif len(word) <= _SHORT:
        yield compose(r"text LIKE upper({}) ESCAPE '\'", f"%{db.connection().ops.prep_for_like_query(word)}%")
    else:
        yield compose(_CONTAINS, word)


def _has_number(digits: str) -> Fragment:
    """Digits are found only whole, so 50 need not bring up every request that has 500."""
    return compose("digits LIKE {}", f"% {digits} %")


def _has_in_any_case(letters: str) -> Fragment:
    return compose(_CONTAINS + " OR {}", letters, _case_unknown(letters))


def _case_unknown(letters: str) -> Fragment:
    """Which cases PostgreSQL knows depends on its locale. If it does not know these, nothing is ruled out."""
    lower, upper = ("".join(map(change, letters)) for change in (str.lower, str.upper))
    return compose("upper({}) <> upper({}) OR upper({}) <> upper({})", letters, lower, letters, upper)
