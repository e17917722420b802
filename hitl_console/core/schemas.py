"""Checking edits and answers against a request's JSON Schema."""

from collections.abc import Collection, Iterator
from typing import Any

import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.validators import extend, validator_for
from referencing import Registry

from hitl_console.base.errors import Invalid, invalid_field
from hitl_console.core import masking

_MESSAGE_CHARACTERS = 300
_PATTERN_SECONDS = 0.5


def check_schema(schema: dict[str, Any]) -> None:
    try:
        Draft202012Validator.check_schema({"$schema": schema.get("$schema", "")})
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise invalid_field(
            "schema", f"The schema is not valid JSON Schema: {_shortened(error.message)}"
        ) from None


def validate(
    value: Any,
    schema: dict[str, Any],
    field: str,
    *,
    skip: Collection[str] = (),
    secrets: Collection[str] = (),
) -> None:
    """Raise with a message for each property at fault, leaving out the properties in `skip`."""
    # An explicit registry keeps jsonschema from fetching a remote $ref.
    validator = extend(validator_for(schema, Draft202012Validator), {"pattern": _pattern})(
        schema, registry=Registry()
    )
    try:
        errors = [
            error for error in validator.iter_errors(value) if not (error.path and error.path[0] in skip)
        ]
    except Exception:
        raise invalid_field(
            field, "The request's schema has a $ref that leads nowhere or in circles."
        ) from None
    if errors:
        fields = {
            _name_at_fault(error, field): _shortened(masking.scrub(error.message, secrets))
            for error in errors
        }
        raise Invalid(
            f"invalid_{field}", "; ".join(f"{name}: {text}" for name, text in fields.items()), fields=fields
        )


def with_declared_numbers(value: Any, schema: Any) -> Any:
    """Browsers cannot tell 100 from 100.0, and Python's schemas can."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, dict):
        properties = schema.get("properties", {})
        return {name: with_declared_numbers(item, properties.get(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [with_declared_numbers(item, schema.get("items")) for item in value]
    types = [option.get("type") for option in (schema, *schema.get("anyOf", ())) if isinstance(option, dict)]
    if type(value) is int and "number" in types and "integer" not in types and abs(value) <= 2**53:
        return float(value)
    if type(value) is float and value.is_integer() and "integer" in types and "number" not in types:
        return int(value)
    return value


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    """With a time limit: this runs under the request's lock, and a careless pattern can take hours."""
    try:
        if isinstance(value, str) and not regex.search(pattern, value, timeout=_PATTERN_SECONDS):
            yield ValidationError(f"{value!r} does not match {pattern!r}")
    except TimeoutError:
        yield ValidationError(f"matching it against {pattern!r} takes too long")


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
