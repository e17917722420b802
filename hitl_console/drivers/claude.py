"""Claude, through Anthropic's Messages API."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from anthropic import Anthropic, BadRequestError
from attrs import Factory, define, field
from griptape.artifacts import BaseArtifact, ErrorArtifact, ImageArtifact, ImageUrlArtifact
from griptape.common import (
    ActionCallMessageContent,
    ActionResultMessageContent,
    AudioMessageContent,
    DeltaMessage,
    GenericMessageContent,
    Message,
    PromptStack,
    observable,
)
from griptape.drivers.prompt.anthropic import AnthropicPromptDriver
from griptape.drivers.prompt.base_prompt_driver import StructuredOutputStrategy
from griptape.tokenizers import BaseTokenizer, SimpleTokenizer
from griptape.utils.decorators import lazy_property

from hitl_console.drivers import messages

Json = dict[str, Any]

_THINKING = ("thinking", "redacted_thinking")
_CUT_OFF = ("max_tokens", "model_context_window_exceeded", "refusal")
_UNFINISHED = (None, "pause_turn", "schema_enforcement_failed")
_STALE_THINKING = re.compile(r"Invalid .?(signature|data).? in .?(redacted_)?thinking")
_SERIALIZABLE = {"serializable": True}


@define(kw_only=True)
class ClaudeDriver(messages.KeepsStreamedMeta, AnthropicPromptDriver):
    """Takes the arguments of Griptape's `AnthropicPromptDriver`, with defaults for a model that thinks."""

    max_tokens: int = field(default=16_000, metadata=_SERIALIZABLE)
    temperature: float | None = field(default=None, metadata=_SERIALIZABLE)
    # "tool" forces a call, which a model that thinks may reject.
    structured_output_strategy: StructuredOutputStrategy = field(
        default="rule",
        validator=AnthropicPromptDriver.validate_structured_output_strategy,
        metadata=_SERIALIZABLE,
    )
    # Griptape's makes a client of its own, without this driver's key or address.
    tokenizer: BaseTokenizer = Factory(
        lambda: SimpleTokenizer(characters_per_token=3, max_input_tokens=200_000, max_output_tokens=16_000)
    )

    @lazy_property()
    def client(self) -> Anthropic:
        # The SDK would sleep through a Retry-After of any length, in one of the worker's slots.
        return Anthropic(api_key=self.api_key, max_retries=0)

    @observable
    def try_run(self, prompt_stack: PromptStack) -> Message:
        return _reply_of(self._create(prompt_stack).to_dict(exclude_none=True))

    @observable
    def try_stream(self, prompt_stack: PromptStack) -> Iterator[DeltaMessage]:
        response = _StreamedResponse()
        with closing(self._create(prompt_stack, stream=True)) as stream:
            for event in stream:
                if text := response.add(event.to_dict(exclude_none=True)):
                    yield messages.text_delta(text, event.index)
        yield from messages.last_deltas(_reply_of(response.whole()), len(response.blocks))

    def _create(self, prompt_stack: PromptStack, **options: Any) -> Any:
        params = self._base_params(prompt_stack) | options
        try:
            return self.client.messages.create(**_with_usable_thinking(params))
        except BadRequestError as error:
            if not _STALE_THINKING.search(str(error)):
                raise
        # Thinking is bound to the prompt and tools that led to it, and a deploy may have changed those.
        for turn in params["messages"]:
            if isinstance(turn["content"], list):
                turn["content"] = [block for block in turn["content"] if block["type"] not in _THINKING]
        return self.client.messages.create(**_with_usable_thinking(params))

    def _base_params(self, prompt_stack: PromptStack) -> Json:
        settings = PromptStack(tools=prompt_stack.tools, output_schema=prompt_stack.output_schema)
        if system := "\n\n".join(message.to_text() for message in prompt_stack.system_messages):
            settings.add_system_message(system)
        params = super()._base_params(settings)
        # The SDK has no arguments for these, though older models take them.
        sampling = {name: params.pop(name, None) for name in ("temperature", "top_p", "top_k")}
        given = {name: value for name, value in sampling.items() if value is not None}
        return params | {
            "messages": _turns_of(prompt_stack),
            "extra_body": given | params.get("extra_body", {}),
        }


class _StreamedResponse:
    """Gathers a stream's events into the response that would have come whole."""

    def __init__(self) -> None:
        self.blocks: dict[int, Json] = {}
        self.inputs: dict[int, str] = defaultdict(str)
        self.usage: Json = {}
        self.stop_reason: str | None = None

    def add(self, event: Json) -> str:
        """Gives the text that the event adds to the reply."""
        match event:
            case {"type": "message_start", "message": {"usage": usage}}:
                self.usage = usage
            case {"type": "message_delta", "delta": delta}:
                self.usage |= event.get("usage", {})
                self.stop_reason = delta.get("stop_reason", self.stop_reason)
            case {"index": index, "content_block": block}:
                self.blocks[index] = block
                return block.get("text", "")
            case {"index": index, "delta": {"partial_json": part}}:
                self.inputs[index] += part
            case {"index": index, "delta": {"citation": citation}}:
                self.blocks[index].setdefault("citations", []).append(citation)
            case {"index": index, "delta": delta}:
                for name in delta.keys() & {"text", "thinking", "signature"}:
                    self.blocks[index][name] = self.blocks[index].get(name, "") + delta[name]
                return delta.get("text", "")
        return ""

    def whole(self) -> Json:
        for index, written in self.inputs.items():
            try:
                self.blocks[index]["input"] = json.loads(written or "{}")
            except ValueError:
                # The console runs no call of a reply that was cut off, and says why.
                if self.stop_reason not in _CUT_OFF:
                    raise messages.UnfinishedReply("A tool call's arguments broke off.") from None
        return {"content": list(self.blocks.values()), "usage": self.usage, "stop_reason": self.stop_reason}


def _reply_of(response: Json) -> Message:
    if (reason := response.get("stop_reason")) in _UNFINISHED:
        raise messages.UnfinishedReply(f"The reply broke off ({reason or 'no stop reason'}).")
    blocks, tokens = response["content"], response["usage"]
    uses = [block for block in blocks if block["type"] == "tool_use"]
    calls = [messages.call_of(use["id"], use["name"], use["input"]) for use in uses]
    if calls:
        # A copy, as Griptape and tools may change a call's arguments in place.
        calls[0].meta["blocks"] = json.loads(json.dumps(blocks))
    read, written = tokens.get("cache_read_input_tokens", 0), tokens.get("cache_creation_input_tokens", 0)
    usage = messages.usage_of(
        tokens["input_tokens"] + read + written,
        tokens["output_tokens"],
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=tokens.get("cache_creation", {}).get("ephemeral_1h_input_tokens"),
    )
    return messages.reply_of([block["text"] for block in blocks if block["type"] == "text"], calls, usage)


def _turns_of(prompt: PromptStack) -> list[Json]:
    turns: list[Json] = []
    for message in prompt.messages:
        if message.is_system():
            continue
        content: str | list[Json]
        if message.is_text():
            content = message.to_text() if message.to_text().strip() else ""
        else:
            kept = next((call.meta.get("blocks") for call in messages.calls_in(message)), None)
            content = _without_blank_text(map(dict, kept or map(_block_of, message.content)))
        # The API refuses an empty message, such as an earlier turn's empty output.
        if content:
            turns.append({"role": "assistant" if message.is_assistant() else "user", "content": content})
    _give_unique_ids(
        [block for turn in turns if isinstance(turn["content"], list) for block in turn["content"]]
    )
    return turns


def _block_of(content: Any) -> Json:
    artifact = content.artifact
    if isinstance(content, ActionCallMessageContent):
        call = artifact.value
        return {"type": "tool_use", "id": call.tag, "name": call.to_native_tool_name(), "input": call.input}
    if isinstance(content, ActionResultMessageContent):
        return {
            "type": "tool_result",
            "tool_use_id": content.action.tag,
            "content": _without_blank_text(map(_text_or_image, messages.flattened(artifact)))
            or [{"type": "text", "text": "(empty)"}],
            "is_error": isinstance(artifact, ErrorArtifact),
        }
    if isinstance(content, GenericMessageContent) and isinstance(artifact.value, dict):
        return artifact.value
    if isinstance(content, AudioMessageContent):
        raise ValueError("Unsupported prompt stack content type: Claude takes no audio.")
    return _text_or_image(artifact)


def _text_or_image(artifact: BaseArtifact) -> Json:
    if isinstance(artifact, ImageArtifact):
        source = {"type": "base64", "media_type": artifact.mime_type, "data": artifact.base64}
        return {"type": "image", "source": source}
    if isinstance(artifact, ImageUrlArtifact):
        return {"type": "image", "source": {"type": "url", "url": artifact.value}}
    return {"type": "text", "text": artifact.to_text()}


def _without_blank_text(blocks: Iterator[Json]) -> list[Json]:
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


def _give_unique_ids(blocks: list[Json]) -> None:
    """Calls that another model made, or that were read from a file, may share a tag or have an odd one."""
    taken: set[str] = set()
    unanswered: dict[str, list[str]] = defaultdict(list)
    for block in blocks:
        if block["type"] == "tool_use":
            tag = block["id"]
            if tag in taken or not re.fullmatch(r"[\w-]+", tag, re.ASCII):
                block["id"] = f"hitl_call_{len(taken)}"
            taken.add(block["id"])
            unanswered[tag].append(block["id"])
        elif block["type"] == "tool_result" and (ids := unanswered[block["tool_use_id"]]):
            block["tool_use_id"] = ids.pop(0)


def _with_usable_thinking(params: Json) -> Json:
    """With a thinking budget, a tool loop must begin with thinking. One that did not goes on without."""
    if params.get("thinking", {}).get("type") != "enabled":
        return params
    opening = None
    for turn in reversed(params["messages"]):
        kinds = (
            [block["type"] for block in turn["content"]] if isinstance(turn["content"], list) else ["text"]
        )
        if turn["role"] == "assistant":
            opening = kinds[0]
        elif "tool_result" not in kinds:
            break
    return params if opening in (None, *_THINKING) else params | {"thinking": {"type": "disabled"}}
