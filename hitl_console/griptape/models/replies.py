"""The calls in a model's message, whether it makes them natively or writes them out, as in ReAct."""

import json
import re
from collections.abc import Iterator
from typing import Any

from griptape.common import ActionCallMessageContent, Message
from griptape.tasks import ActionsSubtask

from hitl_console.engine.gates.declarations import gate_of
from hitl_console.griptape.activities import tools_of


def calls_in(reply: Message) -> Iterator[tuple[Any, Any, Any]]:
    """Each call's tool, activity and arguments. A model may put anything in any of them."""
    for content in reply.get_content_type(ActionCallMessageContent):
        action = content.artifact.value
        yield action.name, action.path, action.input
    for written in re.findall(ActionsSubtask.ACTIONS_PATTERN, reply.to_text()):
        yield from ((call["name"], call["path"], call.get("input", {})) for call in written_calls(written))


def written_calls(written: str) -> list[dict[str, Any]]:
    """Empty if the text is no list of calls. Griptape tells the model what is wrong with it."""
    try:
        calls = json.loads(written, strict=False)
    except ValueError:
        return []
    return [call for call in calls if isinstance(call, dict) and {"name", "path"} <= call.keys()]


def words_in(reply: Message, *, is_native: bool) -> str:
    return reply.to_text() if is_native else reply.to_text().partition("Actions:")[0].strip()


def redacted_names(task: object, name: Any, path: Any) -> tuple[str, ...]:
    tool = next((each for each in tools_of(task) if each.name == name), None)
    gate = gate_of(getattr(tool, str(path), None))  # type: ignore[arg-type]
    return tuple(gate.redact) if gate else ()
