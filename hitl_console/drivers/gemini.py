"""Gemini, through Google's Gen AI SDK."""

from base64 import urlsafe_b64decode
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from attrs import define, field
from google.genai import Client, types
from griptape.artifacts import BaseArtifact, BlobArtifact, ErrorArtifact, ImageArtifact, ImageUrlArtifact
from griptape.common import (
    ActionCallMessageContent,
    ActionResultMessageContent,
    DeltaMessage,
    GenericMessageContent,
    Message,
    PromptStack,
    observable,
)
from griptape.drivers.prompt.google import GooglePromptDriver
from griptape.tools import BaseTool
from griptape.utils.decorators import lazy_property

from hitl_console.drivers import messages

# Google's placeholder for a call that Gemini did not sign. Decoded, because the SDK encodes what it sends.
_UNSIGNED = urlsafe_b64decode("skip_thought_signature_validator")
# After any of these, the text so far may only announce a call that never came.
_UNFINISHED = (
    None,
    "OTHER",
    "MALFORMED_FUNCTION_CALL",
    "MALFORMED_RESPONSE",
    "MISSING_THOUGHT_SIGNATURE",
    "TOO_MANY_TOOL_CALLS",
    "UNEXPECTED_TOOL_CALL",
)
_TIMEOUT_MS = 600_000


@define(kw_only=True)
class GeminiDriver(messages.KeepsStreamedMeta, GooglePromptDriver):
    """Takes the arguments of Griptape's `GooglePromptDriver`."""

    # Gemini 3 may loop at a temperature below its own default.
    temperature: float | None = field(default=None, metadata={"serializable": True})

    @lazy_property()
    def client(self) -> Client:
        # The SDK has no timeout of its own.
        return Client(api_key=self.api_key, http_options={"timeout": _TIMEOUT_MS})

    @observable
    def try_run(self, prompt_stack: PromptStack) -> Message:
        return _reply_of([self.client.models.generate_content(**self._request(prompt_stack))])

    @observable
    def try_stream(self, prompt_stack: PromptStack) -> Iterator[DeltaMessage]:
        chunks = []
        for chunk in self.client.models.generate_content_stream(**self._request(prompt_stack)):
            chunks.append(chunk)
            if text := _text_in(_parts_in(chunk)):
                yield messages.text_delta(text)
        yield from messages.last_deltas(_reply_of(chunks), 1)

    def _request(self, prompt_stack: PromptStack) -> dict[str, Any]:
        config = types.GenerateContentConfig(**self._base_params(prompt_stack))
        return {"model": self.model, "contents": _contents_of(prompt_stack), "config": config}

    def _base_params(self, prompt_stack: PromptStack) -> dict[str, Any]:
        defaults = {
            "stop_sequences": [] if self.use_native_tools else self.tokenizer.stop_sequences,
            "automatic_function_calling": {"disable": True},
        }
        return super()._base_params(prompt_stack) | {
            name: self.extra_params.get(name, value) for name, value in defaults.items()
        }

    def _GooglePromptDriver__to_google_tools(self, tools: list[BaseTool]) -> list[types.Tool]:
        """As JSON Schema. Griptape's conversion fails on nested models and on constants."""
        declarations = []
        for tool in tools:
            for activity in tool.activities():
                schema = tool.to_activity_json_schema(activity, "Parameters Schema")
                declaration = types.FunctionDeclaration(
                    name=tool.to_native_tool_name(activity),
                    description=tool.activity_description(activity),
                    parameters_json_schema={
                        key: schema[key] for key in schema if key not in ("$id", "$schema")
                    },
                )
                declarations.append(declaration)
        return [types.Tool(function_declarations=declarations)]


def _parts_in(chunk: types.GenerateContentResponse) -> list[types.Part]:
    content = chunk.candidates[0].content if chunk.candidates else None
    return (content.parts or []) if content else []


def _text_in(parts: list[types.Part]) -> str:
    return "".join(part.text for part in parts if part.text and not part.thought)


def _reply_of(chunks: list[types.GenerateContentResponse]) -> Message:
    """Takes a whole response, or all of a stream."""
    reasons = [chunk.candidates[0].finish_reason for chunk in chunks if chunk.candidates]
    reasons += [chunk.prompt_feedback.block_reason and "BLOCKED" for chunk in chunks if chunk.prompt_feedback]  # type: ignore[misc]
    reason = next((getattr(each, "value", each) for each in reversed(reasons) if each), None)
    if reason in _UNFINISHED:
        raise messages.UnfinishedReply(f"The reply broke off ({reason or 'no stop reason'}).")
    parts = [part for chunk in chunks for part in _parts_in(chunk)]
    calls = [
        messages.call_of(
            call.id or call.name or "",
            call.name or "",
            call.args or {},
            id=call.id,
            signature=part.thought_signature,
        )
        for part in parts
        if (call := part.function_call)
    ]
    signatures = [
        part.thought_signature for part in parts if part.thought_signature and not part.function_call
    ]
    if calls and signatures:
        calls[0].meta["text_signature"] = signatures[-1]
    return messages.reply_of([_text_in(parts)], calls, _usage_in(chunks))


def _usage_in(chunks: list[types.GenerateContentResponse]) -> Message.Usage:
    tokens: dict[str, int] = {}
    for chunk in chunks:
        # Each has running totals, but not always all of them.
        tokens |= chunk.usage_metadata.model_dump(exclude_none=True) if chunk.usage_metadata else {}
    if "prompt_token_count" not in tokens:
        return Message.Usage()
    return messages.usage_of(
        tokens["prompt_token_count"] + tokens.get("tool_use_prompt_token_count", 0),
        tokens.get("candidates_token_count", 0) + tokens.get("thoughts_token_count", 0),
        cache_read_tokens=tokens.get("cached_content_token_count"),
    )


def _contents_of(prompt: PromptStack) -> list[types.Content]:
    contents = []
    # The ids of calls that have no result yet, by tag. Calls of one function may share a tag.
    unanswered: dict[str, list[str | None]] = defaultdict(list)
    for message in prompt.messages:
        if message.is_system():
            continue
        results: list[types.Part] = []
        parts: list[types.Part] = []
        for content in message.content:
            if isinstance(content, ActionResultMessageContent):
                ids = unanswered[content.action.tag]
                results.append(_result_of(content, ids.pop(0) if ids else None))
                images = [
                    each for each in messages.flattened(content.artifact) if isinstance(each, ImageArtifact)
                ]
                parts += map(_text_or_media, images)
            elif (part := _part_of(content)).text != "":
                parts.append(part)
        for call in messages.calls_in(message):
            unanswered[call.value.tag].append(call.meta.get("id"))
        _sign(parts, message)
        if results or parts:
            role = "model" if message.is_assistant() else "user"
            contents.append(types.Content(role=role, parts=[*results, *parts]))
    return contents


def _part_of(content: Any) -> types.Part:
    artifact = content.artifact
    if isinstance(content, ActionCallMessageContent):
        call = types.FunctionCall(
            id=artifact.meta.get("id"), name=artifact.value.to_native_tool_name(), args=artifact.value.input
        )
        return types.Part(function_call=call, thought_signature=artifact.meta.get("signature"))
    if isinstance(content, GenericMessageContent) and not isinstance(artifact.value, str):
        # Such as a file that was uploaded.
        return types.UserContent(parts=[artifact.value]).parts[0]
    if isinstance(artifact, ImageUrlArtifact):
        raise ValueError("Unsupported image artifact type: Gemini takes an image's bytes, not its URL.")
    return _text_or_media(artifact)


def _text_or_media(artifact: BaseArtifact) -> types.Part:
    if isinstance(artifact, BlobArtifact):
        return types.Part.from_bytes(data=artifact.value, mime_type=artifact.mime_type)
    return types.Part(text=artifact.to_text())


def _result_of(content: ActionResultMessageContent, call_id: str | None) -> types.Part:
    key = "error" if isinstance(content.artifact, ErrorArtifact) else "output"
    response = types.FunctionResponse(
        id=call_id, name=content.action.to_native_tool_name(), response={key: content.artifact.to_text()}
    )
    return types.Part(function_response=response)


def _sign(parts: list[types.Part], message: Message) -> None:
    """Gemini 3 refuses a turn whose first call has no signature. It signs none of the others."""
    if calls := messages.calls_in(message):
        first = next(part for part in parts if part.function_call)
        first.thought_signature = first.thought_signature or _UNSIGNED
        if parts[0].text:
            parts[0].thought_signature = calls[0].meta.get("text_signature")
