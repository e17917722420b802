"""Checks for text and JSON that come from people, programs and models."""

import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from datetime import timedelta
from decimal import Decimal
from typing import Any

from hitl_console.base import limits
from hitl_console.base.errors import invalid_field

# PostgreSQL stores no NUL, and UTF-8 has no lone surrogates.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_SECONDS_IN = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION_PART = r"(\d+(?:\.\d+)?)\s*(weeks?|w|days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s)\s*"


def storable(text: str) -> str:
    """Text that we cannot refuse, such as a tool's output, with unstorable characters spelled out."""
    return _UNSTORABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def dump_json(value: Any) -> str:
    return storable(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def leaves(value: Any) -> Iterator[str]:
    """The texts and numbers in a JSON value."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif not isinstance(value, bool | None):
        yield str(value)


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a JSON value, with `change` applied to all that is no dict or list."""
    if isinstance(value, dict):
        return {name: map_leaves(item, change) for name, item in value.items()}
    return [map_leaves(item, change) for item in value] if isinstance(value, list) else change(value)


def keys_in(value: Any) -> Iterator[str]:
    """The keys in a JSON value, at any depth."""
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from keys_in(item)


def clean_text(text: str, field: str, *, required: bool = False, limit: int = limits.TEXT_CHARACTERS) -> str:
    """Text as a person meant it, without surrounding spaces and with plain line ends."""
    text = "\n".join(line.rstrip("\r") for line in text.split("\n")).strip()
    if len(text) > limit:
        message = f"The {field} has {len(text):,} characters; the limit is {limit:,}."
        raise invalid_field(field, message, f"{field}_too_long")
    if required and not text:
        raise invalid_field(field, f"The {field} is empty.")
    _check_characters(text, field)
    return text


def clean_name(text: str, field: str, *, required: bool = False) -> str:
    return clean_text(text, field, required=required, limit=limits.NAME_CHARACTERS)


def normalized(name: str) -> str:
    """The form in which names of users and teams are stored and compared."""
    return unicodedata.normalize("NFKC", name).strip().lower()


def check_duration(duration: timedelta | None, field: str) -> None:
    if duration is not None and not timedelta() < duration <= timedelta(days=limits.DURATION_DAYS):
        raise invalid_field(field, f"{field} must be above zero and at most {limits.DURATION_DAYS} days.")


def check_json(value: Any, field: str) -> None:
    """Refuse a value that could not be stored, shown and compared exactly as it is."""
    _check_node(value, field, depth=1)
    size = len(dump_json(value).encode())
    if size > limits.ARGUMENT_BYTES:
        raise invalid_field(
            field, f"{size:,} bytes of {field} are over the limit of 1 MiB.", f"{field}_too_large"
        )


def _check_node(value: Any, field: str, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth > limits.ARGUMENT_DEPTH:
            message = f"Nesting in the {field} is deeper than the limit of {limits.ARGUMENT_DEPTH}."
            raise invalid_field(field, message, f"{field}_too_deep")
        for child in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_node(child, field, depth + 1)
    elif isinstance(value, str):
        _check_characters(value, field)
    elif isinstance(value, float) and not math.isfinite(value):
        raise invalid_field(field, f"{value} in the {field} is not a number that JSON allows.")
    elif not isinstance(value, int | float | None):
        raise invalid_field(field, f"A {type(value).__name__} in the {field} is not a JSON value.")


def _check_characters(text: str, field: str) -> None:
    if found := _UNSTORABLE.search(text):
        raise invalid_field(
            field, f"U+{ord(found[0]):04X} in the {field} is not a text character. Remove it."
        )


def changed_names(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return [
        name
        for name in {**before, **after}
        if name not in before or name not in after or not same_json(before[name], after[name])
    ]


def same_json(one: Any, other: Any) -> bool:
    # Python takes True for 1, which must differ here. A browser takes 1.0 for 1, which must not.
    return one == other and digest(whole_numbers(one)) == digest(whole_numbers(other))


def whole_numbers(value: Any) -> Any:
    return map_leaves(value, lambda one: int(one) if isinstance(one, float) and one.is_integer() else one)


def duration_text(span: timedelta) -> str:
    """Exactly, as an admin types it: `2d 12h`."""
    rest, parts = Decimal(span // timedelta(microseconds=1)).scaleb(-6), []
    for unit, size in _SECONDS_IN.items():
        amount, rest = divmod(rest, size) if size > 1 else (rest, rest)
        parts += [f"{amount.normalize():f}{unit}"] if amount else []
    return " ".join(parts)


def duration_in(text: str) -> timedelta:
    """Such as `90m`, `1.5 hours` or `2d 12h`. Raises ValueError, also for a number without a unit."""
    if not re.fullmatch(f"(?:{_DURATION_PART})+", normalized(text)):
        raise ValueError("Give a number and its unit, like 30m, 1.5h, 2d or 1w.")
    if re.search(r"[0-9]\s*M(?![A-Za-z])", text):
        raise ValueError("M could be minutes or months. Write m for minutes, or 30d for a month.")
    sizes = {**_SECONDS_IN, "w": 7 * _SECONDS_IN["d"]}
    parts = re.findall(_DURATION_PART, normalized(text))
    microseconds = round(sum(Decimal(amount) * sizes[unit[0]] for amount, unit in parts) * 10**6)
    if not 0 < microseconds <= limits.DURATION_DAYS * sizes["d"] * 10**6:
        raise ValueError(f"Give a time above zero, and up to {limits.DURATION_DAYS}d.")
    return timedelta(microseconds=microseconds)
