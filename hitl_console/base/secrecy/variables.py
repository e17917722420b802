"""This process's own secrets, and marks by which another process can recognise them without having them."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote, unquote

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from hitl_console.base.secrecy import formats, names
from hitl_console.base.secrecy.known import KnownValues
from hitl_console.base.secrecy.shapes import Span

# A shorter value, such as "true" or "3600", is more likely a setting, and masking it would garble the text.
_SHORTEST_VALUE = 8
_URL_PASSWORD = re.compile(r"://[^\s:/]*:(\S+)@")
_URL_USER = re.compile(r"https?://([^\s:/@]+)[^\s/@]*@")
_MARKED_END = 2


def spellings(text: str) -> set[str]:
    """The text, also as JSON and as Python's error messages spell it."""
    return {text, json.dumps(text)[1:-1], repr(text)[1:-1]}


def own() -> KnownValues:
    return _read()[0]


def own_marks() -> frozenset[str]:
    return _read()[1]


def marked_spans(text: str, marks: Collection[str]) -> Iterator[Span]:
    for mark in marks:
        length, digest, ending = mark.split(":", 2)
        at = text.find(ending, int(length) - _MARKED_END)
        while at >= 0:
            end = at + _MARKED_END
            if _digest(text[end - int(length) : end]) == digest:
                yield end - int(length), end
            at = text.find(ending, at + 1)


def length_of(mark: str) -> int:
    return int(mark.partition(":")[0])


def _mark(value: str) -> str:
    """The last characters say where to look, and the digest says whether the value is there."""
    return f"{len(value)}:{_digest(value)}:{value[-_MARKED_END:]}"


def _digest(value: str) -> str:
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()[:16]


def _read() -> tuple[KnownValues, frozenset[str]]:
    """Code may set a variable at any time. Unlike os.environ, the dict behind it is quick to compare."""
    return _collect(tuple(os.environ._data.copy().items()), _own_keys())  # type: ignore[attr-defined]


@lru_cache(maxsize=1)
def _collect(
    environment: tuple[tuple[bytes, bytes], ...], keys: tuple[str, ...]
) -> tuple[KnownValues, frozenset[str]]:
    found = [each for name, value in environment for each in _secrets_in(*map(os.fsdecode, (name, value)))]
    values = _forms_of(found)
    return KnownValues(values | _forms_of(keys)), frozenset(map(_mark, values))


def _own_keys() -> tuple[str, ...]:
    """They may come from files. A start-up error can be logged before there are any settings."""
    if settings.configured:
        with suppress(AttributeError, ImproperlyConfigured):
            redis_passwords = _URL_PASSWORD.findall(settings.HITL_REDIS_URL)
            return (
                *settings.HITL_AUDIT_KEYS,
                *settings.HITL_DATA_KEYS,
                *redis_passwords,
                settings.SECRET_KEY,
            )
    return ()


def _secrets_in(name: str, value: str) -> Iterator[str]:
    value = value.strip()
    for password in _URL_PASSWORD.findall(value):
        yield from (password, unquote(password))
    if "DSN" in name.upper():
        yield from _URL_USER.findall(value)
    if "://" in value or "=" in value:
        yield from (value[start:end] for start, end in (*names.spans(value), *formats.spans(value)))
    is_file = value.startswith(("/", "~", ".")) and os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111
    if names.holds(name.upper()) is names.Holds.SECRET and not is_file:
        yield value
        if not value.startswith(("{", "[")):
            yield from (part.strip() for part in value.split(","))


def _forms_of(values: Collection[str]) -> set[str]:
    return {
        form
        for value in map(str, values)
        if len(value) >= _SHORTEST_VALUE and value.lower() not in names.PLACEHOLDERS
        for form in (*spellings(value), quote(value, safe="", errors="replace"))
    }
