"""The examples' model: a real one when HITL_MODEL names it, else a script."""

import os
from collections.abc import Callable
from typing import Any

from griptape.drivers.prompt import BasePromptDriver
from griptape.drivers.prompt.openai import OpenAiChatPromptDriver

from hitl_console.testing import ScriptedPromptDriver, Turn


def model(script: Callable[[Turn], Any]) -> BasePromptDriver:
    name = os.environ.get("HITL_MODEL", "").strip()
    if not name:
        return ScriptedPromptDriver(script)
    # OPENAI_BASE_URL points this at any compatible server. For another provider, return its driver here.
    return OpenAiChatPromptDriver(model=name, api_key=os.environ.get("OPENAI_API_KEY") or "none")
