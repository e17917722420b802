from griptape.drivers.prompt.openai import OpenAiChatPromptDriver
from griptape.structures import Agent

from hitl_console import current_run, gate, register

from .puppet import Shop


@register("real-driver")
def real_driver():
    """Griptape's own OpenAI driver, at the address in OPENAI_BASE_URL."""
    driver = OpenAiChatPromptDriver(model="gpt-4o", stream=current_run().context.get("stream", False))
    return Agent(tools=[gate(Shop(), "refund")], prompt_driver=driver)
