"""A support agent that talks to customers. The demo's customer page is its chat."""

from attrs import define
from griptape.artifacts import ErrorArtifact, InfoArtifact
from griptape.rules import Rule
from griptape.structures import Agent
from griptape.tools import BaseTool
from griptape.utils.decorators import activity
from schema import Or, Schema

from hitl_console import AskUserTool, register, requires_hitl

from . import scripts
from .model import model

# A real shop would look up those of `current_run().on_behalf_of`. Here every customer has the same.
ORDERS = scripts.ORDERS


@define
class OrdersTool(BaseTool):
    @activity(
        {"description": "Refund whole dollars.", "schema": Schema({"order": Or(*ORDERS), "amount": int})}
    )
    @requires_hitl(
        summary="Refund ${amount} on order {order}",
        when=lambda call: call.args["amount"] > 20,
        editable=["amount"],
    )
    def refund(self, order: str, amount: int) -> InfoArtifact | ErrorArtifact:
        _, price = ORDERS[order]
        if not 0 < amount <= price:
            return ErrorArtifact(f"A refund on this order is between $1 and ${price}.")
        return InfoArtifact(f"Refunded ${amount} on order {order} (a sample refund).")


@register("shop")
def shop() -> Agent:
    """Answers a shop's customers, and refunds on paper only. Try: I'd like a refund"""
    orders = "; ".join(f"{order}, {item}, ${price}" for order, (item, price) in ORDERS.items())
    rules = [
        Rule("You are the support chat of the shop Fern & Field. Reply in a few plain sentences."),
        Rule(f"The customer's orders are: {orders}."),
        Rule("If you do not know which order is meant, ask, with the orders as choices."),
    ]
    return Agent(
        tools=[OrdersTool(), AskUserTool()], rules=rules, prompt_driver=model(scripts.shop, stream=True)
    )
