"""Forms built from a request's JSON Schema: one to edit a call, and one to answer a question."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from hitl_console.base.errors import Invalid
from hitl_console.base.values import check_json
from hitl_console.core.models import Kind, Request, Source
from hitl_console.core.requests import schemas
from hitl_console.web.forms.schema_fields import ABSENT, Field, make_field, unwrap_schema

_MAX_EDITABLE = 200
_SHORT_FORM_FIELDS = 2


def edit_fields(request: Request) -> list[Field]:
    schema, _ = unwrap_schema(request.schema, request.schema)
    properties = schema.get("properties", {})
    return [
        make_field(
            name,
            properties.get(name),
            request.schema,
            initial=request.arguments.get(name, ABSENT),
            required=name not in properties or name in _required(schema),
        )
        for name in request.editable[:_MAX_EDITABLE]
    ]


def edited_arguments(request: Request, data: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the request's arguments with the submitted edits applied, or None if none was submitted."""
    submitted = [field for field in edit_fields(request) if field.is_in(data)]
    if not submitted:
        return None
    return _drop_absent({**request.arguments, **read_fields(submitted, data)})


@dataclass(frozen=True)
class AnswerForm:
    fields: list[Field]
    # Set if the answer has one deciding boolean, which is shown as two buttons.
    verdict: Field | None = None
    # True if the answer is the single field's value, and not an object with a key for each field.
    bare: bool = False

    @property
    def all_fields(self) -> list[Field]:
        return [*self.fields, *filter(None, [self.verdict])]

    @property
    def is_long(self) -> bool:
        return len(self.fields) > _SHORT_FORM_FIELDS

    def read(self, data: Mapping[str, Any]) -> Any:
        values = read_fields(self.all_fields, data)
        return values["answer"] if self.bare else _drop_absent(values)


def answer_form(request: Request) -> AnswerForm:
    schema, _ = unwrap_schema(request.schema, request.schema)
    if "properties" not in schema:
        return AnswerForm(
            [_require_text(make_field("answer", schema, request.schema, required=True))], bare=True
        )
    fields = []
    for name, field_schema in schema["properties"].items():
        default = field_schema.get("default", ABSENT) if isinstance(field_schema, dict) else ABSENT
        # A field with a default is required. Otherwise clearing it would silently restore the default.
        required = name in _required(schema) or default is not ABSENT
        fields.append(make_field(name, field_schema, request.schema, initial=default, required=required))
    booleans = [field for field in fields if field.kind == "boolean" and len(field.choices) == 2]
    others = [_require_text(field) for field in fields if field not in booleans[:1]]
    # Yes and No send the form with one click, so they suit a form whose other fields can stay as they are.
    needs_more = any(field.required and field.initial is ABSENT for field in others)
    is_yes_or_no = request.source == Source.EVENT or all(field.kind == "string" for field in others)
    if len(booleans) != 1 or needs_more or not is_yes_or_no:
        return AnswerForm([_require_text(field) for field in fields])
    verdict = replace(booleans[0], initial=ABSENT, required=True, nullable=False, choices=(True, False))
    return AnswerForm(others, verdict)


def read_fields(fields: Iterable[Field], data: Mapping[str, Any]) -> dict[str, Any]:
    values, errors = {}, {}
    for field in fields:
        try:
            values[field.name] = value = field.read(data)
            if value is not ABSENT:
                check_json(value, "value")
        except (ValueError, Invalid) as error:
            errors[field.name] = str(error)
    if errors:
        readable = {name: value for name, value in values.items() if name not in errors}
        raise Invalid("invalid", _sentences(errors), fields=errors, readable=readable)
    return values


def fields_of(request: Request) -> list[Field]:
    return answer_form(request).all_fields if request.kind == Kind.QUESTION else edit_fields(request)


def by_input_name(errors: dict[str, str], request: Request) -> dict[str, str]:
    """Key each message by the HTML name of its field's input, so that the page can place it."""
    keys = {field.name: field.key for field in fields_of(request)}
    return {keys.get(name, name): message for name, message in errors.items()}


@contextmanager
def placing_errors(request: Request, others: Mapping[str, str] | None = None) -> Iterator[None]:
    """Key a refusal's errors by input, and add `others`, so that the form shows all at once.

    If a field could not be parsed, the schema still checks the rest.
    """
    try:
        yield
    except Invalid as problem:
        errors, message = problem.fields, problem.message
        if "readable" in problem.extra:
            errors = errors | _faults_in(request, problem.extra["readable"])
            message = _sentences(errors)
        raise Invalid(
            problem.code, message, fields={**by_input_name(errors, request), **(others or {})}
        ) from None


def _faults_in(request: Request, values: dict[str, Any]) -> dict[str, str]:
    """By the masked schema and arguments, so that the errors tell nothing that the page does not."""
    before = None if request.kind == Kind.QUESTION else request.arguments
    try:
        if values and request.schema:
            schemas.validate(_drop_absent((before or {}) | values), request.schema, "", before=before)
    except Invalid as problem:
        return {name: text for name, text in problem.fields.items() if name in values}
    return {}


def _sentences(errors: dict[str, str]) -> str:
    return " ".join(f"{name}: {error}" for name, error in errors.items())


def _require_text(field: Field) -> Field:
    """Refuse an empty string in this field, unless the field has a default."""
    return replace(field, may_be_empty=field.initial is not ABSENT)


def _required(schema: dict[str, Any]) -> list[str]:
    required = schema.get("required")
    return required if isinstance(required, list) else []


def _drop_absent(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not ABSENT}
