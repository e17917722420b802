"""What a model turn took, and its price by the list that comes with genai-prices."""

from decimal import Decimal

from griptape.common import Message
from griptape.drivers.prompt import BasePromptDriver
from griptape.drivers.prompt.amazon_bedrock import AmazonBedrockPromptDriver
from griptape.drivers.prompt.huggingface_pipeline import HuggingFacePipelinePromptDriver
from griptape.drivers.prompt.ollama import OllamaPromptDriver
from griptape.drivers.prompt.openai import AzureOpenAiChatPromptDriver

from hitl_console.base.values import storable
from hitl_console.core.models import Usage
from hitl_console.griptape.models.scripted import ScriptedPromptDriver

# The shares of the input tokens that hitl_console.drivers reports, by their names in genai-prices.
_CACHED = ("cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens")
# Nobody bills for these, even if a provider sells a model of the same name.
_LOCAL = (ScriptedPromptDriver, OllamaPromptDriver, HuggingFacePipelinePromptDriver)
_RESELLERS = {AmazonBedrockPromptDriver: "aws", AzureOpenAiChatPromptDriver: "azure"}


def usage_of(driver: BasePromptDriver, reply: Message) -> Usage:
    read, written = (_count(each) for each in (reply.usage.input_tokens, reply.usage.output_tokens))
    cached = {name: _count(getattr(reply.usage, name, None)) for name in _CACHED}
    cost = None if read is None or written is None else _price(driver, read, written, cached)
    return Usage(model=storable(str(driver.model)), input_tokens=read, output_tokens=written, cost=cost)


def _count(tokens: float | None) -> int | None:
    return None if tokens is None else max(int(tokens), 0)


def _price(
    driver: BasePromptDriver, read: int, written: int, cached: dict[str, int | None]
) -> Decimal | None:
    if isinstance(driver, _LOCAL):
        return None
    # Late, as its list takes a while to load.
    import genai_prices

    try:
        used = genai_prices.Usage(input_tokens=read, output_tokens=written, **cached)
        provider = next((name for cls, name in _RESELLERS.items() if isinstance(driver, cls)), None)
        return round(genai_prices.calc_price(used, str(driver.model), provider_id=provider).total_price, 9)
    # A ValueError is for counts that contradict each other. The turn is paid for, so it must not fail.
    except (LookupError, ValueError):
        return None
