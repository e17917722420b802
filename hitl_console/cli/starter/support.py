from attrs import define
from griptape.artifacts import InfoArtifact
from griptape.structures import Agent
from griptape.tools import BaseTool
from griptape.utils.decorators import activity
from schema import Schema

from hitl_console import AskUserTool, register, requires_hitl

# Stands in for your payment system.
refunds: list[tuple[str, int]] = []


@define
class BillingTool(BaseTool):
    @activity({"description": "Refund an order.", "schema": Schema({"order": str, "amount": int})})
    @requires_hitl(summary="Refund {amount} on {order}", when=lambda call: call.args["amount"] > 20)
    def refund(self, order: str, amount: int) -> InfoArtifact:
        refunds.append((order, amount))
        return InfoArtifact(f"Refunded {amount} on {order}.")


@register("support")
def support() -> Agent:
    """Handles refunds. Those over 20 wait for a person."""
    # Griptape's default model reads OPENAI_API_KEY. Pass prompt_driver=... for another.
    return Agent(tools=[BillingTool(), AskUserTool()])
