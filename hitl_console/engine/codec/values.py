"""The tags for Python's own types, dataclasses and pydantic models."""

import base64
import dataclasses
from collections import defaultdict, deque
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from django.core.exceptions import ValidationError
from pydantic import AnyUrl, BaseModel, Secret, SecretBytes, SecretStr
from pydantic_core import TzInfo

from hitl_console.engine.codec import classes
from hitl_console.engine.codec.classes import Unsupported
from hitl_console.engine.tool_values import Values, with_left_out

VERSION = 2
# Each of these is made again by calling its class with one simpler value.
_FROM_TEXT = (
    *(Decimal, Fraction, complex, UUID, PurePath, AnyUrl, ZoneInfo),
    *(IPv4Address, IPv6Address, IPv4Network, IPv6Network),
)
_SECRETS = (Secret, SecretStr, SecretBytes)
_SEQUENCES = (list, tuple, set, frozenset, deque)
_PLAIN = (str, int, float, type(None))
_MADE = (Enum, *_FROM_TEXT, *_SECRETS, *_SEQUENCES, str, int, float, bytes, bytearray, dict)


class Codec:
    """Every value that JSON lacks is a list that starts with a tag, so plain lists are tagged too.

    A framework adds tags for its own types in a subclass.
    """

    def encode(self, value: Any) -> dict[str, Any]:
        try:
            return {"version": VERSION, "data": self._encode(value)}
        except Unsupported:
            raise
        except RecursionError:
            raise Unsupported("it contains itself, or is nested too deeply") from None
        except Exception as error:
            raise Unsupported(f"reading it raised {type(error).__name__}: {error}") from error

    def encode_refusal(self, why: str) -> dict[str, Any]:
        """In place of a value that could not be stored. Decoding it raises."""
        return {"version": VERSION, "data": ["refused", why]}

    def decode(self, stored: dict[str, Any], *, exactly: bool = False) -> Any:
        """Unless `exactly` is set, a subclass may give a result's text in place of a result that it lost."""
        if stored["version"] not in (1, VERSION):
            raise Unsupported(f"it has journal format {stored['version']}, and this worker reads {VERSION}")
        return self._decode(stored["data"], exactly)

    def text_of(self, value: Any) -> str:
        return str(value)

    def _encode(self, value: Any) -> Any:
        cls = type(value)
        if value is None or cls in (str, int, float, bool):
            return value
        if cls is dict and all(type(name) is str for name in value):
            return {name: self._encode(item) for name, item in value.items()}
        if cls is Values:
            return ["values", self._encode(dict(value)), self._encode(value.left_out)]
        if cls is list:
            return ["list", *map(self._encode, value)]
        if cls is bytes:
            return ["bytes", base64.b64encode(value).decode()]
        if isinstance(value, BaseModel):
            return self._encode_model(value)
        if isinstance(value, Exception):
            return self._encode_error(value)
        if dataclasses.is_dataclass(cls) and not isinstance(value, Enum):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
            return ["dataclass", classes.name_of(cls), self._encode(fields | getattr(value, "__dict__", {}))]
        return self._encode_time(value) or self._encode_made(value)

    def _encode_time(self, value: Any) -> Any:
        cls = type(value)
        if cls is timedelta:
            return ["timedelta", value.days, value.seconds, value.microseconds]
        if cls is date:
            return ["date", value.isoformat()]
        if cls in (datetime, time):
            return [
                cls.__name__,
                value.replace(tzinfo=None).isoformat(),
                self._encode(value.tzinfo),
                value.fold,
            ]
        if cls in (timezone, TzInfo):
            return ["offset", value.utcoffset(None).total_seconds()]
        return None

    def _encode_made(self, value: Any) -> Any:
        cls = type(value)
        simpler: Any
        if isinstance(value, Enum):
            simpler = value.value
        elif isinstance(value, _SECRETS):
            simpler = value.get_secret_value()
        elif isinstance(value, _FROM_TEXT):
            simpler = str(value)
        elif isinstance(value, dict):
            simpler = [list(pair) for pair in value.items()]
        elif isinstance(value, _SEQUENCES):
            simpler = list(value)
        elif isinstance(value, str):
            simpler = str.__str__(value)
        elif isinstance(value, int | float):
            simpler = int(value) if isinstance(value, int) else float(value)
        elif isinstance(value, bytes | bytearray):
            simpler = bytes(value)
        else:
            raise Unsupported(f"the journal cannot keep the type {cls.__name__}")
        extra = None
        if cls is defaultdict:
            extra = value.default_factory and classes.name_of(value.default_factory)
        elif cls is deque:
            extra = value.maxlen
        made = ["made", classes.name_of(cls), self._encode(simpler), extra]
        # A subclass may hold more than its base's value, or take other arguments.
        again = _make(cls, simpler, extra)
        if repr(again) != repr(value) and again != value:
            raise Unsupported(f"a {cls.__name__} would not come back the same")
        if getattr(again, "__dict__", None) != getattr(value, "__dict__", None) and not isinstance(
            value, _FROM_TEXT
        ):
            raise Unsupported(f"a {cls.__name__} would lose its attributes")
        return made

    def _encode_model(self, model: BaseModel) -> Any:
        """Store a model's fields as they are.

        Validating them again could change them, or depend on files and clocks.
        """
        name = classes.name_of(type(model))
        try:
            return ["state", name, self._encode(model.__getstate__())]
        except Unsupported:
            # A type that the journal does not know may still have a serialiser of the model's own.
            with suppress(Exception):
                text = model.model_dump_json(by_alias=True, round_trip=True)
                if type(model).model_validate_json(text) == model:
                    return ["model", name, text]
            raise

    def _encode_error(self, error: Exception) -> Any:
        """Store an exception whole if it can be rebuilt, and in any case its class and message."""
        names = [f"{cls.__module__}:{cls.__qualname__}" for cls in type(error).__mro__]
        least = ["error", next(filter(classes.class_named, names)), str(error)]
        with suppress(Exception):
            name = classes.name_of(type(error))
            if isinstance(error, ValidationError):
                whole = ["invalid", name, self._encode(_messages_of(error))]
            else:
                arguments = error.__reduce__()[1] if isinstance(error, OSError) else error.args
                whole = ["raised", name, self._encode(list(arguments)), self._encode(vars(error))]
            if str(self._decode(whole, exactly=True)) == str(error):
                return ["either error", whole, least]
        return least

    def _decode(self, data: Any, exactly: bool) -> Any:
        if isinstance(data, dict):
            # Most values are plain, and a call for each would be much of a replay's time.
            return {
                name: item if isinstance(item, _PLAIN) else self._decode(item, exactly)
                for name, item in data.items()
            }
        decode = partial(self._decode, exactly=exactly)
        match data:
            case str() | int() | float() | None:
                return data
            case ["list", *items]:
                return [decode(item) for item in items]
            case ["values", given, left_out]:
                return with_left_out(decode(given), decode(left_out))
            case ["bytes", text]:
                return base64.b64decode(text)
            case ["made", name, simpler, extra]:
                return _make(classes.known_class(name, _MADE), decode(simpler), extra)
            case ["state", name, state]:
                return classes.restore_model(classes.known_class(name, BaseModel), decode(state))
            case ["model", name, text]:
                return classes.known_class(name, BaseModel).model_validate_json(text)
            case ["dataclass", name, fields]:
                return classes.restore_dataclass(classes.known_class(name, object), decode(fields))
            case ["timedelta", *parts]:
                return timedelta(*parts)
            case ["date", text]:
                return date.fromisoformat(text)
            case ["datetime" | "time" as tag, text, zone, fold]:
                naive = (datetime if tag == "datetime" else time).fromisoformat(text)
                return naive.replace(tzinfo=decode(zone), fold=fold)
            case ["offset", seconds]:
                return timezone(timedelta(seconds=seconds))
            case ["raised", name, arguments, attributes]:
                cls = classes.known_class(name, Exception)
                error = cls.__new__(cls, *decode(arguments))
                vars(error).update(decode(attributes))
                return error
            case ["invalid", name, messages]:
                cls = classes.known_class(name, ValidationError)
                error = cls.__new__(cls)
                ValidationError.__init__(error, *_validation_arguments(decode(messages)))
                return error
            case ["error", name, message]:
                return classes.restore_error(name, message)
            case ["refused", why]:
                raise Unsupported(why)
            case ["either error", whole, message_only]:
                try:
                    return decode(whole)
                except (Unsupported, ValueError):
                    return decode(message_only)
        raise Unsupported(f"{data[0]!r} is no tag of this format")


def _messages_of(error: Any) -> Any:
    """Django's ValidationError contains itself, lazy texts and rows. Its messages and codes can be kept."""
    if hasattr(error, "error_dict"):
        return {field: [*map(_messages_of, errors)] for field, errors in error.error_dict.items()}
    if hasattr(error, "message"):
        return (error.messages[0], error.code)
    return [*map(_messages_of, error.error_list)]


def _validation_arguments(messages: Any) -> tuple[Any, ...]:
    if isinstance(messages, dict):
        return ({field: [ValidationError(*one) for one in many] for field, many in messages.items()},)
    return messages if isinstance(messages, tuple) else ([ValidationError(*one) for one in messages],)


def _make(cls: Any, simpler: Any, extra: Any) -> Any:
    if issubclass(cls, Enum):
        return cls(simpler)
    if cls is defaultdict:
        return defaultdict(extra and classes.known_class(extra, _MADE), simpler)
    if cls is deque:
        return deque(simpler, extra)
    if issubclass(cls, dict):
        return cls(dict(simpler))
    return cls._make(simpler) if hasattr(cls, "_make") else cls(simpler)
