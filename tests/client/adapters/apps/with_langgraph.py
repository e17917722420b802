from functools import partial

import shop
import with_langchain
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from with_langchain import Approvals, model  # noqa: F401


def build(approvals, saver, name=""):
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", approvals.tool_node(shop.TOOLS))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile(checkpointer=saver)


opened = partial(with_langchain.opened, build=build)
