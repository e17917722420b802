"""The workload as a Griptape agent."""

import time

from attrs import define
from griptape.artifacts import TextArtifact
from griptape.structures import Agent
from griptape.tasks import PromptTask
from griptape.tools import BaseTool
from griptape.utils.decorators import activity
from schema import Schema

from benchmarks.systems.marks import mark
from hitl_console import current_run, register, requires_hitl
from hitl_console.griptape.models.scripted import Reply, Turn
from hitl_console.testing import ScriptedPromptDriver, call


@define
class Shop(BaseTool):
    @activity({"description": "Look an order up.", "schema": Schema({"order": str})})
    def look_up(self, order: str) -> TextArtifact:
        return TextArtifact(f"Found {order}.")

    @activity({"description": "Refund an order.", "schema": Schema({"order": str, "amount": int})})
    @requires_hitl(summary="Refund {amount} on {order}")
    def refund(self, order: str, amount: int) -> TextArtifact:
        mark("acted", current_run().id)
        return TextArtifact(f"Refunded {amount} on {order}.")


@register("refunds")
def refunds() -> Agent:
    workload = {"steps": 0, "approvals": 1, "parallel": 1, "model_ms": 0} | current_run().context
    steps, last = workload["steps"], workload["steps"] + workload["approvals"]

    def reply(turn: Turn) -> Reply:
        if workload["model_ms"]:
            time.sleep(workload["model_ms"] / 1000)
        if turn.number < steps:
            return call("Shop.look_up", order=f"A-{turn.number}")
        if turn.number < last:
            return [
                call("Shop.refund", order=f"A-{number}", amount=50) for number in range(workload["parallel"])
            ]
        mark("answered", current_run().id)
        return "Done."

    driver = ScriptedPromptDriver(reply)
    return Agent(tasks=[PromptTask(prompt_driver=driver, tools=[Shop()], max_subtasks=last + 2)])
