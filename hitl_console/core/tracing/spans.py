"""A span as plain data, which one process can store and another can send days later."""

import secrets
import time
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

# The attributes that hold what people, models and tools wrote. Each is left out unless content is asked for.
CONTENT = (
    "gen_ai.input.",
    "gen_ai.output.messages",
    "gen_ai.system_instructions",
    "gen_ai.prompt",
    "gen_ai.completion",
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.call.result",
    "exception.message",
    "exception.stacktrace",
    "hitl.content.",
)


@dataclass(frozen=True)
class Span:
    """Ids are hexadecimal, and times are nanoseconds since 1970."""

    trace_id: str
    parent_id: str = ""
    is_sampled: bool = True
    # The caller's `tracestate` header.
    state: str = ""
    # Not from `random`, which a tool may seed.
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    started_at: int = field(default_factory=time.time_ns)
    name: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)

    def child(self, **fields: Any) -> "Span":
        return Span(self.trace_id, self.id, self.is_sampled, self.state, **fields)

    def sibling(self, **fields: Any) -> "Span":
        """A span with no parent can have none, so that gets a child."""
        return replace(self.child(**fields), parent_id=self.parent_id or self.id)

    def with_attributes(self, attributes: dict[str, Any]) -> "Span":
        known = {name: value for name, value in attributes.items() if value not in (None, "")}
        return replace(self, attributes=self.attributes | known)


def nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1_000_000) * 1000


def messages(role: str, text: str, **more: str) -> list[dict[str, Any]]:
    """One text, in the shape of `gen_ai.input.messages` and `gen_ai.output.messages`."""
    return [{"role": role, "parts": [{"type": "text", "content": text}], **more}]
