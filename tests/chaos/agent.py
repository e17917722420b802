"""An agent whose actions write to the ledger and then take a while, so that faults land inside them."""

import time

from attrs import define
from griptape.artifacts import InfoArtifact
from griptape.structures import Agent
from griptape.tools import BaseTool
from griptape.utils.decorators import activity
from schema import Schema

from hitl_console import confirm, current_call, current_run, register, requires_hitl, step
from hitl_console.testing import ScriptedPromptDriver
from tests.agents.puppet import note, scripted

CALL = {"description": "See the name.", "schema": Schema({"order": str, "amount": int, "millis": int})}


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
    @requires_hitl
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

    @activity(CALL)
    def confirm_and_pay(self, values):
        return step("pay", lambda: act(**values)) if confirm("Pay?", values) else InfoArtifact("Not paid.")


@register("bank")
def bank():
    script = current_run().context.get("script", [])
    return Agent(prompt_driver=ScriptedPromptDriver(scripted(script)), tools=[Bank()])
