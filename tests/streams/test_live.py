"""With real processes. Those take seconds to start, so the test is several checks of the same ones."""

import asyncio
from contextlib import ExitStack, aclosing, contextmanager
from pathlib import Path

import httpx
import pytest

from hitl_console import hints
from hitl_console.accounts import tokens
from hitl_console.accounts.actors import SHELL
from hitl_console.accounts.models import Token
from hitl_console.core import runs
from hitl_console.core.runs.partials import Partial
from hitl_console.streams import positions, responses
from hitl_console.streams.events import Events
from tests.streams.chat import Chat, parse
from tests.support import ledger
from tests.support.waiting import wait_until

SECRET = "the worker's own Secret"


class Customer:
    def __init__(self, stack, cast):
        self.stack, self.cast, self.token = stack, cast, cast.token("rita")
        limits = httpx.Limits(max_connections=None)
        self.http = httpx.Client(headers={"Authorization": f"Bearer {self.token}"}, timeout=60, limits=limits)

    def start(self, *tries):
        return runs.start_run(actor=self.cast.actor("rita"), agent="talker", context={"tries": list(tries)})

    @contextmanager
    def listening(self, run, chat):
        """Gives a function that reads until the chat's texts are these, or else to the end."""
        url = f"{self.stack.url}/api/v1/runs/{run.pk}/events"
        with self.http.stream("GET", url, headers={"Last-Event-ID": chat.last_id}) as response:
            assert response.headers["X-Accel-Buffering"] == "no"
            assert response.headers["Cache-Control"] == "no-store, no-transform"
            events = parse(response.iter_lines())
            chat.connect()
            chat.apply(next(events))

            def until(*texts):
                while not (chat.texts == list(texts) if texts else chat.end):
                    chat.apply(next(events))
                return chat

            yield until


@pytest.mark.databases("sqlite")
def test_streams(bare_stack, cast):
    agents = str(Path(__file__).with_name("talker.py"))
    bare_stack.env |= {"HITL_AGENTS": agents, "HITL_LEASE_SECONDS": "4"}
    bare_stack.start_web()
    bare_stack.start_worker(SHOP_PASSWORD=SECRET)
    customer = Customer(bare_stack, cast)
    with customer.http:
        words_arrive_masked_as_they_are_written_and_a_new_try_replaces_them(customer)
        a_message_survives_a_new_web_process_and_a_killed_worker(customer)
        open_streams_hold_no_thread_and_end_with_their_token(customer)
        without_redis_the_reply_comes_whole(customer)
    assert "Traceback" not in bare_stack.log()


def words_arrive_masked_as_they_are_written_and_a_new_try_replaces_them(customer):
    first = ["Hello", ["a"], ", it is the worker's ", ["b"], "own Secret now. ", ["c"], None]
    run = customer.start(first, ["Let me start over, in other words, from the top. ", ["d"], "Bye."])
    with customer.listening(run, Chat()) as until:
        for text, name in [("Hello", "a"), ("Hello, it is ", "b"), ("Hello, it is [redacted] now. ", "c")]:
            until(text)
            forged = Partial(run_id=run.pk, attempt=9, sequence=9, number=0, text="Forged " * 9)
            hints.replies_grew({run.pk: forged.model_dump_json()})
            ledger.release(name)
        until("Let me start over, in other words, from the top. ")
        ledger.release("d")
        chat = until()
    run.refresh_from_db()
    assert chat.texts == [run.output]
    assert "Forged" not in str(chat.events)


def a_message_survives_a_new_web_process_and_a_killed_worker(customer):
    stack, chat = customer.stack, Chat()
    run = customer.start(["One, ", ["e"], "two, ", ["never"]], ["One, two, three."])
    with customer.listening(run, chat) as until:
        until("One, ")
    stack.kill(stack.web)
    ledger.release("e")
    stack.start_web()
    with customer.listening(run, chat) as until:
        until("One, two, ")
        stack.kill(stack.worker)
        stack.start_worker()
        until()
    assert [each["delta"] for each in chat.events if "delta" in each] == ["One, ", "two, ", "three."]


def open_streams_hold_no_thread_and_end_with_their_token(customer):
    stack, run = customer.stack, customer.start(["Wait. ", ["f"]])
    with ExitStack() as streams:
        readers = [streams.enter_context(customer.listening(run, Chat())) for _ in range(40)]
        for until in readers:
            until("Wait. ")
        wait_until(lambda: len(list(Path(f"/proc/{stack.web.pid}/task").iterdir())) < 20)
        assert hints.client().pubsub_numsub(hints.partials_channel())[0][1] == 1
        tokens.revoke_token(actor=SHELL, token_id=Token.objects.get().pk)
        assert {until().end["code"] for until in readers} == {"access_ended"}
    ledger.release("f")
    customer.http.headers["Authorization"] = f"Bearer {customer.cast.token('rita')}"


def without_redis_the_reply_comes_whole(customer):
    customer.stack.redis.stop()
    run, waiting = customer.start(["One, ", "two."]), customer.start([["never"]])
    with customer.listening(run, Chat()) as until:
        assert until().texts == ["One, two."]
    with customer.listening(waiting, Chat()) as until:
        tokens.revoke_token(actor=SHELL, token_id=Token.objects.get(revoked_at=None).pk)
        assert until().end["code"] == "access_ended"


@pytest.mark.databases("sqlite")
def test_a_silent_stream_is_kept_alive(engine, cast, monkeypatch):
    monkeypatch.setattr(responses, "_KEEP_ALIVE_SECONDS", 0.01)
    run = engine.start()
    events = Events(positions.find(run, "", None), thread_id="t", run_id="r")
    stream = responses._follow(run, cast.actor("rita"), events, lambda: None)

    async def after_the_wait_began():
        async with aclosing(stream):
            while "waiting_for_person" not in await anext(stream):
                pass
            return [await anext(stream) for _ in range(2)]

    assert asyncio.run(after_the_wait_began()) == [": keep-alive\n\n"] * 2
