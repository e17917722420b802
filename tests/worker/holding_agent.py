"""Tools that do something before they wait, written as someone would who has not heard of replays."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor

from attrs import define
from django.db import connections, transaction
from griptape.artifacts import InfoArtifact
from griptape.structures import Agent
from griptape.tools import BaseTool
from griptape.utils.decorators import activity
from schema import Schema

from hitl_console import ask, confirm, current_run, register
from hitl_console.testing import ScriptedPromptDriver
from tests.agents.puppet import AskUserTool, Shop, gate, note, scripted

TO = {"description": "See the name.", "schema": Schema({"to": str})}
_lock = threading.Lock()
_outages = threading.Semaphore()


def project():
    """A connection like one of a developer's own project, which the test can tell by its name."""
    ours = connections.settings["default_leases"]
    connections.settings["shop"] = {**ours, "OPTIONS": {"application_name": f"shop {os.getpid()}"}}
    return connections["shop"]


def read_project():
    with project().cursor() as cursor:
        return cursor.execute("SELECT 42").fetchone()[0]


def down_once(_):
    if _outages.acquire(blocking=False):
        raise ConnectionError("The model is away.")
    return "Up again."


@define
class Mail(BaseTool):
    @activity(TO)
    def send_and_confirm(self, to):
        note("email", to=to)
        decision = confirm(f"Bill {to}?")
        note("after", to=to)
        return InfoArtifact(f"{to}: {decision.approved}")

    @activity(TO)
    def send_and_ask(self, to):
        note("email", to=to)
        answer = ask(f"What of {to}?")
        note("after", to=to)
        return InfoArtifact(answer)

    @activity(TO)
    def send_and_lock(self, to):
        note("email", to=to)
        with _lock:
            return InfoArtifact(confirm(f"Bill {to}?").approved)

    @activity(TO)
    def send_and_pool(self, to):
        with ThreadPoolExecutor(1) as pool:
            return InfoArtifact(list(pool.map(lambda each: note("email") or confirm(each), ["one", "two"])))

    @activity(TO)
    def send_and_delegate(self, to):
        note("email", to=to)
        return Agent(prompt_driver=ScriptedPromptDriver(down_once, max_attempts=1)).run("Hello.").output

    @activity(TO)
    def read_and_confirm(self, to):
        async def in_a_loop():
            return confirm("Go on?")

        read_project()
        if to == "loop":
            asyncio.run(in_a_loop())
        elif to == "cursor":
            with project().cursor() as cursor:
                cursor.execute("SELECT 42")
                confirm("Go on?")
                return InfoArtifact(cursor.fetchone()[0])
        elif to == "lock":
            project().cursor().execute("SELECT pg_advisory_lock_shared(42)").close()
            confirm("Go on?")
            mine = "SELECT objid::int FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
            return InfoArtifact(project().cursor().execute(mine).fetchone()[0])
        elif to == "transaction":
            with transaction.atomic("shop"):
                read_project()
                confirm("Go on?")
        else:
            confirm("Go on?")
        return InfoArtifact(read_project())


@register("mail")
def mail():
    context = current_run().context
    if context.get("factory_reads"):
        read_project()
    tools = [Mail(), gate(Shop(), "refund"), AskUserTool()]
    return Agent(prompt_driver=ScriptedPromptDriver(scripted(context["script"])), tools=tools)
