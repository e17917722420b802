"""The workload as a LangGraph graph that waits in `interrupt`, checkpointed to PostgreSQL through a pool."""

import operator
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypedDict
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from benchmarks.systems.marks import mark


class State(TypedDict):
    steps: int
    results: Annotated[list[str], operator.add]
    next: str


async def model(state: State, config: RunnableConfig) -> dict[str, Any]:
    left = state["steps"] - len(state["results"])
    if left < 0:
        mark("answered", config["configurable"]["thread_id"])
    return {"next": "look_up" if left > 0 else "refund" if left == 0 else END}


async def look_up(state: State) -> dict[str, Any]:
    return {"results": [f"Found A-{len(state['results'])}."]}


async def refund(state: State, config: RunnableConfig) -> dict[str, Any]:
    if interrupt("Refund 50 on A-1") != "approve":
        return {"results": ["Denied."]}
    mark("acted", config["configurable"]["thread_id"])
    return {"results": ["Refunded 50 on A-1."]}


async def advance(request: Request, run: str, input: Any) -> None:
    # "sync" stores each step before the next starts, as the other two systems do.
    config = {"configurable": {"thread_id": run}, "recursion_limit": 1000}
    await request.state.graph.ainvoke(input, config, durability="sync")


async def start(request: Request) -> JSONResponse:
    run = str(uuid4())
    await advance(request, run, {"steps": (await request.json())["steps"], "results": []})
    mark("waiting", run)
    return JSONResponse({"id": run})


async def decide(request: Request) -> JSONResponse:
    await advance(request, request.path_params["id"], Command(resume=(await request.json())["action"]))
    return JSONResponse({})


@asynccontextmanager
async def lifespan(_: Starlette) -> AsyncIterator[dict[str, Any]]:
    graph = StateGraph(State).add_node(model).add_node(look_up).add_node(refund)
    graph.add_edge(START, "model").add_edge("look_up", "model").add_edge("refund", "model")
    graph.add_conditional_edges("model", lambda state: state["next"])
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(os.environ["DATABASE_URL"], kwargs=options, max_size=20) as pool:
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        yield {"graph": graph.compile(checkpointer=saver)}


routes = [Route("/runs", start, methods=["POST"]), Route("/runs/{id}/decision", decide, methods=["POST"])]
app = Starlette(routes=routes, lifespan=lifespan)
