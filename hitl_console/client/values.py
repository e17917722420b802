"""Arguments and results, on their way to the console and back."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

from hitl_console.client.errors import Withdrawn
from hitl_console.client.shapes import Json, Ticket

_MASK = "[redacted]"
_RESULT_CHARACTERS = 100_000


def as_json(values: Mapping[str, Any]) -> Json:
    converted = {}
    for name, value in values.items():
        try:
            if isinstance(value, Iterator):
                raise TypeError("showing an iterator would use it up")
            converted[name] = to_jsonable_python(value)
        except (TypeError, ValueError) as error:
            advice = "Pass plain data, or name it in the decorator's `ignore`."
            raise TypeError(f"{name!r} cannot be shown as JSON: {error}. {advice}") from None
    return converted


def encoded(body: Json) -> bytes:
    # The error handler spells a lone surrogate as JSON does, for the console to name.
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def restored(ticket: Ticket, request: Json) -> Json:
    """The approved arguments. Replies are masked, so whatever nobody edited comes from what was sent."""
    sent, before = json.loads(ticket._sent), request["original_arguments"]
    if before is None:
        return sent
    arguments = {}
    for name, value in request["arguments"].items():
        if name in before and same(value, before[name]):
            arguments[name] = sent[name]
        elif ticket._redacts and _MASK in json.dumps(value):
            message = (
                f"The edit of {name} holds a redacted value that cannot be put back. The call was not run."
            )
            raise Withdrawn(message, "unusable_arguments", ticket.id)
        else:
            arguments[name] = value
    return arguments


def described(result: Any, ticket: Ticket) -> str:
    text = f"<{type(result).__name__}>"
    # The action has run, so a result that cannot be put in words must not raise.
    with suppress(Exception):
        text = _as_text(result)
    if len(text) <= _RESULT_CHARACTERS:
        return text
    # A cut could split a redacted value, and the console would not recognise the half.
    kept = "" if ticket._redacts else text[:_RESULT_CHARACTERS]
    return f"{kept}\n[{len(text) - len(kept):,} characters were not kept]".lstrip()


def same(one: Any, other: Any) -> bool:
    # Python holds that True == 1.
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def _as_text(result: Any) -> str:
    if isinstance(result, BaseException):
        return f"{type(result).__name__}: {result}"
    if isinstance(result, dict | list):
        with suppress(TypeError):
            return json.dumps(result, default=str)
    return "" if result is None else str(result)
