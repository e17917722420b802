"""Telling whether an application's hooks have changed arguments that are already Python objects."""

from dataclasses import dataclass
from typing import Any

from .._functions.parts import COLLECTIONS, attributes, is_record, parts
from .._functions.values import default_as_json
from ..connection import Json


def snapshot(value: Any, within: tuple[int, ...] = ()) -> Any:
    """Equal to a later one unless the value has changed. It copies no object, as many cannot be copied."""
    if id(value) in within:
        return None
    if is_record(value) or isinstance(value, dict):
        held = value if isinstance(value, dict) else attributes(value)
        return {key: snapshot(part, (*within, id(value))) for key, part in held.items()}
    if isinstance(value, (*COLLECTIONS, bytearray)):
        return [snapshot(part, (*within, id(value))) for part in value]
    return type(value), value


def changed(before: Json, args: Json) -> list[str]:
    """The names of the arguments that differ from the snapshot."""
    now = snapshot(args)
    return [name for name in {**before, **now} if before.get(name) != now.get(name)]


def as_shown(value: Any) -> Any:
    """A hook may add any object, and one that JSON lacks is described. Plain data never is."""
    if isinstance(value, dict | list):
        shown = {key: as_shown(part) for key, part in parts(value).items()}
        return shown if isinstance(value, dict) else list(shown.values())
    return value if type(value) in (str, int, float) else default_as_json(value)


@dataclass(frozen=True)
class Validated:
    """What the tool's schema was given, and a snapshot of what it made of that."""

    given: Json
    made: Json

    def now(self, args: Json, schema: Json) -> Json:
        """The JSON that was given, with whatever has changed since.

        Not the JSON of all `args`: a default such as a new id would make it another call at each resume.
        """
        names = changed(self.made, args)
        if not names:
            return self.given
        if self.given.keys() <= self.made.keys():
            kept = {name: value for name, value in self.given.items() if name in args}
            return kept | {name: as_shown(args[name]) for name in names if name in args}
        only = next(iter(args)) if len(args) == 1 else ""
        if is_record(args.get(only)) and only not in schema.get("properties", {}):
            # A tool's only parameter, if it is a model, lends its fields to the schema.
            return Validated(self.given, self.made.get(only, {})).now(attributes(args[only]), {})
        return {name: as_shown(value) for name, value in args.items()}
