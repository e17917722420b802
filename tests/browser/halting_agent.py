"""An agent whose model stops in the middle of its reply, until the test releases the name in its input."""

from griptape.common import DeltaMessage, TextDeltaMessageContent
from griptape.structures import Agent

from hitl_console import register
from hitl_console.testing import ScriptedPromptDriver
from tests.agents.puppet import block_on

START, END = "<b>Once</b> upon a time, in a land that lay very far from here, there ", "was an end."


class HaltingDriver(ScriptedPromptDriver):
    def try_stream(self, prompt_stack):
        yield DeltaMessage(content=TextDeltaMessageContent(START))
        block_on(prompt_stack.messages[-1].to_text())
        yield DeltaMessage(content=TextDeltaMessageContent(END))


@register("halting")
def halting():
    return Agent(prompt_driver=HaltingDriver([], stream=True))
