"""Why a model stopped. Griptape's drivers drop that, so it is read from the SDK's response on its way."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from wrapt import ObjectProxy

from hitl_console.base.context import setting

_REASON_PATHS = (
    "choices.0.finish_reason",  # OpenAI
    "stop_reason",  # Anthropic
    "delta.stop_reason",
    "stopReason",  # Bedrock
    "messageStop.stopReason",
    "candidates.0.finish_reason",  # Gemini
)
_BLOCKS = frozenset(
    {"content_filter", "refusal", "content_filtered", "guardrail_intervened", "safety", "recitation"}
    | {"blocklist", "prohibited_content", "spii", "language", "image_safety", "image_prohibited_content"}
    | {"image_recitation", "escalation", "model_armor", "pup_limited_disabled"}
)
_LIMITS = ("length", "max_tokens", "model_context_window_exceeded")


@dataclass
class Stop:
    """Why the driver's latest response stopped. It stays blank if the driver's SDK is not known."""

    reason: str = ""
    refusal: list[str] = field(default_factory=list)
    prompt_blocked: bool = False
    only_masked: bool = False

    @property
    def is_block(self) -> bool:
        return self.prompt_blocked or bool(self.refusal) or (self.reason in _BLOCKS and not self.only_masked)

    @property
    def is_limit(self) -> bool:
        return self.reason in _LIMITS

    def clear(self) -> None:
        self.reason, self.refusal, self.prompt_blocked, self.only_masked = "", [], False, False

    def note_usage(self, used: float | None, allowed: int | None) -> None:
        """Where no SDK has given a reason, a reply that took all its tokens was cut off."""
        if not self.reason and allowed and (used or 0) >= allowed:
            self.reason = "max_tokens"

    def note(self, part: Any) -> None:
        """Takes a whole response, or one event of a stream."""
        block = _at(part, "prompt_feedback.block_reason")
        self.prompt_blocked |= bool(block)
        if reason := block or _first(part, *_REASON_PATHS):
            self.reason = str(getattr(reason, "value", reason)).lower()
        if words := _first(part, "choices.0.message.refusal", "choices.0.delta.refusal"):
            self.refusal.append(str(words))
        # A Bedrock guardrail gives the same reason when it has only masked personal data.
        if trace := _first(part, "trace.guardrail", "metadata.trace.guardrail"):
            self.only_masked = "'ANONYMIZED'" in str(trace) and "'BLOCKED'" not in str(trace)


# Not kept on the client, which runs in other threads may share.
_stop: ContextVar[Stop | None] = ContextVar("hitl_model_stop", default=None)


def watching() -> AbstractContextManager[Stop]:
    return setting(_stop, Stop())


def forget() -> None:
    """A driver that wraps others is about to ask one, so what the last one said no longer counts."""
    if stop := _stop.get():
        stop.clear()


def send(method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a method of an SDK's client, and note why its response stopped."""
    stop = _stop.get()
    if stop is None:
        return method(*args, **kwargs)
    stop.clear()
    response = method(*args, **kwargs)
    if isinstance(response, dict) and "stream" in response:
        return response | {"stream": _WatchedStream(response["stream"], stop)}
    if isinstance(response, Iterator):
        return _WatchedStream(response, stop)
    stop.note(response)
    return response


class _WatchedStream(ObjectProxy):
    def __init__(self, stream: Any, stop: Stop) -> None:
        super().__init__(stream)
        self._self_stop = stop

    def __iter__(self) -> Iterator[Any]:
        for event in self.__wrapped__:
            self._self_stop.note(event)
            yield event


def _first(value: Any, *paths: str) -> Any:
    return next(filter(None, (_at(value, path) for path in paths)), None)


def _at(value: Any, path: str) -> Any:
    for name in path.split("."):
        if isinstance(value, list):
            value = value[0] if value else None
        else:
            value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return value
