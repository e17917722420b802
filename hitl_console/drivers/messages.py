"""Griptape's messages as both drivers build and read them, streamed or not."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from attrs import define, field
from griptape.artifacts import ActionArtifact, BaseArtifact, ListArtifact, TextArtifact
from griptape.common import (
    ActionCallDeltaMessageContent,
    ActionCallMessageContent,
    BaseDeltaMessageContent,
    DeltaMessage,
    Message,
    TextDeltaMessageContent,
    TextMessageContent,
    ToolAction,
)


class UnfinishedReply(RuntimeError):
    """What arrived is not the model's whole reply. Another try may do better."""


def call_of(tag: str, native_name: str, arguments: dict[str, Any], **meta: Any) -> ActionArtifact:
    """The console stores `meta`, and puts it back on the call in later prompts."""
    name, path = ToolAction.from_native_tool_name(native_name)
    return ActionArtifact(ToolAction(tag=tag, name=name, path=path, input=arguments), meta=meta)


def usage_of(input_tokens: int | None, output_tokens: int | None, **cached: int | None) -> Message.Usage:
    """`cached` says how many of the input tokens were read from a cache, or written to one."""
    usage = Message.Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    # With a subclass, a journal would open only where these drivers are loaded.
    vars(usage).update({name: tokens for name, tokens in cached.items() if tokens})
    return usage


def reply_of(texts: Iterable[str], calls: Iterable[ActionArtifact], usage: Message.Usage) -> Message:
    words = [TextMessageContent(TextArtifact(text)) for text in texts if text]
    return Message([*words, *map(ActionCallMessageContent, calls)], role=Message.ASSISTANT_ROLE, usage=usage)


def calls_in(message: Message) -> list[ActionArtifact]:
    return [content.artifact for content in message.get_content_type(ActionCallMessageContent)]


def flattened(result: BaseArtifact) -> list[BaseArtifact]:
    if isinstance(result, ListArtifact):
        return [part for item in result.value for part in flattened(item)]
    return [result]


@define
class _Ending(BaseDeltaMessageContent):
    reply: Message = field(kw_only=True)
    # Griptape groups deltas by this, and no block has it.
    index: int = field(default=-1, kw_only=True)


def text_delta(text: str, index: int = 0) -> DeltaMessage:
    return DeltaMessage(content=TextDeltaMessageContent(text, index=index))


def last_deltas(reply: Message, next_index: int) -> Iterator[DeltaMessage]:
    """What follows the text of a stream: each call, whole, and then the reply itself."""
    for index, call in enumerate((call.value for call in calls_in(reply)), next_index):
        arguments = json.dumps(call.input)
        yield DeltaMessage(
            content=ActionCallDeltaMessageContent(
                index=index, tag=call.tag, name=call.name, path=call.path, partial_input=arguments
            )
        )
    yield DeltaMessage(content=_Ending(reply=reply), usage=reply.usage)


class KeepsStreamedMeta:
    """Griptape builds a streamed reply from deltas, which have no room for signatures or cached tokens."""

    def _BasePromptDriver__build_message(self, blocks: list[list[Any]], usage: Message.Usage) -> Message:
        ending = next((block[0] for block in blocks if isinstance(block[0], _Ending)), None)
        if ending is None:  # A subclass streams in its own way.
            return super()._BasePromptDriver__build_message(blocks, usage)  # type: ignore[misc]
        texts = [block for block in blocks if isinstance(block[0], TextDeltaMessageContent)]
        joined = ["".join(delta.text for delta in block) for block in texts]
        return reply_of(joined, calls_in(ending.reply), ending.reply.usage)
