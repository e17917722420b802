"""The drivers that earlier docs had users copy into their projects."""

from google.genai.types import Part
from griptape.common import ActionCallMessageContent, BaseMessageContent, Message, PromptStack
from griptape.drivers.prompt.anthropic import AnthropicPromptDriver
from griptape.drivers.prompt.google import GooglePromptDriver


class PastedClaude(AnthropicPromptDriver):
    supports_temperature = False

    def try_run(self, prompt_stack: PromptStack) -> Message:
        params = self._base_params(prompt_stack)
        turns = [turn for turn in prompt_stack.messages if not turn.is_system()]
        for turn, sent in zip(turns, params["messages"], strict=True):
            for call in turn.get_content_type(ActionCallMessageContent)[:1]:
                sent["content"] = call.artifact.meta.get("blocks", sent["content"])

        response = self.client.messages.create(**params)
        convert = self._AnthropicPromptDriver__to_prompt_stack_message_content
        content = [convert(block) for block in response.content if block.type in ("text", "tool_use")]
        tokens = response.usage
        usage = Message.Usage(input_tokens=tokens.input_tokens, output_tokens=tokens.output_tokens)
        reply = Message(content, role=Message.ASSISTANT_ROLE, usage=usage)
        for call in reply.get_content_type(ActionCallMessageContent)[:1]:
            call.artifact.meta["blocks"] = [block.to_dict() for block in response.content]
        return reply


# Google's placeholder, for a call that another model or driver made before a deploy.
UNSIGNED = b"skip_thought_signature_validator"


class PastedGemini(GooglePromptDriver):
    def _GooglePromptDriver__to_prompt_stack_message_content(self, part: Part) -> BaseMessageContent:
        content = super()._GooglePromptDriver__to_prompt_stack_message_content(part)
        if part.function_call:
            content.artifact.meta["signature"] = part.thought_signature
        return content

    def _GooglePromptDriver__to_google_message_content(self, content: BaseMessageContent) -> Part:
        part = super()._GooglePromptDriver__to_google_message_content(content)
        if part.function_call:
            part.thought_signature = content.artifact.meta.get("signature", UNSIGNED)
        return part
