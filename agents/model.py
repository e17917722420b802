"""The examples' model: a real one when HITL_MODEL names it, else a script."""

import os
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

from attrs import define, field
from griptape.common import DeltaMessage, PromptStack, TextDeltaMessageContent
from griptape.drivers.prompt import BasePromptDriver
from griptape.drivers.prompt.openai import OpenAiChatPromptDriver

from hitl_console.testing import ScriptedPromptDriver, Turn


@define
class PacedPromptDriver(ScriptedPromptDriver):
    """Streams its script word by word, slowly enough to watch."""

    stream: bool = field(default=True, kw_only=True)

    def try_stream(self, prompt_stack: PromptStack) -> Iterator[DeltaMessage]:
        for delta in super().try_stream(prompt_stack):
            if not isinstance(delta.content, TextDeltaMessageContent):
                yield delta
                continue
            for word in re.split(r"(?= )", delta.content.text):
                time.sleep(0.08)
                yield DeltaMessage(content=TextDeltaMessageContent(word, index=delta.content.index))


def model(script: Callable[[Turn], Any], *, stream: bool = False) -> BasePromptDriver:
    name = os.environ.get("HITL_MODEL", "").strip()
    if not name:
        return PacedPromptDriver(script) if stream else ScriptedPromptDriver(script)
    # OPENAI_BASE_URL points this at any compatible server. For another provider, return its driver here.
    return OpenAiChatPromptDriver(
        model=name, api_key=os.environ.get("OPENAI_API_KEY") or "none", stream=stream
    )
