"""Griptape's artifacts and messages as journal values. Stored journals depend on this format.

They are stored field by field. Griptape's own serialiser is 200 times slower, and it corrupts JSON strings
and custom artifacts.
"""

from functools import lru_cache, reduce
from typing import Any

import attrs
from griptape import artifacts, common
from griptape.artifacts import BaseArtifact, BlobArtifact, ErrorArtifact, InfoArtifact, TextArtifact
from griptape.common import BaseMessageContent, Message, Reference, ToolAction

from hitl_console.engine.codec import Codec, Unsupported, classes

_RECORDS = (BaseArtifact, BaseMessageContent, Message, Message.Usage, Reference, ToolAction)


class ArtifactCodec(Codec):
    def text_of(self, value: Any) -> str:
        try:
            return value.to_text() if isinstance(value, BaseArtifact) else str(value)
        except Exception:
            return f"[{type(value).__name__} that is not text]"

    def _encode(self, value: Any) -> Any:
        if isinstance(value, BaseArtifact):
            return self._encode_artifact(value)
        return self._encode_record(value) if isinstance(value, _RECORDS) else super()._encode(value)

    def _decode(self, data: Any, exactly: bool) -> Any:
        match data:
            case ["record", name, fields]:
                cls = _griptapes_own(name) or classes.known_class(name, _RECORDS)
                return _restore_record(cls, self._decode(fields, exactly))
            case ["text only", stand_in, *why]:
                if exactly:
                    raise Unsupported(why[0] if why else "only its text was kept")
                return self._decode(stand_in, exactly)
            case ["either", record, stand_in]:
                try:
                    return self._decode(record, exactly)
                except (Unsupported, ValueError):
                    if exactly:
                        raise
                    return self._decode(stand_in, exactly)
        return super()._decode(data, exactly)

    def _encode_artifact(self, artifact: BaseArtifact) -> Any:
        """An artifact that cannot be rebuilt, now or after a deploy, still keeps what a model sees of it."""
        try:
            record = self._encode_record(artifact)
        except (Unsupported, RecursionError) as error:
            return ["text only", self._stand_in(artifact), str(error)]
        if _griptapes_own(type(artifact).__qualname__) is type(artifact) and not isinstance(
            artifact, artifacts.GenericArtifact
        ):
            return record
        return ["either", record, self._stand_in(artifact)]

    def _stand_in(self, artifact: BaseArtifact) -> Any:
        base = next(cls for cls in type(artifact).__mro__ if cls.__module__.startswith("griptape."))
        if issubclass(base, BlobArtifact | artifacts.ListArtifact):
            names = [field.name for field in attrs.fields(base) if field.name != "meta"]
            return ["record", _name_of(base), self._encode({name: getattr(artifact, name) for name in names})]
        plain = base if base in (TextArtifact, ErrorArtifact) else InfoArtifact
        return self._encode(plain(self.text_of(artifact), id=artifact.id, name=artifact.name))

    def _encode_record(self, record: Any) -> Any:
        # Griptape attaches the live tool and its output to an action.
        transient = ("tool", "output") if isinstance(record, ToolAction) else ()
        fields = (field for field in attrs.fields(type(record)) if field.name not in transient)
        values = {
            field.name: value
            for field in fields
            if (value := getattr(record, field.name)) is not field.default
        }
        return ["record", _name_of(type(record)), self._encode(values | getattr(record, "__dict__", {}))]


def _name_of(cls: type) -> str:
    """Griptape's own classes go by their bare names, so that it may move them between modules."""
    return cls.__qualname__ if _griptapes_own(cls.__qualname__) is cls else classes.name_of(cls)


@lru_cache
def _griptapes_own(name: str) -> Any:
    for home in (artifacts, common):
        found = reduce(lambda holder, part: getattr(holder, part, None), name.split("."), home)
        if isinstance(found, type) and issubclass(found, _RECORDS):
            return found
    return None


def _restore_record(cls: Any, values: dict[str, Any]) -> Any:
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
