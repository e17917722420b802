"""The masked copy that pages, replies, events and notifications read."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

MASK = "[redacted]"
# Scrubbing a shorter value from all text would garble that text and give the value away.
_SHORTEST_SECRET = 3
# A shorter number may equal an amount by chance, and an operator must see the amount.
_SHORTEST_NUMBER = 6
_ANNOTATIONS = ("default", "enum", "examples", "title", "description")


def secrets_in(arguments: dict[str, Any], redact: Collection[str]) -> set[str]:
    """The redacted values, also as JSON and as Python's error messages spell them."""
    values = [
        text for name in redact for text in _leaves(arguments.get(name)) if len(text) >= _SHORTEST_SECRET
    ]
    return {form for text in values for form in (text, json.dumps(text)[1:-1], repr(text)[1:-1])}


def scrub(value: Any, secrets: Collection[str]) -> Any:
    if not secrets:
        return value
    # The mask matches itself, so that scrubbing twice changes nothing.
    pattern = re.compile("|".join(map(re.escape, sorted([MASK, *secrets], key=len, reverse=True))))
    return _scrub(value, pattern)


def mask(arguments: dict[str, Any], redact: Collection[str], secrets: Collection[str]) -> dict[str, Any]:
    return scrub({name: MASK if name in redact else value for name, value in arguments.items()}, secrets)


def mask_schema(schema: dict[str, Any], secrets: Collection[str]) -> dict[str, Any]:
    """A default or a choice can be a redacted value. The schema's own keywords stay as they are."""

    def scrubbed(part: Any) -> Any:
        if not isinstance(part, dict):
            return part
        return {
            name: scrub(value, secrets) if name in _ANNOTATIONS else value for name, value in part.items()
        }

    properties = {name: scrubbed(part) for name, part in schema.get("properties", {}).items()}
    return scrubbed({**schema, "properties": properties} if properties else schema)


def _scrub(value: Any, pattern: re.Pattern[str]) -> Any:
    if isinstance(value, str):
        return pattern.sub(MASK, value)
    if type(value) in (int, float) and len(str(value)) >= _SHORTEST_NUMBER and pattern.fullmatch(str(value)):
        return MASK
    if isinstance(value, list):
        return [_scrub(item, pattern) for item in value]
    if isinstance(value, dict):
        # Keys that are plain names give our own records their shape.
        return {
            name if name.isidentifier() else pattern.sub(MASK, name): _scrub(item, pattern)
            for name, item in value.items()
        }
    return value


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif not isinstance(value, bool | None):
        yield str(value)
