"""One inverted index serves every filter and the search, so any mix of them is one look-up.

An event's terms are hashes of its facets (person, agent, tool, outcome, kind) and of its words. Hashes read
alike on both databases, and leave no erased text behind in index pages that are not yet merged.

The index keeps no positions. So words that punctuation joins, as in `A-1`, also make a term together.
Otherwise a search for `A-1` would find any event that holds `A-2` and, somewhere else, a 1.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import Any

from hitl_console.audit.models import Event
from hitl_console.base.values import leaves, normalized, storable

_WORDS_PER_EVENT = 1000
_PHRASES_PER_EVENT = 3000
_WORDS_PER_PHRASE = 4
_CHARACTERS_PER_VALUE = 20_000
# Scripts that are written without spaces are indexed by character.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_LETTER = rf"[^\W_{_UNSPACED}]"
_WORD = re.compile(rf"{_UUID}|[{_UNSPACED}]|{_LETTER}+|[\u2600-\u27bf\U0001f300-\U0001faff]")
_JOINED = re.compile(rf"(?<!{_LETTER}){_LETTER}++(?:(?:[^\w\s]|_)++{_LETTER}++)+")


@lru_cache(maxsize=1024)
def facet(name: str, value: str) -> str:
    return _hash(f"{name}={storable(normalized(value))}")


def words(text: str) -> list[str]:
    """The terms that an event must have to hold this text."""
    text = _folded(text)
    return [_hash(term) for term in dict.fromkeys([*_WORD.findall(text), *_phrases(text)])]


def facets_of(event: Event) -> list[str]:
    """`Tool.activity` is also found by `Tool`, and `request.denied` by `request`."""
    pairs = [("person", event.actor), ("agent", event.agent), ("outcome", event.outcome)]
    for name, value in (("tool", event.tool), ("kind", event.kind)):
        pairs += [(name, value), (name, value.rpartition(".")[0])]
    return [facet(name, value) for name, value in pairs if value]


def terms_of(event: Event) -> str:
    values = [event.run_id, event.request_id, event.kind, event.actor, event.agent, event.tool, event.data]
    text = searchable_text(values)
    found = islice(dict.fromkeys(_WORD.findall(text)), _WORDS_PER_EVENT)
    return " ".join([*facets_of(event), *map(_hash, found), *phrase_terms(text)])


def searchable_text(values: list[Any]) -> str:
    return " ".join(_folded(text[:_CHARACTERS_PER_VALUE]) for text in leaves(values))


def phrase_terms(text: str) -> list[str]:
    found: dict[str, None] = {}
    for phrase in _phrases(text):
        found[phrase] = None
        if len(found) == _PHRASES_PER_EVENT:
            break
    return list(map(_hash, found))


def _phrases(text: str) -> Iterator[str]:
    """`a.b-c` gives `a b`, `a b c` and `b c`."""
    for joined in _JOINED.findall(text):
        parts = _WORD.findall(joined)
        for start in range(len(parts) - 1):
            for end in range(start + 2, min(start + _WORDS_PER_PHRASE, len(parts)) + 1):
                yield " ".join(parts[start:end])


def _folded(text: str) -> str:
    return normalized(text).casefold()


def _hash(text: str) -> str:
    return blake2b(text.encode(), digest_size=5).hexdigest()
