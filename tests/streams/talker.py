"""An agent whose model writes what its context says, and stops where that says."""

import os
import time
from pathlib import Path

from attrs import define
from griptape.common import DeltaMessage, TextDeltaMessageContent
from griptape.structures import Agent
from griptape.tasks import PromptTask

from hitl_console import current_run, register
from hitl_console.testing import ScriptedPromptDriver


@define
class Talker(ScriptedPromptDriver):
    def try_stream(self, prompt_stack):
        """Each of `tries` lists tokens. None is an outage, and [name] waits for `ledger.release`."""
        run, ledger = current_run(), os.environ["HITL_TEST_LEDGER"]
        tried = Path(f"{ledger}.{run.id}")
        with tried.open("a") as file:
            file.write(".")
        for token in run.context["tries"][tried.stat().st_size - 1]:
            if token is None:
                raise ConnectionError("The model hung up")
            if isinstance(token, str):
                yield DeltaMessage(content=TextDeltaMessageContent(token))
            while isinstance(token, list) and not Path(f"{ledger}.{token[0]}").exists():
                time.sleep(0.02)


@register("talker")
def talker():
    driver = Talker([], stream=True, max_attempts=2, min_retry_delay=0, max_retry_delay=0)
    return Agent(tasks=[PromptTask(prompt_driver=driver)])
