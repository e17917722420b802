from contextlib import asynccontextmanager

import shop
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from hitl_client.langchain import Approvals  # noqa: F401


class Scripted(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        results = [message.text for message in messages if message.type == "tool"]
        calls = [{"id": id, "name": name, "args": args} for id, name, args in shop.next_calls(results)]
        message = AIMessage("" if calls else shop.last_words(results), tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


model = Scripted()


class Run:
    def __init__(self, graph, name):
        self.graph, self.config = graph, {"configurable": {"thread_id": name}}

    async def go(self, answer):
        result = await self.graph.ainvoke(answer or {"messages": [("user", shop.PROMPT)]}, self.config)
        return None if "__interrupt__" in result else result["messages"][-1].text

    async def paused(self):
        return await self.graph.aget_state(self.config)

    def own_approval(self, paused):
        return Command(resume={each.id: {"decisions": [{"type": "approve"}]} for each in paused.interrupts})

    def own_rejection(self, paused):
        calls = paused.values["messages"][-1].tool_calls
        return {"messages": [ToolMessage("No.", tool_call_id=call["id"]) for call in calls]}


class Guard(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        call = request.tool_call
        if objection := shop.objection(call["args"]):
            return ToolMessage(objection, tool_call_id=call["id"])
        shop.cap(call["args"])
        return await handler(request)


def build(approvals, saver, name=""):
    middleware = {"guarded": [Guard(), approvals], "guarded later": [approvals, Guard()]}.get(
        name, [approvals]
    )
    return create_agent(model, shop.TOOLS, middleware=middleware, checkpointer=saver)


@asynccontextmanager
async def opened(approvals, name, build=build):
    async with AsyncSqliteSaver.from_conn_string(f"{name}.state") as saver:
        graph = build(approvals, None if name in ("nested", "cannot pause") else saver, name)
        if name == "nested":
            outer = StateGraph(MessagesState).add_node("support", graph).add_edge(START, "support")
            graph = outer.compile(checkpointer=saver)
        yield Run(graph, name)
