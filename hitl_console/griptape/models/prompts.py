"""Keeping the prompt that a model was sent: see core/runs/prompts.py."""

import json
import logging
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from griptape.artifacts import BaseArtifact, BlobArtifact, GenericArtifact
from griptape.common import (
    ActionCallMessageContent,
    ActionResultMessageContent,
    BaseMessageContent,
    PromptStack,
    TextMessageContent,
)
from griptape.tasks import ActionsSubtask
from griptape.tools import BaseTool

from hitl_console.base import logs
from hitl_console.core import masking
from hitl_console.core.models import Detail
from hitl_console.core.runs import prompts
from hitl_console.core.runs.prompts import Base, Block
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.griptape.activities import ToolActivity
from hitl_console.griptape.models import replies

logger = logging.getLogger(__name__)


def base_for(outer: Scope) -> Base:
    """What the next prompt in this scope is compared with. Only a resumed run has to read it."""
    attempt = outer.attempt
    if outer.key not in attempt.prompts:
        base = prompts.first_base(attempt.history)
        stored = (attempt.steps.get(key) for key in attempt.recorded[outer.key])
        turns = sorted((step for step in stored if step and step.kind == "model"), key=lambda step: step.pk)
        if turns:
            base = attempt.store(prompts.latest_base, attempt.run, [step.key for step in turns], base)
        attempt.prompts[outer.key] = base
    return attempt.prompts[outer.key]


def detail_of(
    outer: Scope, key: str, prompt: PromptStack | BaseArtifact, base: Base, *, is_native: bool
) -> tuple[list[Detail], Base]:
    """The row to store, and the base for the next turn."""
    stack = prompt if isinstance(prompt, PromptStack) else PromptStack.from_artifact(prompt)
    try:
        # Without native tools, the system prompt describes them.
        tools = [block for tool in stack.tools for block in _described(tool)] if is_native else []
        detail, base = prompts.difference(key, [*tools, *blocks_of(stack, outer.subject)], base)
    except Exception as error:
        # This runs the developer's schemas and artifacts, which must not cost the run a reply that it has.
        logger.warning("The prompt of step %s is not kept: %s", key, logs.masked(repr(error)))
        return [], base
    return [detail], base


def blocks_of(stack: PromptStack, task: object) -> Iterator[Block]:
    """The messages, without the arguments that the task's gates redact. Nothing else is masked."""
    for message in stack.messages:
        for content in message.content:
            yield block_of(message.role, content, task)


def block_of(role: str, content: BaseMessageContent, task: object) -> Block:
    artifact = content.artifact
    if isinstance(content, ActionCallMessageContent):
        call = artifact.value
        arguments = _without_redacted(task, call.name, call.path, call.input)
        return Block(role, "call", f"{call.name}.{call.path}", data=arguments)
    if isinstance(content, ActionResultMessageContent):
        return Block(role, "result", f"{content.action.name}.{content.action.path}", _text_of(artifact))
    if not isinstance(content, TextMessageContent):
        return Block(role, "attachment", text=_text_of(artifact))
    if role != "assistant":
        return Block(role, text=artifact.to_text())
    # With no thought in a reply, Griptape takes all of it for one, so that the calls stand there twice.
    parts = re.split(r"(?m)^(?=Actions:)", str(artifact))
    rewritten = (re.sub(ActionsSubtask.ACTIONS_PATTERN, partial(_rewritten, task), part) for part in parts)
    return Block(role, text="".join(rewritten))


def _text_of(artifact: BaseArtifact) -> str:
    if isinstance(artifact, BlobArtifact):
        return f"[{artifact.mime_type}, {len(artifact.value):,} bytes]"
    return f"[{type(artifact.value).__name__}]" if type(artifact) is GenericArtifact else artifact.to_text()


def _without_redacted(task: object, name: Any, path: Any, arguments: Any) -> Any:
    if not isinstance(arguments, dict):
        return arguments
    return masking.without_redacted(arguments, replies.redacted_names(task, name, path))


def _rewritten(task: object, written: re.Match[str]) -> str:
    """For calls that are written out. A short redacted value is known only by its argument's name."""
    calls = replies.written_calls(written[1])
    shown = [
        call | {"input": _without_redacted(task, call["name"], call["path"], call["input"])}
        if "input" in call
        else call
        for call in calls
    ]
    return written[0] if shown == calls else f"Actions: {json.dumps(shown, ensure_ascii=False)}"


def _described(tool: BaseTool) -> list[Block]:
    """Kept on the tool, as building its schemas takes longer than all the rest of a turn."""
    activities = tool.activities()
    names = [tool.activity_name(each) for each in activities]
    if vars(tool).get("_hitl_described", (None,))[0] != names:
        blocks = [
            Block(
                "system",
                "tool",
                f"{tool.name}.{name}",
                tool.activity_description(activity),
                ToolActivity(tool, activity).json_schema({}),
            )
            for name, activity in zip(names, activities, strict=True)
        ]
        vars(tool)["_hitl_described"] = names, blocks
    return vars(tool)["_hitl_described"][1]
