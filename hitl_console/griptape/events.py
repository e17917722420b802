"""Turning a developer's attrs events into something to show, and a form's answer back into an event."""

import re
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import attrs
import pydantic
from griptape.events import BaseEvent, EventBus, EventListener
from pydantic_core import to_jsonable_python

Response = TypeVar("Response", bound=BaseEvent)


def summary_of(event: BaseEvent, values: dict[str, Any]) -> str:
    """`NeedConfirmationEvent` is "Need confirmation", followed by its first short text."""
    name = type(event).__name__.removesuffix("Event") or "Event"
    title = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).capitalize()
    texts = [value for value in values.values() if isinstance(value, str) and 0 < len(value) <= 100]
    return f"{title}: {texts[0]}" if texts else title


def values_of(instance: Any) -> dict[str, Any]:
    values = {field.alias: getattr(instance, field.name) for field in _own_fields(type(instance))}
    return to_jsonable_python(
        values, fallback=lambda value: values_of(value) if attrs.has(type(value)) else str(value)
    )


def form_for(cls: type) -> type[pydantic.BaseModel]:
    definitions: dict[str, Any] = {}
    hints = get_type_hints(cls, include_extras=True)
    for field in _own_fields(cls):
        default: Any = ... if field.default is attrs.NOTHING else field.default
        if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
            default = pydantic.Field(default_factory=lambda: None)
        definitions[field.alias] = (_with_forms(hints.get(field.name, field.type or Any)), default)
    form = pydantic.create_model(cls.__name__, __config__={"extra": "forbid"}, **definitions)
    form.__stands_for__ = cls
    return form


def instance_from(value: Any) -> Any:
    """The attrs instance that a filled form stands for. What was left out is left to its defaults."""
    if cls := getattr(value, "__stands_for__", None):
        return cls(**{name: instance_from(getattr(value, name)) for name in value.model_fields_set})
    if isinstance(value, dict):
        return {key: instance_from(item) for key, item in value.items()}
    return type(value)(map(instance_from, value)) if type(value) in (list, tuple) else value


def ask_listeners(event: BaseEvent, response_type: type[Response]) -> Response:
    """A listener answers by returning the response, or by publishing it."""
    answers: list[Any] = []

    def noting(on_event: Any) -> Any:
        def listen(heard: BaseEvent) -> Any:
            answers.append(on_event(heard))
            return answers[-1]

        return on_event and listen

    listeners = [
        attrs.evolve(listener, on_event=noting(listener.on_event)) for listener in EventBus.event_listeners
    ]
    with EventListener(answers.append, event_types=[response_type]):
        for listener in listeners:
            listener.publish_event(event)
    for answer in answers:
        if isinstance(answer, response_type):
            return answer
    raise RuntimeError(
        f"Nobody answered {type(event).__name__}. Run the agent in HITL Console, "
        f"or add an EventListener that returns a {response_type.__name__}."
    )


def _own_fields(cls: type) -> list[Any]:
    """The event's own fields.

    BaseEvent's id, timestamp and meta count only if the event declares them again.
    """
    base = attrs.fields_dict(BaseEvent)
    return [
        field
        for field in attrs.fields(cls)
        if field.init and not (field.name in base and field.default is base[field.name].default)
    ]


def _with_forms(annotation: Any) -> Any:
    origin = get_origin(annotation)
    if origin in (list, tuple, dict, Union, UnionType):
        generic: Any = Union if origin is UnionType else origin
        return generic[tuple(map(_with_forms, get_args(annotation)))] if get_args(annotation) else annotation
    return form_for(annotation) if isinstance(annotation, type) and attrs.has(annotation) else annotation
