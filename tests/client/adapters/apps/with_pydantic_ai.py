from contextlib import asynccontextmanager
from pathlib import Path

import shop
from pydantic import TypeAdapter
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    ModelMessage,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolOutput,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.function import FunctionModel

from hitl_client.pydantic_ai import Approvals  # noqa: F401

Saved = TypeAdapter(tuple[list[ModelMessage], DeferredToolRequests])


def scripted(messages, info):
    parts = [part for message in messages for part in message.parts]
    results = [part.model_response_str() for part in parts if part.part_kind == "tool-return"]
    calls = [ToolCallPart(name, args, id) for id, name, args in shop.next_calls(results)]
    asides = [str(part.content) for part in parts[1:] if part.part_kind == "user-prompt"]
    return ModelResponse(calls or [TextPart(shop.last_words(results + asides))])


model = FunctionModel(scripted)


class Guard(AbstractCapability):
    async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
        return shop.objection(args) or await handler(args)


def conclude(words: str) -> str:
    return words


class Run:
    def __init__(self, approvals, name):
        outputs = (
            [str]
            if name == "cannot pause"
            else [str, ToolOutput(conclude, name="conclude"), DeferredToolRequests]
        )
        capabilities = [Guard(), approvals] if name == "guarded" else [approvals]
        self.agent = Agent(
            model, tools=shop.TOOLS, capabilities=capabilities, output_type=outputs, end_strategy="exhaustive"
        )
        self.name, self.file = name, Path(f"{name}.state")

    async def go(self, answer):
        if answer is None:
            result = await self.agent.run(shop.PROMPT, conversation_id=self.name)
        else:
            messages = Saved.validate_json(self.file.read_bytes())[0]
            result = await self.agent.run(message_history=messages, deferred_tool_results=answer)
        if isinstance(result.output, str):
            return result.output
        self.file.write_bytes(Saved.dump_json((result.all_messages(), result.output)))
        return None

    async def paused(self):
        return Saved.validate_json(self.file.read_bytes())[1]

    def own_approval(self, paused):
        return paused.build_results(approve_all=True)

    def own_rejection(self, paused):
        return paused.build_results(approvals={call.tool_call_id: False for call in paused.approvals})


@asynccontextmanager
async def opened(approvals, name):
    yield Run(approvals, name)
