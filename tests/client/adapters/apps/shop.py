"""What every framework's test agent shares. This folder runs in the frameworks' environment.

A model follows `script`, a list of turns of calls. Its last words are the results that it was given.
"""

import asyncio
import json
import os
import sys
from datetime import date
from pathlib import Path

script = [[["refund", {"order": "A-1001", "amount": 120}]]]
PROMPT = "Refund my order, please."


def _stay_local(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host != "127.0.0.1":
        print(f"Something tried to contact {host}.", file=sys.stderr, flush=True)
        os._exit(70)  # An SDK would swallow an exception.


sys.addaudithook(_stay_local)


def next_calls(results, *, repeat_ids=True):
    """(id, name, arguments) for the turn that follows these results. Ids repeat as much as they can."""
    answered = 0
    for turn in script:
        if answered == len(results):
            return [(f"call_{n}", *call) for n, call in enumerate(turn, 0 if repeat_ids else answered)]
        answered += len(turn)
    return []


def _act(text):
    with Path("actions").open("a") as file:
        print(text, file=file)
    return text


def refund(order: str, amount: int) -> str:
    """Refund an order."""
    if order == "broken":
        raise RuntimeError("The bank is closed.")
    return _act(f"Refunded {amount} on {order}.")


def book(day: date) -> dict:
    """Book a courier."""
    return {"booked": _act(f"Booked {date.fromisoformat(str(day)):%A}.")}


def look_up(order: str) -> str:
    """Find an order."""
    return _act(f"Found {order}.")


async def until_told(word):
    while not Path(word).exists():
        await asyncio.sleep(0.01)
    Path(word).unlink()


async def audit() -> str:
    """Check the books."""
    await until_told("fail")
    raise RuntimeError("The books are lost.")


TOOLS = [refund, book, look_up, audit]


def objection(arguments):
    """What a guard of the application's own says of a call."""
    return "Over the ceiling." if arguments.get("amount", 0) > 500 else None


def cap(arguments):
    if "amount" in arguments:
        arguments["amount"] = min(arguments["amount"], 300)


def double(arguments):
    """What a hook of the application's own does to a call."""
    arguments["amount"] *= 2
    return arguments


def last_words(results):
    return json.dumps(results)
