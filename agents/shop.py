"""A support agent that talks to customers. The demo's customer page is its chat."""

from griptape.rules import Rule
from griptape.structures import Agent

from hitl_console import AskUserTool, register

from . import scripts
from .model import model
from .refunds import BillingTool


@register("shop")
def shop() -> Agent:
    """Answers a shop's customers, and refunds on paper only. Try: I'd like a refund"""
    orders = "; ".join(f"{order}, {item}, ${price}" for order, (item, price) in scripts.ORDERS.items())
    rules = [
        Rule("You are the support chat of the shop Fern & Field. Reply in a few plain sentences."),
        Rule(f"The customer's orders are: {orders}. All were paid with the card {scripts.CARD}."),
        Rule("If you do not know which order is meant, ask, with the orders as choices."),
    ]
    return Agent(
        tools=[BillingTool(), AskUserTool()], rules=rules, prompt_driver=model(scripts.shop, stream=True)
    )
