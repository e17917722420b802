"""What the scripted demo model says. It matches a few words; a real model needs none of this."""

import re
from typing import Any

from hitl_console.testing import Turn, call

HOTELS = "Hilton|Westin|Marriott|Hyatt"
RACES = ["Monaco", "Silverstone", "Spa", "Suzuka"]
ORDERS = {"A-2041": ("Rain jacket", 129), "A-2042": ("Camping stove", 64), "A-2043": ("Wool socks", 18)}


def hotel(turn: Turn) -> Any:
    if not turn.results:
        wanted = _last(HOTELS, turn.input)
        if not wanted:
            return f"I am a scripted model. Which shall I book: {HOTELS.replace('|', ', ')}?"
        return [
            f"You asked for the {wanted}, so I will book it.",
            call("HotelTool.book", hotel_name=wanted, nights=2),
        ]
    if other := _last(HOTELS, _feedback(turn)):
        words = f"The operator said: {_feedback(turn)}. I will try the {other}."
        return [words, call("HotelTool.book", hotel_name=other, nights=2)]
    return _report(turn)


def hotel_events(turn: Turn) -> Any:
    if not turn.results:
        wanted = _last(HOTELS, turn.input) or _last(HOTELS, " ".join(turn.messages[1:])) or "Hilton"
        return call("HotelTool.book", hotel_name=wanted)
    if "not confirmed" in turn.results[-1]:
        return f"{turn.results[-1]} Shall I try the {'Hyatt' if 'Westin' in turn.results[-1] else 'Westin'}?"
    return turn.results[-1]


def race(turn: Turn) -> Any:
    named = _last("|".join(RACES), turn.input)
    known = [named, *turn.results] if named else turn.results
    match known:
        case []:
            return call("AskUserTool.ask_user", question="Which race are you going to?", choices=RACES)
        case [name]:
            return call("Calendar.find_race", name=name)
        case [_, entry] if found := re.search(r"in (.+) on (\S+) ", entry):
            return call("WeatherTool.forecast", place=found[1], date=found[2])
        case [_, entry, forecast] if chance := re.search(r"(\d+)%", forecast):
            return f"{'Yes, bring' if int(chance[1]) >= 40 else 'No need for'} rain gear. {entry} {forecast}"
    return _report(turn)


def cleanup(turn: Turn) -> Any:
    if turn.results:
        return _report(turn)
    if file := re.search(r"\S+\.\w+", turn.input):
        return ["That file is to go.", call("CleanupTool.delete_resource", name=file[0])]
    return call("CleanupTool.list_resources")


def refunds(turn: Turn) -> Any:
    if turn.results:
        return _report(turn)
    if asked := re.search(r"(?<![\d.,])(\d+) (?:on|for) (?:order )?([\w-]+)", turn.input):
        refund = call("BillingTool.refund", order=asked[2], amount=int(asked[1]), card="4242424242424242")
        return ["The customer asked for this refund.", refund]
    return "I am a scripted model. Ask me like this: Refund 40 on order A-1003."


def shop(turn: Turn) -> Any:
    if turn.results and (paid := re.match(r"Refunded (\$\d+) on order (\S+)", turn.results[-1])):
        return (
            f"Good news: I have refunded {paid[1]} on order {paid[2]}. The money goes back to the card that "
            "you paid with, and most banks show it within five working days. There is no need to send "
            "anything back. I am sorry that it did not work out, and thank you for your patience."
        )
    named = _order_in(turn.input)
    order = named or _order_in("".join(turn.results))
    if turn.results and (named or turn.number > 1 or not order):
        if "already asked for" in turn.results[-1]:
            return "That refund is already with our staff. I will write here as soon as they have decided."
        return "I am sorry, but I could not make that refund. Is there anything else that I can do for you?"
    if not turn.results and (words := _small_talk(turn.input)):
        return words
    if order:
        return call("OrdersTool.refund", order=order, amount=ORDERS[order][1])
    choices = [f"{item}, ${price}" for item, price in ORDERS.values()]
    return call("AskUserTool.ask_user", question="Of course. Which order is it about?", choices=choices)


def _order_in(text: str) -> str:
    names = {order: f"{order}|{item.split()[-1]}" for order, (item, _) in ORDERS.items()}
    return next((order for order, name in names.items() if _last(name, text)), "")


def _small_talk(text: str) -> str:
    if _last("long|when|news|wait|waiting|status", text):
        return (
            "Our staff look at every refund over $20, usually within a day. You can close this page in the "
            "meantime: the answer will be here when you come back."
        )
    if _last("never mind|cancel|keep", text):
        return "Understood. Our staff see this message beside any refund of yours that is still waiting."
    if _last("refund|refunded|money back|return", text):
        return ""
    if _last("ship|shipping|deliver|delivery", text):
        return "We ship within two working days, and delivery is free on orders over $50."
    if _last("thanks|thank", text):
        return "You are welcome!"
    return "I am a scripted model, and know only a few things. Ask me for a refund, or about delivery."


def _last(names: str, text: str) -> str:
    return "".join(re.findall(rf"\b(?:{names})\b", text, re.IGNORECASE)[-1:]).title()


def _feedback(turn: Turn) -> str:
    return turn.results[-1].partition("Feedback: ")[2]


def _report(turn: Turn) -> str:
    if turn.results[-1].startswith("This call was not run"):
        return f"I did not do it. {_feedback(turn) and f'The operator said: {_feedback(turn)}'}".strip()
    return turn.results[-1]
