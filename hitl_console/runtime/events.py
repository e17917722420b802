"""Turning a developer's attrs events into something to show, and a form's answer back into an event."""

import re
from typing import Any, TypeVar, get_type_hints

import attrs
import pydantic
from griptape.events import BaseEvent, EventBus, EventListener
from pydantic_core import to_jsonable_python

Response = TypeVar("Response", bound=BaseEvent)


def title_of(event: BaseEvent) -> str:
    """`NeedConfirmationEvent` is "Need confirmation"."""
    name = type(event).__name__.removesuffix("Event") or "Event"
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).capitalize()


def values_of(instance: Any) -> dict[str, Any]:
    values = {field.alias: getattr(instance, field.name) for field in _own_fields(type(instance))}
    return to_jsonable_python(
        values, fallback=lambda value: values_of(value) if attrs.has(type(value)) else str(value)
    )


def form_for(cls: type) -> type[pydantic.BaseModel]:
    definitions: dict[str, Any] = {}
    for field, annotation in _typed_fields(cls):
        default: Any = ... if field.default is attrs.NOTHING else field.default
        if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
            default = pydantic.Field(default_factory=lambda: None)
        definitions[field.alias] = (form_for(annotation) if attrs.has(annotation) else annotation, default)
    return pydantic.create_model(cls.__name__, __config__={"extra": "forbid"}, **definitions)


def instance_from(cls: Any, form: pydantic.BaseModel) -> Any:
    """Fields that the person left out are left to the class's own defaults."""
    values = {}
    for field, annotation in _typed_fields(cls):
        if field.alias in form.model_fields_set:
            value = getattr(form, field.alias)
            values[field.alias] = instance_from(annotation, value) if attrs.has(annotation) else value
    return cls(**values)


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
    inherited = attrs.fields_dict(BaseEvent) if issubclass(cls, BaseEvent) else {}
    return [field for field in attrs.fields(cls) if field.init and field.name not in inherited]


def _typed_fields(cls: type) -> list[tuple[Any, Any]]:
    hints = get_type_hints(cls, include_extras=True)
    return [(field, hints.get(field.name, field.type or Any)) for field in _own_fields(cls)]
