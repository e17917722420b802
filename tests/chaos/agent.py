"""An agent whose actions write to the ledger and then take a while, so that faults land inside them."""

import os
import time
from datetime import timedelta

from attrs import define
from griptape.artifacts import InfoArtifact
from griptape.structures import Agent
from griptape.tools import BaseTool
from griptape.utils.decorators import activity
from schema import Schema

from hitl_console import confirm, current_call, current_run, register, requires_hitl, step
from hitl_console.testing import ScriptedPromptDriver, call
from tests.agents.puppet import block_on, note, scripted

CALL = {"description": "See the name.", "schema": Schema({"order": str, "amount": int, "millis": int})}
# Each version adds a tool, and its model calls only that one. So older workers cannot replay its runs.
VERSION = int(os.environ["HITL_TEST_VERSION"])


def act(order, amount, millis):
    note("action", order=order, amount=amount, millis=millis, key=current_call().idempotency_key)
    time.sleep(millis / 1000)
    return InfoArtifact(f"Did {order} for {amount}.")


@define
class Bank(BaseTool):
    @activity(CALL)
    def look_up(self, values):
        time.sleep(values["millis"] / 1000)
        return InfoArtifact("Found it.")

    @activity(CALL)
    @requires_hitl(expires_in=timedelta(hours=1))
    def pay(self, values):
        return act(**values)

    @activity(CALL)
    @requires_hitl(min_approvals=2)
    def pay_by_quorum(self, values):
        return act(**values)

    @activity(CALL)
    @requires_hitl(idempotent=True)
    def pay_idempotently(self, values):
        return act(**values)

    # Rules hold these two: see run.py.
    @activity(CALL)
    def pay_in_stages(self, values):
        return act(**values)

    @activity(CALL)
    def pay_within_budget(self, values):
        return act(**values)

    @activity(CALL)
    def confirm_and_pay(self, values):
        note("entered", order=values["order"])
        return step("pay", lambda: act(**values)) if confirm("Pay?", values) else InfoArtifact("Not paid.")


@register("bank")
def bank():
    script = [
        [{**each, "name": each["name"].replace("Bank", f"Bank{VERSION}")} for each in turn]
        for turn in current_run().context.get("script", [])
    ]
    tools = [Bank(name=f"Bank{version}") for version in range(VERSION + 1)]
    return Agent(prompt_driver=ScriptedPromptDriver(scripted(script or ["Hello."])), tools=tools)


@register("crowd")
def crowd():
    return bank()


@define
class Archive(BaseTool):
    @activity({"description": "Takes until the flood is over."})
    def search(self):
        block_on(current_run().context["flood"])
        return InfoArtifact("Found it.")


@register("slow")
def slow():
    return Agent(prompt_driver=ScriptedPromptDriver([call("Archive.search"), "Done."]), tools=[Archive()])
