import json
from contextlib import asynccontextmanager

import shop
from google.adk import Agent, Runner
from google.adk.agents import LoopAgent, ParallelAgent, SequentialAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.models import BaseLlm, LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import AgentTool, FunctionTool
from google.adk.tools.base_toolset import BaseToolset
from google.genai.types import Content, FunctionCall, FunctionResponse, ModelContent, Part, UserContent

from hitl_client.adk import Approvals  # noqa: F401


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        parts = [part for content in llm_request.contents for part in content.parts]
        replies = [part.function_response.response for part in parts if part.function_response]
        results = [each.get("result") or each.get("error") or json.dumps(each) for each in replies]
        calls = [FunctionCall(id=id, name=name, args=args) for id, name, args in shop.next_calls(results)]
        parts = [Part(function_call=call) for call in calls] or [Part(text=shop.last_words(results))]
        yield LlmResponse(content=ModelContent(parts))


class Transferring(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        call = FunctionCall(name="transfer_to_agent", args={"agent_name": "support"})
        yield LlmResponse(content=ModelContent([Part(function_call=call)]))


model = Scripted(model="scripted")


class Couriers(BaseToolset):
    async def get_tools(self, readonly_context=None):
        return [FunctionTool(shop.book)]


def guard(tool, args, tool_context):
    if objection := shop.objection(args):
        return {"error": objection}
    return shop.cap(args)


def double(tool, args, tool_context):
    shop.double(args)


class Guard(BasePlugin):
    async def before_tool_callback(self, *, tool, tool_args, tool_context):
        return guard(tool, tool_args, tool_context)


class Step(BaseLlm):
    """Makes its one call whenever its turn comes, and then says what came of it."""

    call: list

    async def generate_content_async(self, llm_request, stream=False):
        if reply := llm_request.contents[-1].parts[-1].function_response:
            part = Part(text=shop.last_words([reply.response["result"]]))
        else:
            part = Part(function_call=FunctionCall(name=self.call[0], args=self.call[1]))
        yield LlmResponse(content=ModelContent([part]))


def step(name, tool, **arguments):
    return Agent(
        name=name, model=Step(model="step", call=[tool.__name__, {"order": name, **arguments}]), tools=[tool]
    )


def workflow(shape):
    before, after = step("before", shop.look_up), step("after", shop.look_up)
    one, two = step("A", shop.refund, amount=1), step("B", shop.refund, amount=2)
    if shape == "loop":
        return LoopAgent(name="flow", sub_agents=[one, after], max_iterations=2)
    if shape == "parallel":
        # One branch pauses a second time.
        two = SequentialAgent(name="twice", sub_agents=[two, step("C", shop.refund, amount=3)])
        return SequentialAgent(
            name="flow", sub_agents=[ParallelAgent(name="both", sub_agents=[one, two]), after]
        )
    return SequentialAgent(name="flow", sub_agents=[before, one] + [after] * (shape == "sequence"))


class Run:
    def __init__(self, approvals, name):
        tools, guards = [shop.refund, shop.look_up, shop.audit, Couriers()], [guard] * (name == "guarded")
        guards += [double] * name.startswith("doubled")
        agent = approvals.gate(Agent(name="support", model=model, tools=tools, before_tool_callback=guards))
        if "flow:" in name:
            agent = approvals.gate(workflow(name.partition("flow:")[2]))
        if name == "cannot pause":
            delegating = Step(model="step", call=["support", {"request": shop.PROMPT}])
            agent = Agent(name="front", model=delegating, tools=[AgentTool(agent)])
        if name == "nested":
            agent = approvals.gate(
                Agent(name="front", model=Transferring(model="scripted"), sub_agents=[agent])
            )
        self.sessions = SqliteSessionService(f"{name}.state")
        app = App(
            name="shop",
            root_agent=agent,
            plugins=[Guard("guard")] * (name == "guarded later"),
            resumability_config=ResumabilityConfig(is_resumable=True) if "resumable" in name else None,
        )
        self.runner = Runner(app=app, session_service=self.sessions, auto_create_session=True)
        self.approvals = approvals
        self.ids = {"user_id": "ann", "session_id": name}

    async def go(self, answer):
        events = self.runner.run_async(**self.ids, new_message=answer or UserContent(shop.PROMPT))
        said = [event.content.parts[0].text async for event in events if event.content][-1]
        return None if self.approvals.pending(await self.paused()) else said

    async def paused(self):
        return await self.sessions.get_session(app_name="shop", **self.ids)

    def own_approval(self, paused, confirmed=True):
        calls = next(filter(None, (event.get_function_calls() for event in reversed(paused.events))))
        answers = [
            FunctionResponse(id=call.id, name=call.name, response={"confirmed": confirmed}) for call in calls
        ]
        return Content(role="user", parts=[Part(function_response=answer) for answer in answers])

    def own_rejection(self, paused):
        return self.own_approval(paused, confirmed=False)


@asynccontextmanager
async def opened(approvals, name):
    yield Run(approvals, name)
