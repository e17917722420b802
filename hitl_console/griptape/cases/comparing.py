"""Whether a call that an agent makes today is one that a case has recorded."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from griptape.utils import remove_null_values_in_dict_recursively as without_nulls

from hitl_console.base.secrecy import MASK
from hitl_console.base.values import changed_names, map_leaves, same_json, whole_numbers
from hitl_console.core import masking
from hitl_console.griptape.activities import ToolActivity, tools_of
from hitl_console.griptape.cases.files import Arguments, Case
from hitl_console.griptape.cases.trials import CannotRun

# Inside a text, a mask stands for one secret: not for a variable, nor for more commands.
_SECRET = r"""[^\s$;&|`'"<>()]+"""


def activity_of(task: object, name: str) -> ToolActivity | None:
    found = (ToolActivity(tool, each) for tool in tools_of(task) for each in tool.activities())
    return next((each for each in found if f"{each.tool_name}.{each.name}" == name), None)


def schema_of(activity: ToolActivity) -> dict[str, Any]:
    """Empty if JSON Schema cannot describe it."""
    with suppress(Exception):
        return activity.json_schema({}) or {}
    return {}


def is_unknown(schema: dict[str, Any], name: str) -> bool:
    return name not in schema.get("properties", [name]) and not schema.get("additionalProperties")


def differences(
    activity: ToolActivity, recorded: Arguments, made: Arguments, ignore: Collection[str] = ()
) -> list[str]:
    """The arguments that differ, as today's schema reads them."""
    # Griptape drops nulls before a tool sees them.
    made = without_nulls(made)
    ignored = {name: made[name] for name in ignore if name in made}
    pair = [without_nulls(_unmasked(recorded, made)) | ignored, made]
    try:
        pair = [_as_read(activity, each) for each in pair]
    except Exception:
        # The schema refuses one of them, perhaps only for a number in quotes.
        pair = [map_leaves(whole_numbers(each), str) for each in pair]
    return [name for name in changed_names(*pair) if name not in ignore]


def require_comparable(activity: ToolActivity, case: Case) -> None:
    """With its arguments renamed, the same mistake would pass for another call."""
    name, asked, schema = case.call.tool, case.call.arguments, schema_of(activity)
    for gone in without_nulls(asked).keys() - set(case.ignore):
        if is_unknown(schema, gone):
            raise CannotRun(f"{name} no longer has the argument {gone!r}.")
    for named in (case.edit.keys() | case.ignore) - asked.keys():
        if is_unknown(schema, named):
            raise CannotRun(f"The case's `edit` or `ignore` names {named!r}, which {name} does not have.")
    for new in set(schema.get("required", ())) - asked.keys() - set(case.ignore):
        raise CannotRun(f"{name} now needs the argument {new!r}, which the case lacks.")
    if case.decision == "edited" and same_json(_unmasked(asked | case.edit, asked), asked):
        raise CannotRun("The edit changes nothing that can be seen through the masks.")


def _as_read(activity: ToolActivity, given: Arguments) -> Arguments:
    """With the defaults filled in, other than those that are new each time."""
    reading = activity.read(given)
    varying = {default.path[0] for default in reading.left_out if not default.is_constant}
    read = reading.parsed or reading.shown
    return {name: given.get(name) if name in varying else value for name, value in read.items()}


def _unmasked(recorded: Any, made: Any) -> Any:
    """With today's value wherever that fits a masked one."""
    if isinstance(recorded, dict) and isinstance(made, dict):
        return {
            name: _unmasked(each, made[name]) if name in made else each for name, each in recorded.items()
        }
    if isinstance(recorded, list) and isinstance(made, list) and len(recorded) == len(made):
        return list(map(_unmasked, recorded, made))
    if not (isinstance(recorded, str) and MASK in recorded):
        return recorded
    pattern = _SECRET.join(map(re.escape, recorded.split(MASK)))
    fits = recorded in (MASK, masking.scrub(made)) or re.fullmatch(pattern, str(made))
    return made if fits else recorded
