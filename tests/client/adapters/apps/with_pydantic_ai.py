import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path
from uuid import UUID, uuid4

import shop
from pydantic import BaseModel, Field, TypeAdapter
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    FunctionToolset,
    ModelMessage,
    ModelResponse,
    TextPart,
    Tool,
    ToolCallPart,
    ToolOutput,
    WrapperToolset,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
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


class Before(AbstractCapability):
    async def before_tool_execute(self, ctx, *, call, tool_def, args):
        return shop.double(args)


class Last(Before):
    def get_ordering(self):
        return CapabilityOrdering(position="innermost")


class Around(AbstractCapability):
    async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
        return await handler(shop.double(args))


class BeforeValidation(AbstractCapability):
    async def before_tool_validate(self, ctx, *, call, tool_def, args):
        return shop.double(args if isinstance(args, dict) else json.loads(args))


class AfterValidation(AbstractCapability):
    async def after_tool_validate(self, ctx, *, call, tool_def, args):
        return shop.double(args)


class Twice(AbstractCapability):
    get_ordering = Last.get_ordering

    async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
        await handler(args)
        return await handler(args)


class Doubling(WrapperToolset):
    async def call_tool(self, name, tool_args, ctx, tool):
        return await super().call_tool(name, shop.double(tool_args), ctx, tool)


class Repeating(WrapperToolset):
    async def call_tool(self, *call):
        return (await asyncio.gather(super().call_tool(*call), super().call_tool(*call)))[1]


class Line(BaseModel):
    order: str
    amount: int
    key: UUID = Field(default_factory=uuid4)


def refund(line: Line) -> str:
    """Its one model is the whole of its schema, and no two validations of it are equal."""
    return shop.refund(line.order, line.amount)


def double_line(ctx, line):
    line.amount *= 2


HOOKS = {each.__name__: each for each in (Before, Last, Around, BeforeValidation, AfterValidation, Twice)}
TOOLSETS = {
    "Doubling": Doubling(FunctionToolset(shop.TOOLS)),
    "Repeating": Repeating(FunctionToolset(shop.TOOLS)),
    "model": FunctionToolset([refund]),
    "args_validator": FunctionToolset([Tool(refund, args_validator=double_line)]),
}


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
        hook = name.split()[0]
        self.agent = Agent(
            model,
            toolsets=[TOOLSETS.get(hook) or FunctionToolset(shop.TOOLS)],
            capabilities=capabilities + ([HOOKS[hook]()] if hook in HOOKS else []),
            output_type=outputs,
            end_strategy="exhaustive",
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
