"""The workload as an async DBOS workflow that waits in `recv`, woken by LISTEN/NOTIFY."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dbos import DBOS
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from benchmarks.systems.marks import mark

DBOS(config={"name": "refunds", "system_database_url": os.environ["DATABASE_URL"], "log_level": "WARNING"})


@DBOS.step()
async def model(reply: str) -> str:
    if reply == "Done.":
        mark("answered", str(DBOS.workflow_id))
    return reply


@DBOS.step()
async def look_up(order: str) -> str:
    return f"Found {order}."


@DBOS.step()
async def refund(order: str, amount: int) -> str:
    mark("acted", str(DBOS.workflow_id))
    return f"Refunded {amount} on {order}."


@DBOS.workflow()
async def agent(steps: int) -> str:
    for number in range(steps):
        await look_up(await model(f"A-{number}"))
    order = await model("A-1")
    mark("waiting", str(DBOS.workflow_id))
    if await DBOS.recv_async("decision", timeout_seconds=3600) == "approve":
        await refund(order, 50)
    return await model("Done.")


async def start(request: Request) -> JSONResponse:
    handle = await DBOS.start_workflow_async(agent, (await request.json())["steps"])
    return JSONResponse({"id": handle.workflow_id})


async def decide(request: Request) -> JSONResponse:
    await DBOS.send_async(request.path_params["id"], (await request.json())["action"], "decision")
    return JSONResponse({})


@asynccontextmanager
async def lifespan(_: Starlette) -> AsyncIterator[None]:
    DBOS.launch()
    yield


routes = [Route("/runs", start, methods=["POST"]), Route("/runs/{id}/decision", decide, methods=["POST"])]
app = Starlette(routes=routes, lifespan=lifespan)
