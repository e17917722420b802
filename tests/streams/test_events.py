"""Whatever happens to the worker, Redis and the connection, the client ends with the stored messages."""

import random
from dataclasses import replace
from itertools import count
from uuid import uuid4

from hitl_console.base import encryption
from hitl_console.core.models import Run
from hitl_console.core.runs import partials
from hitl_console.core.runs.partials import Partial
from hitl_console.core.runs.public import State
from hitl_console.streams import positions
from hitl_console.streams.events import Events
from tests.streams.chat import Chat, parse


def history(choose, run_id):
    """States and partials of a run in which turns are tried again, with the same words or others."""
    state, sequence, turns = State(), count(), choose.randint(1, 3)
    for number in range(turns):
        for _ in range(choose.randint(1, 3)):
            state = replace(state, attempt=state.attempt + choose.randint(0, 1))
            text = f"{number}:" + "".join(choose.choices(["a ", "a ", "a ", "😀"], k=choose.randint(1, 5)))
            for length in range(1, len(text)):
                fields = {"attempt": state.attempt, "sequence": next(sequence), "number": number}
                yield state, Partial(run_id=run_id, text=text[:length], **fields)
        if number < turns - 1:
            state = replace(state, remarks=(*state.remarks, text), waits_for_staff=True)
            yield state, None
            state = replace(state, waits_for_staff=False)
    yield replace(state, has_ended=True, reply=choose.choice([text, text, "Rewritten", None])), None


def connect(choose, run, chat):
    """By the last event's id, or by the client's own messages."""
    after, seen = (chat.last_id, None) if choose.random() < 0.7 else ("", chat.messages)
    events = Events(positions.find(run, after, seen), thread_id="t", run_id="r")
    chat.read(events.start())
    return events


def test_a_client_that_reconnects_after_any_event_ends_with_the_stored_messages():
    withdrawals = 0
    for seed in range(400):
        choose, run, chat, heard = random.Random(seed), Run(), Chat(), [None]
        events = connect(choose, run, chat)
        for state, partial in history(choose, run.pk):
            heard.append(partial)
            # Lost, late and repeated ones.
            partial = choose.choice([partial, partial, None, choose.choice(heard)])
            while not chat.end:
                for event in parse("".join(events.catch_up(state, partial)).split("\n")):
                    chat.apply(event)
                    is_withdrawal = event.get("activityType") == "withdrawn"
                    withdrawals += is_withdrawal
                    if not chat.end and choose.random() < 0.2:
                        events = connect(choose, run, chat)
                        break
                else:
                    break
        assert chat.texts == [*state.remarks, *filter(None, [state.reply])], seed
        assert chat.end["type"] == ("RUN_FINISHED" if state.reply else "RUN_ERROR")
        assert chat.waiting == [False] * bool(state.remarks)
    assert withdrawals > 100


def test_a_new_try_with_the_same_words_goes_on_in_the_same_message():
    run = Run()
    events = Events(positions.find(run, "", None), thread_id="t", run_id="r")
    body = events.start()
    for attempt, text in [(1, "One two "), (2, "One "), (2, "One two three ")]:
        partial = Partial(run_id=run.pk, attempt=attempt, sequence=0, number=0, text=text)
        body += "".join(events.catch_up(State(attempt=attempt), partial))
    body += "".join(events.catch_up(State(reply="One two three four", has_ended=True)))
    chat = Chat().read(body)
    assert [each["delta"] for each in chat.events if "delta" in each] == ["One two ", "three ", "four"]
    assert chat.messages == {f"{run.pk}.0": "One two three four"}


def test_only_a_holder_of_the_data_key_can_make_or_read_a_partial():
    partial = Partial(run_id=uuid4(), attempt=1, sequence=1, number=0, text="Hello there")
    sealed, plain = partial.seal(), partial.model_dump_json()
    assert "Hello" not in sealed
    assert partials.unseal(sealed) == partial
    forged = [
        plain,
        encryption.start_for("") + plain,
        sealed[:-9],
        sealed + "é",
        encryption.encrypt("Hi"),
        "",
    ]
    assert [partials.unseal(each) for each in forged] == [None] * len(forged)
