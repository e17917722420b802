"""What all adapters share, without a framework."""

import asyncio

import httpx
import pytest

from hitl_client import Client
from hitl_client._adapters.gates import Gates, ToolCall, record_of, saved_in
from hitl_client.testing import FakeConsole
from hitl_client.transport import send
from hitl_console.core.models import Request
from tests.api.conftest import transport as transport

SCHEMA = {"properties": {"amount": {}, "to": {"default": "Kim"}, "memo": {"default": None}}}


def ask(client, tools, arguments):
    gates = Gates(client._exchanges, tools, wait=False)
    call = ToolCall("pay", arguments, SCHEMA, [("user", "Log in with hunter2, and pay.")], "call 1")
    return gates, client._run(gates.ask(call))


@pytest.mark.parametrize("login", [{}, {"redact": ["password"]}])
def test_defaults_are_shown_and_a_conversation_that_may_hold_a_secret_is_not(login):
    with FakeConsole() as console, Client() as client:
        request = console.expect("pay")
        ask(client, {"pay": {}, "login": login}, {"amount": 1})
    assert request.asked["arguments"] == {"amount": 1, "to": "Kim"}
    assert ("hunter2" in str(request.asked)) == (not login)


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("amount", ["a\0", float("nan"), "x" * 3_000_000], ids=["NUL", "NaN", "huge"])
def test_arguments_that_the_console_refuses_are_a_reply_to_the_model(cast, transport, amount):
    with Client("http://localhost", cast.token("rita"), http=httpx.Client(transport=transport)) as client:
        gates, asked = ask(client, {"pay": {}}, {"amount": amount})
        assert client._run(gates.use(asked)).text.startswith(
            "The call was not run, as nobody could review it."
        )
    assert saved_in(record_of([asked])) == []


@pytest.mark.databases("sqlite")
def test_a_run_that_is_cancelled_as_it_asks_withdraws_and_asks_anew_when_tried_again(cast, transport):
    with Client("http://localhost", cast.token("rita"), http=httpx.Client(transport=transport)) as client:
        gates = Gates(client._exchanges, {"pay": {}}, wait=False)
        call = ToolCall("pay", {"amount": 1}, SCHEMA, [], "call 1", "thread 1", "turn 1")
        asking = gates.ask(call)
        send(client._http, next(asking))

        def after_the_cancellation():
            need = asking.throw(asyncio.CancelledError())
            while True:
                need = asking.send((yield need))

        with pytest.raises(asyncio.CancelledError):
            client._run(after_the_cancellation())
        assert Request.objects.get().status == "cancelled"

        again, rejoined = client._run(gates.ask(call)), client._run(gates.ask(call))
        assert again.pending
        assert (again.ticket.id, Request.objects.count()) == (rejoined.ticket.id, 2)
