"""Arguments and results, on their way to the console and back."""

import dataclasses
import json
import math
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

from .._schemas import can_be_sent
from ..api import shortened
from ..shapes import Json, Ticket
from .parts import everything_in, field_names, is_record, parts, places


def as_json(values: Mapping[str, Any]) -> Json:
    converted = {}
    for name, value in values.items():
        try:
            for part in everything_in(value):
                if isinstance(part, Iterator):
                    raise TypeError("showing an iterator would use it up")
                if isinstance(part, dict) and len(parts(part)) < len(part):
                    raise TypeError("two keys of a dict would look the same")
            converted[name] = json_form(value)
        except (TypeError, ValueError) as error:
            advice = "Pass plain data, or name it in the decorator's `ignore`."
            raise TypeError(f"{name!r} cannot be shown as JSON: {error}. {advice}") from None
    return converted


def default_as_json(value: Any) -> Any:
    """The caller did not choose a default, so one that JSON lacks is described, and not refused."""
    with suppress(TypeError, ValueError, RecursionError):
        # Infinity and NaN come back as those words.
        shown = json.loads(json.dumps(as_json({"default": value})["default"]), parse_constant=str)
        if can_be_sent(shown):
            return shown
    text = repr(value) if isinstance(value, str | bytes) else f"{type(value).__name__} object"
    return f"<Python: {text[:200]}{'…' if len(text) > 200 else ''}>"


def json_form(value: Any) -> Any:
    return _completed(value, to_jsonable_python(value, fallback=_as_list))


def _as_list(value: Any) -> list[Any]:
    """Before 2.14, pydantic does not know a deque."""
    if isinstance(value, deque):
        return list(value)
    raise TypeError(f"Unable to serialize unknown type: {type(value)}")


def described(result: Any, ticket: Ticket) -> str:
    text = f"<{type(result).__name__}>"
    # The action has run, so a result that cannot be put in words must not raise.
    with suppress(Exception):
        text = _as_text(result)
    return shortened(text, may_hold_secrets=ticket._redacts)


def _completed(value: Any, shown: Any) -> Any:
    """Put back what pydantic leaves out unasked."""
    if shown is None and isinstance(value, float) and not math.isfinite(value):
        return value  # for the console to refuse, rather than to show as null
    held = parts(value)
    if _serialized_as_its_base(value, shown):
        shown = to_jsonable_python(value, fallback=_as_list)
    elif isinstance(shown, dict) and _shown_as_its_base(value, shown):
        shown |= {key: json_form(part) for key, part in held.items() if key not in shown}
    for place in places(shown):
        if place in held:
            shown[place] = _completed(held[place], shown[place])
            if is_record(value) and _is_default(value, place) and not can_be_sent(shown[place]):
                shown[place] = default_as_json(held[place])
    return shown


def _is_default(record: Any, key: str) -> bool:
    name = field_names(record).get(key)
    if hasattr(record, "model_fields_set"):
        return name is not None and name not in record.model_fields_set
    return any(
        each.name == name and each.default is getattr(record, name) for each in dataclasses.fields(record)
    )


def _serialized_as_its_base(value: Any, shown: Any) -> bool:
    """Pydantic writes a field by its declared class, and so leaves out what a subclass adds."""
    if not hasattr(type(value), "__pydantic_serializer__"):
        return False
    for base in type(value).__mro__[1:]:
        with suppress(Exception):
            serializer = vars(base)["__pydantic_serializer__"]
            if serializer.to_python(value, mode="json", by_alias=True, warnings=False) == shown:
                return True
    return False


def _shown_as_its_base(value: Any, shown: Json) -> bool:
    bases = filter(dataclasses.is_dataclass, type(value).__mro__[1:])
    return any(shown.keys() == {field.name for field in dataclasses.fields(base)} for base in bases)


def _as_text(result: Any) -> str:
    if isinstance(result, BaseException):
        return f"{type(result).__name__}: {result}"
    if isinstance(result, dict | list):
        with suppress(TypeError):
            return json.dumps(result, default=str)
    return "" if result is None else str(result)
