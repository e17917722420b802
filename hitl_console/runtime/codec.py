"""Journal values as JSON. Stored journals depend on this format.

Griptape's own serialiser is 200 times slower and corrupts JSON strings and custom artifacts. This one copies
attrs fields. It never imports a module named in the data, and builds only artifacts, messages, models
and errors.
A tagged value is a list that starts with its tag, so plain lists are tagged too.
"""

import base64
import sys
from functools import reduce
from typing import Any

import attrs
from griptape import artifacts, common
from griptape.artifacts import BaseArtifact, InfoArtifact, TextArtifact
from griptape.common import BaseMessageContent, Message, Reference, ToolAction
from pydantic import BaseModel

VERSION = 1
_RECORDS = (BaseArtifact, BaseMessageContent, Message, Message.Usage, Reference, ToolAction)
# Live objects that Griptape hangs on its records.
_TRANSIENT = {"ErrorArtifact": ("exception",), "ToolAction": ("tool", "output")}


class Unsupported(TypeError):
    pass


def encode(value: Any) -> dict[str, Any]:
    return {"version": VERSION, "data": _encode(value)}


def decode(stored: dict[str, Any]) -> Any:
    if stored["version"] != VERSION:
        raise Unsupported(f"it has journal format {stored['version']}, and this worker reads {VERSION}")
    return _decode(stored["data"])


def encode_error(error: Exception) -> dict[str, Any]:
    names = [f"{cls.__module__}:{cls.__qualname__}" for cls in type(error).__mro__]
    return {"version": VERSION, "data": ["error", next(filter(_class_named, names)), str(error)]}


def is_exact(stored: Any) -> bool:
    """False if some artifact in it kept only its text."""
    if isinstance(stored, dict):
        return all(map(is_exact, stored.values()))
    return not isinstance(stored, list) or (stored[0] != "text only" and all(map(is_exact, stored)))


def text_of(artifact: BaseArtifact) -> str:
    try:
        return artifact.to_text()
    except UnicodeDecodeError:
        return f"[{type(artifact).__name__} that is not text]"


def _encode(value: Any) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, dict) and all(isinstance(name, str) for name in value):
        return {name: _encode(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return ["list", *map(_encode, value)]
    if isinstance(value, bytes):
        return ["bytes", base64.b64encode(value).decode()]
    if isinstance(value, BaseArtifact):
        return _encode_artifact(value)
    if isinstance(value, _RECORDS):
        return ["record", _name_of(type(value)), _encode_fields(value)]
    if isinstance(value, BaseModel):
        return ["model", _name_of(type(value)), value.model_dump_json(by_alias=True, round_trip=True)]
    raise Unsupported(f"a {type(value).__name__} is neither a JSON value nor an artifact")


def _encode_artifact(artifact: BaseArtifact) -> Any:
    """What cannot be rebuilt keeps its text, which is all that a model sees of it."""
    try:
        record = ["record", _name_of(type(artifact)), _encode_fields(artifact)]
        if type(artifact).__module__.startswith("griptape.") and not isinstance(
            artifact, artifacts.GenericArtifact
        ):
            return record
    except Unsupported:
        record = None
    stand_in = (TextArtifact if isinstance(artifact, TextArtifact) else InfoArtifact)(
        text_of(artifact), id=artifact.id, name=artifact.name
    )
    return ["either", record, _encode(stand_in)] if record else ["text only", _encode(stand_in)]


def _encode_fields(record: Any) -> dict[str, Any]:
    transient = next(
        (_TRANSIENT[cls.__name__] for cls in type(record).__mro__ if cls.__name__ in _TRANSIENT), ()
    )
    fields = (field for field in attrs.fields(type(record)) if field.name not in transient)
    values = {
        field.name: value for field in fields if (value := getattr(record, field.name)) is not field.default
    }
    return _encode(values | getattr(record, "__dict__", {}))


def _name_of(cls: type) -> str:
    name = (
        cls.__qualname__ if cls.__module__.startswith("griptape.") else f"{cls.__module__}:{cls.__qualname__}"
    )
    if _class_named(name) is not cls:
        raise Unsupported(f"the class {cls.__qualname__} is not at the top level of its module")
    return name


def _class_named(name: str) -> Any:
    module, _, path = name.rpartition(":")
    for home in [sys.modules.get(module)] if module else [artifacts, common]:
        if found := reduce(lambda holder, part: getattr(holder, part, None), path.split("."), home):
            return found
    return None


def _decode(data: Any) -> Any:
    match data:
        case str() | int() | float() | None:
            return data
        case dict():
            return {name: _decode(item) for name, item in data.items()}
        case ["list", *items]:
            return [_decode(item) for item in items]
        case ["bytes", text]:
            return base64.b64decode(text)
        case ["record", name, fields]:
            return _restore(_known_class(name, _RECORDS), _decode(fields))
        case ["model", name, text]:
            return _known_class(name, BaseModel).model_validate_json(text)
        case ["text only", stand_in]:
            return _decode(stand_in)
        case ["error", name, message]:
            return _restore_error(name, message)
        case ["either", record, stand_in]:
            try:
                return _decode(record)
            except (Unsupported, ValueError):
                return _decode(stand_in)
    raise Unsupported(f"{data[0]!r} is no tag of this format")


def _known_class(name: str, bases: Any) -> Any:
    cls = _class_named(name)
    if not (isinstance(cls, type) and issubclass(cls, bases)):
        raise Unsupported(f"the class {name} is gone")
    return cls


def _restore_error(name: str, message: str) -> Exception:
    """Of the same class, so that the same `except` catches it, but with only its message."""
    cls = _known_class(name, Exception)
    members = {"__init__": Exception.__init__, "__str__": lambda _: message, "__module__": cls.__module__}
    try:
        return type(cls.__name__, (cls,), members)(message)
    except TypeError:
        raise Unsupported(f"its {cls.__name__} cannot be raised again") from None


def _restore(cls: Any, values: dict[str, Any]) -> Any:
    """Without `__init__`: converters have run once already, and JsonArtifact's would parse a string again."""
    record = cls.__new__(cls)
    for field in attrs.fields(cls):
        value = values.pop(field.name, field.default)
        if isinstance(value, attrs.Factory):  # type: ignore[arg-type]
            value = value.factory(record) if value.takes_self else value.factory()
        elif value is attrs.NOTHING:
            raise Unsupported(f"{cls.__name__} has a new field {field.name}")
        object.__setattr__(record, field.name, value)
    getattr(record, "__dict__", {}).update(values)
    return record
