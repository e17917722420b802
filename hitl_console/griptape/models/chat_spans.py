"""A model call's span, by OpenTelemetry's conventions for generative AI."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from griptape.artifacts import BaseArtifact
from griptape.common import ActionCallMessageContent, ActionResultMessageContent, Message, PromptStack
from griptape.drivers.prompt import BasePromptDriver

from hitl_console.engine.attempts import spans
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.griptape.models import prompts, replies

# By how the name of a driver's class begins.
_PROVIDERS = {
    "AmazonBedrock": "aws.bedrock",
    "Anthropic": "anthropic",
    "AzureOpenAi": "azure.ai.openai",
    "Cohere": "cohere",
    "Google": "gcp.gen_ai",
    "Grok": "x_ai",
    "OpenAi": "openai",
    "Perplexity": "perplexity",
}


def traced(
    scope: Scope, prompt: PromptStack | BaseArtifact, ask: Callable[[], tuple[Message, bool]]
) -> tuple[Message, bool]:
    """`ask` gives the reply, and whether the token limit ended it."""
    if not scope.attempt.span:
        return ask()
    driver, task = scope.subject, scope.parent and scope.parent.subject
    asked = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider_of(driver),
        "gen_ai.request.model": str(driver.model),
        "gen_ai.request.temperature": driver.temperature,
        "gen_ai.request.max_tokens": driver.max_tokens,
        "gen_ai.request.stream": driver.stream or None,
    }
    with spans.recording(scope, f"chat {driver.model}", asked) as span:
        try:
            reply, is_cut = ask()
        finally:
            # Only now, as the driver may add to the prompt.
            if span.has_content:
                stack = prompt if isinstance(prompt, PromptStack) else PromptStack.from_artifact(prompt)
                span.set({"gen_ai.input.messages": _messages(stack.messages, task)})
        reason = "length" if is_cut else "tool_call" if any(replies.calls_in(reply)) else "stop"
        used = {"input": reply.usage.input_tokens, "output": reply.usage.output_tokens}
        span.set({f"gen_ai.usage.{way}_tokens": int(n) for way, n in used.items() if n is not None})
        span.set({"gen_ai.response.finish_reasons": (reason,)})
        if span.has_content:
            span.set({"gen_ai.output.messages": _messages([reply], task, finish_reason=reason)})
    return reply, is_cut


def provider_of(driver: BasePromptDriver) -> str:
    names = [cls.__name__ for cls in type(driver).__mro__ if cls.__module__.startswith("griptape.")]
    known = (provider for name in names for start, provider in _PROVIDERS.items() if name.startswith(start))
    return next(known, type(driver).__name__.removesuffix("Driver").removesuffix("Prompt").lower())


def _messages(messages: list[Message], task: object, **more: str) -> list[dict[str, Any]] | None:
    # This runs the developer's artifacts, which must not cost the run a reply that it has.
    with suppress(Exception):
        return [_message(each, task) | more for each in messages]
    return None


def _message(message: Message, task: object) -> dict[str, Any]:
    parts: list[dict[str, Any]] = []
    for content in message.content:
        block = prompts.block_of(message.role, content, task)
        if isinstance(content, ActionCallMessageContent):
            tag = content.artifact.value.tag
            parts.append({"type": "tool_call", "id": tag, "name": block.name, "arguments": block.data})
        elif isinstance(content, ActionResultMessageContent):
            parts.append({"type": "tool_call_response", "id": content.action.tag, "response": block.text})
        else:
            parts.append({"type": "text", "content": block.text})
    is_result = message.has_any_content_type(ActionResultMessageContent)
    return {"role": "tool" if is_result else message.role, "parts": parts}
