"""An agent whose model waits for a signal, and then writes at a steady pace. Its first word is the time."""

import time
from collections.abc import Iterator
from pathlib import Path

from attrs import define
from griptape.common import DeltaMessage, PromptStack, TextDeltaMessageContent
from griptape.structures import Agent
from griptape.tasks import PromptTask

from hitl_console import current_run, register
from hitl_console.testing import ScriptedPromptDriver

TOKENS, TOKENS_PER_SECOND = 100, 25


@define
class Steady(ScriptedPromptDriver):
    def try_stream(self, prompt_stack: PromptStack) -> Iterator[DeltaMessage]:
        context = current_run().context
        while not (signal := Path(context["signal"])).exists():
            time.sleep(1)
        time.sleep(max(signal.stat().st_mtime + context["delay"] - time.time(), 0))
        yield DeltaMessage(content=TextDeltaMessageContent(f"{time.time():.4f} "))
        for _ in range(TOKENS):
            time.sleep(1 / TOKENS_PER_SECOND)
            yield DeltaMessage(content=TextDeltaMessageContent("word "))


@register("chat")
def chat() -> Agent:
    return Agent(tasks=[PromptTask(prompt_driver=Steady([], stream=True))])
