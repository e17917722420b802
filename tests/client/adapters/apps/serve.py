"""Does one command for each line of input. It keeps nothing between them: a run's state is in files."""

import asyncio
import json
import os
import sys
import traceback
from importlib import import_module

import shop

from hitl_client import Client

app = import_module(f"with_{sys.argv[1]}")


async def do(verb, run, client, script, tools, options):
    shop.script = script
    for each in tools.values():
        if "above" in each:
            each["when"] = lambda call, limit=each.pop("above"): call.args["amount"] > limit  # noqa: B008
        if limit := each.pop("two_above", None):
            each["min_approvals"] = lambda call, limit=limit: 1 + (call.args["amount"] > limit)
    approvals = app.Approvals(tools, client=client, **options)
    async with app.opened(approvals, run) as agent:
        if verb == "start":
            said = await agent.go(None)
        elif verb == "resume":
            said = await agent.go(await approvals.aresume(await agent.paused(), timeout=0))
        elif verb == "force":
            said = await agent.go(agent.own_approval(await agent.paused()))
        elif verb == "reject":
            said = await agent.go(agent.own_rejection(await agent.paused()))
        elif verb == "cancel":
            going = asyncio.create_task(agent.go(None))
            await shop.until_told("cancel")
            going.cancel()
            await asyncio.wait([going])
            return {"cancelled": going.cancelled()}
        elif verb == "withdraw":
            said = await approvals.awithdraw(await agent.paused())
        else:
            said = None
        if said:
            return {"told": json.loads(said)}
        return {"pending": [status.id for status in await approvals.apending(await agent.paused())]}


for line in sys.stdin:
    command = json.loads(line)
    os.chdir(command.pop("folder"))
    try:
        with Client(command.pop("url"), command.pop("token"), patience=0) as client:
            reply = asyncio.run(do(client=client, **command))
    except Exception:
        reply = {"error": traceback.format_exc()}
    print(json.dumps(reply), flush=True)
