"""The masked copy that pages, replies, events and notifications read."""

import json
import re
from collections.abc import Collection
from typing import Any

from hitl_console.base.values import leaves

MASK = "[redacted]"
# Scrubbing a shorter value from all text would garble that text and give the value away.
_SHORTEST_SECRET = 3
# A shorter number may equal an amount by chance, and an operator must see the amount.
_SHORTEST_NUMBER = 6
_KEYWORDS_WITH_VALUES = ("default", "examples", "const", "enum", "title", "description", "$comment")
_KEYWORDS_WITH_NAMES = ("properties", "$defs", "definitions")


def secrets_in(arguments: dict[str, Any], redact: Collection[str]) -> set[str]:
    """The redacted values, also as JSON and as Python's error messages spell them."""
    values = [
        text for name in redact for text in leaves(arguments.get(name)) if len(text) >= _SHORTEST_SECRET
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


def mask_schema(part: Any, secrets: Collection[str], *, holds_names: bool = False) -> Any:
    """A schema made from a signature can carry a redacted value. Its own words, such as "string", stay."""
    if isinstance(part, list):
        return [mask_schema(item, secrets) for item in part]
    if not isinstance(part, dict):
        return part
    return {
        name: scrub(value, secrets)
        if name in _KEYWORDS_WITH_VALUES and not holds_names
        else mask_schema(value, secrets, holds_names=name in _KEYWORDS_WITH_NAMES and not holds_names)
        for name, value in part.items()
    }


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
