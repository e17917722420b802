"""Builds a form input from a JSON Schema or an existing value, and parses what is typed into it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from hitl_console.base.errors import Invalid, invalid_field
from hitl_console.base.values import digest
from hitl_console.web.forms import formats, numbers
from hitl_console.web.rendering.labels import as_text, json_type
from hitl_console.web.rendering.results import unique_keys

# Stands for a missing value, which is different from null.
ABSENT: Any = object()
_SCALAR_TYPES = ("string", "integer", "number")
_MAX_WRAPPERS = 10
# About what a phone shows of a one-line input.
_ONE_LINE_CHARACTERS = 32
_BOX_COLUMNS = 60


@dataclass(frozen=True)
class Field:
    name: str
    kind: str  # string, integer, number, boolean, choice or json
    initial: Any
    required: bool
    nullable: bool
    choices: tuple[Any, ...]
    label: str
    help: str
    may_be_empty: bool = True
    input_type: str = ""  # one of formats.INPUT_TYPES, for a string

    @property
    def key(self) -> str:
        """The input's name in the HTML form. It is a digest, because the real name could be any text."""
        return f"f{digest(self.name)[:12]}"

    @property
    def initial_text(self) -> str:
        """What the input holds at first. For a choice, this is the index of the selected option."""
        if self.initial is ABSENT or (self.initial is None and self.kind != "json"):
            return ""
        if self.choices:
            return str([digest(choice) for choice in self.choices].index(digest(self.initial)))
        if self.input_type:
            return formats.input_text(self.input_type, self.initial) or ""
        if self.kind == "string":
            return self.initial
        return json.dumps(self.initial, ensure_ascii=False, indent=2)

    @property
    def has_seconds(self) -> bool:
        return self.initial_text.count(":") == 2

    @property
    def zone_key(self) -> str:
        """The name of the time zone's menu, beside a date and time."""
        return f"{self.key}-zone"

    @property
    def initial_zone(self) -> str:
        return formats.zone_of(self.initial) if isinstance(self.initial, str) else "local"

    @property
    def zone_options(self) -> list[tuple[str, str]]:
        return list(({self.initial_zone: f"UTC{self.initial_zone}"} | formats.ZONES).items())

    @property
    def options(self) -> list[tuple[str, str]]:
        return [(str(index), as_text(choice)) for index, choice in enumerate(self.choices)]

    @property
    def is_long(self) -> bool:
        initial_text = self.initial_text
        return not self.input_type and (
            self.kind == "json"
            or len(initial_text) > _ONE_LINE_CHARACTERS
            or "\n" in initial_text
            or "\r" in initial_text
        )

    @property
    def lines(self) -> int:
        """The height of its box, in a browser that cannot fit a box to its text."""
        return max(2, sum(1 + len(line) // _BOX_COLUMNS for line in self.initial_text.split("\n")))

    @property
    def hint(self) -> str:
        kind = {"json": "JSON", "integer": "integer", "number": "number"}.get(self.kind, "")
        return f"{kind} (optional)".strip() if self.nullable or not self.required else kind

    def is_in(self, data: Mapping[str, Any]) -> bool:
        return self.key in data or self.zone_key in data

    def read(self, data: Mapping[str, Any]) -> Any:
        """Parse the form's text for this field. If it was not changed, return the initial value exactly."""
        submitted, zone = data.get(self.key, self.initial_text), data.get(self.zone_key, self.initial_zone)
        is_same_text = _normalize_newlines(submitted) == _normalize_newlines(self.initial_text)
        if self.initial is not ABSENT and is_same_text and zone == self.initial_zone:
            return self.initial
        if not submitted.strip():
            return self._read_blank()
        if self.input_type:
            # The page's script sends the browser's time zone as `zone`.
            return formats.parse(
                self.input_type, submitted.strip(), data.get("zone", "") if zone == "local" else zone
            )
        if self.choices:
            if submitted not in dict(self.options):
                raise ValueError("Pick one of the choices.")
            return self.choices[int(submitted)]
        if self.kind == "string":
            return self._read_string(_normalize_newlines(submitted))
        if self.kind == "json":
            return _parse_json(submitted)
        return numbers.parse_integer(submitted) if self.kind == "integer" else numbers.parse_float(submitted)

    def _read_blank(self) -> Any:
        if self.nullable and (self.required or self.initial is not ABSENT):
            return None
        if not self.required:
            return ABSENT
        if self.kind == "string" and self.may_be_empty and not self.input_type:
            return ""
        raise ValueError("Pick one of the choices." if self.choices else "Fill this in.")

    def _read_string(self, submitted: str) -> str:
        """Strip whitespace that the user added at either end.

        Whitespace that the initial value already had there is kept, and so are its CRLF line endings.
        """
        before = self.initial_text
        edges = zip(_outer_whitespace(submitted), _outer_whitespace(_normalize_newlines(before)), strict=True)
        lead, trail = (old if new == old else "" for new, old in edges)
        text = lead + submitted.strip() + trail
        return text.replace("\n", "\r\n") if 0 < before.count("\n") == before.count("\r\n") else text


def make_field(name: str, schema: Any, root: Any, *, initial: Any = ABSENT, required: bool) -> Field:
    """Make the field for one property.

    If the schema gives no type, the initial value's type is used. If the value does not fit the schema, it is
    edited as JSON.
    """
    # Read the title before resolving any $ref: a title found there names the type, not this property.
    label = (isinstance(schema, dict) and schema.get("title")) or name.replace("_", " ").capitalize()
    schema, nullable = unwrap_schema(schema, root)
    has_value = initial is not ABSENT and initial is not None
    kind = schema.get("type")
    if has_value and not (kind == "number" and type(initial) is int):
        is_open = not schema.keys() & {"type", "anyOf", "oneOf", "$ref"}
        kind = json_type(initial) if is_open or kind == json_type(initial) else "json"
    choices = [True, False] if kind == "boolean" else []
    choices = [choice for choice in schema.get("enum", choices) if choice is not None]
    if choices and has_value and digest(initial) not in map(digest, choices):
        choices.append(initial)
    if kind != "boolean":
        kind = "choice" if choices else kind if kind in _SCALAR_TYPES else "json"
    field = Field(
        name, kind, initial, required, nullable, tuple(choices), label, schema.get("description", "")
    )
    input_type = formats.INPUT_TYPES.get(str(schema.get("format")), "") if kind == "string" else ""
    if input_type and not (has_value and formats.input_text(input_type, initial) is None):
        return replace(field, input_type=input_type)
    return field


def unwrap_schema(schema: Any, root: Any) -> tuple[dict[str, Any], bool]:
    """Resolve `$ref` and "X or null" wrappers. Return the inner schema, and whether null is allowed."""
    nullable = False
    schema = dict(schema) if isinstance(schema, dict) else {}
    for _ in range(_MAX_WRAPPERS):
        if isinstance(kinds := schema.get("type"), list):
            schema = {**_without(schema, "type"), "anyOf": [{"type": kind} for kind in kinds]}
        wrapper = next((word for word in ("$ref", "anyOf", "oneOf", "allOf") if word in schema), None)
        if wrapper is None:
            break
        options = [_resolve_ref(schema["$ref"], root)] if wrapper == "$ref" else schema[wrapper]
        others = [option for option in options if option != {"type": "null"}]
        nullable = nullable or len(others) < len(options)
        if len(others) != 1 or not isinstance(others[0], dict):
            break
        schema = {**others[0], **_without(schema, wrapper)}
    if "const" in schema:
        schema["enum"] = [schema["const"]]
    return schema, nullable or None in schema.get("enum", ())


def _resolve_ref(reference: Any, root: Any) -> Any:
    if not str(reference).startswith("#"):
        return None
    for part in reference.split("/")[1:]:
        root = root.get(part) if isinstance(root, dict) else None
    return root


def _without(schema: dict[str, Any], word: str) -> dict[str, Any]:
    return {name: value for name, value in schema.items() if name != word}


def _normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _outer_whitespace(text: str) -> tuple[str, str]:
    return text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]


def parse_context(typed: str) -> dict[str, Any]:
    """A run's context, from the page or the command that starts it."""
    try:
        context = _parse_json(typed.strip() or "{}")
    except ValueError as error:
        raise Invalid("invalid", f"context: {error}", fields={"context": str(error)}) from None
    if not isinstance(context, dict):
        raise invalid_field("context", 'The context is a JSON object, such as {"ticket": 4211}.')
    return context


def _parse_json(submitted: str) -> Any:
    try:
        return json.loads(submitted.strip(), object_pairs_hook=unique_keys)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"This is not JSON. {error.msg}: line {error.lineno}, column {error.colno}."
        ) from None
    except RecursionError:
        raise ValueError("This is nested too deeply.") from None
