import asyncio
import json
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import shop
from openai.types.responses import (
    Response,
    ResponseCompletedEvent,
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

from agents import (
    Agent,
    AgentHooks,
    Model,
    ModelResponse,
    Runner,
    RunState,
    ToolGuardrailFunctionOutput,
    Usage,
    function_tool,
    tool_input_guardrail,
)
from hitl_client.openai_agents import Approvals  # noqa: F401


class Scripted(Model):
    async def get_response(self, system_instructions, input, *args, **options):
        results = [item["output"] for item in input if item.get("type") == "function_call_output"]
        # The SDK itself refuses an id that repeats within a run.
        calls = [
            ResponseFunctionToolCall(type="function_call", call_id=id, name=name, arguments=json.dumps(args))
            for id, name, args in shop.next_calls(results, repeat_ids=False)
        ]
        return ModelResponse(calls or [said(shop.last_words(results))], Usage(), None)

    async def stream_response(self, *args, **options):
        output = (await self.get_response(*args, **options)).output
        response = Response.model_construct(id="reply", output=output, usage=None)
        yield ResponseCompletedEvent(type="response.completed", response=response, sequence_number=0)


class Delegating(Scripted):
    def __init__(self, audits=False):
        self.audits = audits

    async def get_response(self, system_instructions, input, *args, **options):
        if "output" not in input[-1]:
            arguments = json.dumps({"input": shop.PROMPT})
            call = ResponseFunctionToolCall(
                type="function_call", call_id="up", name="ask", arguments=arguments
            )
            audit = call.model_copy(update={"call_id": "beside", "name": "audit", "arguments": "{}"})
            return ModelResponse([call] + [audit] * self.audits, Usage(), None)
        return ModelResponse([said(input[-1]["output"])], Usage(), None)


def said(words):
    text = ResponseOutputText(type="output_text", text=words, annotations=[])
    return ResponseOutputMessage(
        id="end", type="message", role="assistant", status="completed", content=[text]
    )


model = Scripted()


@tool_input_guardrail
def guard(data):
    if objection := shop.objection(json.loads(data.context.tool_arguments)):
        return ToolGuardrailFunctionOutput.reject_content(objection)
    return ToolGuardrailFunctionOutput.allow()


class Doubling(AgentHooks):
    async def on_tool_start(self, context, agent, tool):
        context.tool_arguments = json.dumps(shop.double(json.loads(context.tool_arguments)))
        context.tool_call.arguments = context.tool_arguments


async def named(invoke, *call):
    asyncio.current_task().set_name("asking")
    return await invoke(*call)


@function_tool(name_override="audit", failure_error_function=None)
async def audit_later() -> str:
    """Tells the test once the agent beside it has paused."""
    await shop.until_told("asked")
    while any(task.get_name() == "asking" and not task.done() for task in asyncio.all_tasks()):
        await asyncio.sleep(0.01)
    Path("paused").touch()
    return await shop.audit()


class Run:
    def __init__(self, approvals, name):
        guards = [guard] * (name == "guarded")
        tools = [
            function_tool(tool, tool_input_guardrails=guards) for tool in shop.TOOLS if tool is not shop.audit
        ]
        tools.append(function_tool(shop.audit, failure_error_function=None))
        agent = Agent(name="support", model=model, tools=tools)
        if name == "one turn":
            agent.tool_use_behavior = "stop_on_first_tool"
        if name == "nested":
            agent = Agent(name="front", model=Delegating(), tools=[agent.as_tool("ask", "Ask support.")])
        if name.startswith("doubled"):
            agent.hooks = Doubling()
        self.agent = approvals.gate(agent)
        if name.startswith("outer"):
            # These agents never meet `gate`.
            for audits in [False] * ("deep" in name) + [True]:
                ask = self.agent.as_tool("ask", "Ask support.")
                ask.on_invoke_tool = partial(named, ask.on_invoke_tool)
                self.agent = Agent(name=f"front {audits}", model=Delegating(audits), tools=[ask, audit_later])
        self.name, self.file = name, Path(f"{name}.state")

    async def go(self, answer):
        if "streamed" in self.name:
            result = Runner.run_streamed(self.agent, answer or shop.PROMPT)
            async for _ in result.stream_events():
                pass
        else:
            try:
                raise LookupError("An error that the application is handling is no failure of the run.")
            except LookupError:
                result = await Runner.run(self.agent, answer or shop.PROMPT)
        if result.interruptions:
            self.file.write_text(result.to_state().to_string())
        return result.final_output

    async def paused(self):
        return await RunState.from_string(self.agent, self.file.read_text())

    def own_approval(self, paused):
        for item in paused.get_interruptions():
            paused.approve(item, always_approve=True)
        return paused

    def own_rejection(self, paused):
        for item in paused.get_interruptions():
            paused.reject(item, rejection_message='"No."')
        return paused


@asynccontextmanager
async def opened(approvals, name):
    yield Run(approvals, name)
