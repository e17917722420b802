"""JSON values, their types and lengths of time, as text."""

import json
from datetime import timedelta
from decimal import Decimal
from typing import Any

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def json_type(item: Any) -> str:
    return _TYPES.get(type(item), "null")


def as_text(item: Any, indent: int | None = None) -> str:
    """A string as it is, and any other value as JSON."""
    return item if isinstance(item, str) else json.dumps(item, ensure_ascii=False, indent=indent)


def duration(length: timedelta | float | None) -> str:
    """Format a timedelta or a number of seconds, such as `340ms`, `4.2s` or `3h 5m`."""
    if length is None:
        return ""
    seconds = length.total_seconds() if isinstance(length, timedelta) else length
    if seconds < 60:
        return f"{seconds * 1000:.0f}ms" if seconds < 1 else f"{round(seconds, 1):g}s"
    minutes = int(seconds // 60)
    parts = [(minutes // 1440, "d"), (minutes // 60 % 24, "h"), (minutes % 60, "m"), (int(seconds % 60), "s")]
    first = next(index for index, (amount, _) in enumerate(parts) if amount)
    return " ".join(f"{amount}{unit}" for amount, unit in parts[first : first + 2] if amount)


def dollars(amount: Decimal) -> str:
    """Small amounts keep two digits that count, as one model turn costs a fraction of a cent."""
    return f"${amount:,.{max(2, 1 - amount.adjusted()) if amount else 2}f}"


def share_text(share: float) -> str:
    """Exactly: `5%`, or `1 in 3` where a percentage would be long."""
    percent = f"{(Decimal(repr(share)) * 100).normalize():f}%"
    one_in = round(1 / share) if share > 1e-9 else 1
    return f"1 in {one_in}" if len(percent) > 6 and 1 / one_in == share else percent
