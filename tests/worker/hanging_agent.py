"""An agent whose model never answers the first time that a worker asks."""

import threading

from griptape.structures import Agent

from hitl_console import register
from hitl_console.testing import ScriptedPromptDriver

_first = threading.Semaphore()


def _reply(turn):
    if _first.acquire(blocking=False):
        threading.Event().wait()
    return "Awake."


@register("hanging")
def hanging():
    return Agent(prompt_driver=ScriptedPromptDriver(_reply))
