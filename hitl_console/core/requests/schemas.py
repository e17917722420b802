"""Checking edits and answers against a request's JSON Schema."""

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain, repeat
from typing import Any, NamedTuple

import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.validators import extend, validator_for
from referencing import Registry

from hitl_console.base import time_limits
from hitl_console.base.errors import Invalid, invalid_field
from hitl_console.base.values import same_json
from hitl_console.core import masking

_MESSAGE_CHARACTERS = 300
_PATTERN_SECONDS = 0.5
# Values are checked under the request's lock.
_CPU_SECONDS = 2
_TOTAL_SECONDS = 5
# Without these keywords, the work is at most the schema's size times the value's.
_COSTLY = re.compile(r"'(pattern|patternProperties|uniqueItems|unevaluated\w+|\$ref|\$\w+Ref)'")
_SMALL_WORK = 250_000
_SMALL_SCHEMA_CHARACTERS = 5000


def check_schema(schema: dict[str, Any]) -> None:
    is_small = len(repr(schema)) <= _SMALL_SCHEMA_CHARACTERS
    try:
        fault = _fault_in_small(json.dumps(schema)) if is_small else _in_time(_fault_in_schema, schema)
    except time_limits.TookTooLong:
        raise invalid_field("schema", "The schema takes too long to check.", "schema_too_large") from None
    if fault:
        raise invalid_field("schema", f"The schema is not valid JSON Schema: {fault}")


@lru_cache(maxsize=256)
def _fault_in_small(schema: str) -> str:
    """A tool sends the same schema with every call."""
    return _fault_in_schema(json.loads(schema))


def _fault_in_schema(schema: dict[str, Any]) -> str:
    try:
        Draft202012Validator.check_schema({"$schema": schema.get("$schema", "")})
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        return _shortened(error.message)
    return ""


def validate(
    value: Any,
    schema: dict[str, Any],
    field: str,
    *,
    before: Any = None,
    secrets: masking.AnySecrets = (),
) -> None:
    """Raise with a message for each property at fault, leaving out faults that it had `before` an edit.

    The tool's own schema accepted those, and JSON Schema cannot say all that it allows.
    """
    text = repr(schema)
    is_quick = not _COSTLY.search(text) and len(text) * len(repr((value, before))) <= _SMALL_WORK
    arguments = (value, schema, field, before, secrets)
    try:
        fields = _faults(*arguments) if is_quick else _in_time(_faults, *arguments)
    except time_limits.TookTooLong:
        fields = {field: "checking this against the request's schema takes too long"}
    if fields is None:
        raise invalid_field(field, "The request's schema has a $ref that leads nowhere or in circles.")
    if fields:
        raise Invalid(
            f"invalid_{field}", "; ".join(f"{name}: {text}" for name, text in fields.items()), fields=fields
        )


def _in_time(function: Callable[..., Any], *arguments: Any) -> Any:
    return time_limits.call(function, *arguments, cpu_seconds=_CPU_SECONDS, seconds=_TOTAL_SECONDS)


def _faults(
    value: Any, schema: dict[str, Any], field: str, before: Any, secrets: masking.AnySecrets
) -> dict[str, str] | None:
    """A message for each property at fault, or None if the schema cannot be followed."""
    # An explicit registry keeps jsonschema from fetching a remote $ref.
    validator = extend(validator_for(schema, Draft202012Validator), {"pattern": _pattern})(
        schema, registry=Registry()
    )
    try:
        known = set() if before is None else set(map(_gist, validator.iter_errors(before)))
        errors = {
            _name_at_fault(error, field): error
            for error in validator.iter_errors(value)
            if _gist(error) not in known
        }
    except Exception:
        return None
    return {name: _shortened(masking.scrub(_message_of(error), secrets)) for name, error in errors.items()}


def with_declared_numbers(value: Any, schema: Any, before: Any = None, root: Any = None) -> Any:
    """Convert edited numbers to the int or float that the schema declares.

    Browsers cannot tell 100 from 100.0, but Python's schemas can. Unchanged values stay as they were.
    """
    # Each part of the schema is read once, however many items it describes.
    read: dict[int, _Declared] = {}

    def convert(value: Any, schema: Any, before: Any) -> Any:
        if same_json(value, before):
            return before
        if id(schema) not in read:
            read[id(schema)] = _declared_by(schema, root)
        parts, items, types = read[id(schema)]
        if isinstance(value, dict):
            old = before if isinstance(before, dict) else {}
            return {name: convert(item, parts.get(name), old.get(name)) for name, item in value.items()}
        if isinstance(value, list):
            olds = chain(before if isinstance(before, list) else (), repeat(None))
            return [convert(item, items, old) for item, old in zip(value, olds, strict=False)]
        if type(value) is int and "number" in types and "integer" not in types and abs(value) <= 2**53:
            # The model gave an int here, so the tool accepts one.
            return value if type(before) is int else float(value)
        if type(value) is float and value.is_integer() and "integer" in types and "number" not in types:
            return int(value)
        return value

    return convert(value, schema, before)


class _Declared(NamedTuple):
    properties: dict[str, Any]
    items: Any
    types: set[str]


def _declared_by(schema: Any, root: Any) -> _Declared:
    options = {id(option): option for option in _options_of(schema, root)}.values()
    return _Declared(
        {name: part for option in options for name, part in option.get("properties", {}).items()},
        next((option["items"] for option in options if "items" in option), None),
        {option["type"] for option in options if isinstance(option.get("type"), str)},
    )


def _options_of(schema: Any, root: Any) -> Iterator[dict[str, Any]]:
    """The schema and its alternatives, each also behind one `$ref` to a definition."""
    if not isinstance(schema, dict):
        return
    for option in (schema, *schema.get("anyOf", ())):
        if isinstance(option, dict):
            yield option
            home, _, name = str(option.get("$ref")).removeprefix("#/").partition("/")
            if home in ("$defs", "definitions") and isinstance(
                found := (root or {}).get(home, {}).get(name), dict
            ):
                yield found


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    """The `pattern` keyword with a time limit of its own, so that the error can name the field."""
    try:
        if isinstance(value, str) and not regex.search(pattern, value, timeout=_PATTERN_SECONDS):
            yield ValidationError(f"{value!r} does not match {pattern!r}")
    except TimeoutError:
        yield ValidationError(f"matching it against {pattern!r} takes too long")


def _message_of(error: ValidationError) -> str:
    """For an optional field, say what is wrong with the value, and not that it fits no alternative."""
    causes = [cause for cause in error.context or () if cause.schema != {"type": "null"}]
    return _message_of(causes[0]) if len(causes) == 1 else error.message


def _gist(error: ValidationError) -> tuple[str, str]:
    return error.json_path, error.message


def _name_at_fault(error: ValidationError, field: str) -> str:
    if error.path:
        return str(error.path[0])
    if error.validator == "required":
        required: Any = error.validator_value
        return next((name for name in required if error.message.startswith(repr(name))), field)
    return field


def _shortened(message: str) -> str:
    half = _MESSAGE_CHARACTERS // 2
    return message if len(message) <= _MESSAGE_CHARACTERS else f"{message[:half]} … {message[-half:]}"
