import os

from griptape.structures import Agent

from hitl_console import current_run, gate, register

from .puppet import Shop


def real_driver():
    """Griptape's own OpenAI driver, at the address in OPENAI_BASE_URL."""
    from griptape.drivers.prompt.openai import OpenAiChatPromptDriver

    driver = OpenAiChatPromptDriver(model="gpt-4o", stream=current_run().context.get("stream", False))
    return Agent(tools=[gate(Shop(), "refund")], prompt_driver=driver)


# Otherwise every worker that a test starts would spend half a second importing OpenAI's SDK.
if "OPENAI_BASE_URL" in os.environ:
    register("real-driver")(real_driver)
