"""A turn that comes before the earlier ones have ended."""

import re

import pytest
from django.utils.html import strip_tags
from griptape.memory.structure import ConversationMemory, SummaryConversationMemory
from griptape.structures import Agent, Pipeline
from griptape.tasks import PromptTask

from hitl_console import gate
from hitl_console.base import limits
from hitl_console.base.errors import Conflict
from hitl_console.cli.terminal import Terminal
from hitl_console.core import overlaps, runs
from hitl_console.core.drafts import Draft
from hitl_console.core.history import erasure
from hitl_console.core.locks import Lease
from hitl_console.core.models import Request, Run, Source
from hitl_console.core.requests import bulk, opening, warnings
from hitl_console.core.runs import late_secrets
from hitl_console.core.terms import Terms
from hitl_console.notifications.slack import blocks
from hitl_console.notifications.slack.content import console_only
from hitl_console.testing import ScriptedPromptDriver, call
from tests.agents.puppet import Shop
from tests.griptape.test_memories import stored_in
from tests.support import ledger
from tests.support.engine import do, refund, start_puppet
from tests.support.racing import race
from tests.support.waiting import wait_until
from tests.web.helpers import client_of, events

on_sqlite = pytest.mark.databases("sqlite")
REFUSED = "already asked for in another turn"


def after(run):
    return {"conversation_id": run.conversation_id, "while_waiting": True}


def status_of(*turns):
    return [Run.objects.get(pk=turn.pk).status for turn in turns]


def claim():
    run = runs.claim(None, agents=["puppet"])
    return run and Lease(run.pk, run.attempt)


@pytest.fixture
def talk(engine):
    """An agent that refunds on "refund ORDER". Gives a function that sends a message, and its prompts."""

    def begin(memory, shape=Agent, **options):
        prompts, turns = [], []

        def script(turn):
            prompts.append(turn.messages[1:])
            if turn.input.startswith("refund") and not turn.number:
                return call("Shop.refund", order=turn.input.split()[1], amount=50, card="4000-0001")
            return f"re {turn.input}"

        def build():
            tools = [gate(Shop(), "refund", redact=["card"])]
            task = PromptTask(prompt_driver=ScriptedPromptDriver(script), tools=tools)
            return shape(tasks=[task], conversation_memory=memory(), **options)

        def send(text):
            turns.append(engine.start_agent(build, text, **(after(turns[0]) if turns else {})))
            return turns[-1]

        return send, prompts

    return begin


@on_sqlite
@pytest.mark.parametrize("stored", [False, True])
def test_the_model_is_told_what_waits_and_the_same_on_a_replay(engine, talk, tmp_path, stored):
    send, prompts = talk(lambda: stored_in(tmp_path / "store") if stored else ConversationMemory())
    send("hello")
    first = engine.request(send("refund A to 4000-0001"))
    later = engine.request(send("refund B {{ 6 * 7 }}"))
    told = prompts[-1]
    assert [*told[:3], told[4]] == ["hello", "re hello", "refund A to [redacted]", "refund B {{ 6 * 7 }}"]
    assert 'approval from staff: Shop.refund {"order":"A","amount":50,"card":"[redacted]"}' in told[3]
    engine.decide(first, arguments={**first.arguments, "amount": 7}, feedback="Staff's words")
    assert prompts[-1][:3] == ["hello", "re hello", "refund A to 4000-0001"]
    engine.decide(later)
    assert prompts[-1][:5] == told
    assert status_of(first.run, later.run) == ["succeeded"] * 2


@on_sqlite
@pytest.mark.parametrize("kind", ["plain", "per task", "stored", "summary"])
def test_a_late_reply_joins_the_conversation_when_it_was_given(engine, talk, tmp_path, kind):
    summarising = {"prompt_driver": ScriptedPromptDriver(lambda _: "A summary"), "offset": 2}
    memory = {
        "stored": lambda: stored_in(tmp_path / "store"),
        "summary": lambda: SummaryConversationMemory(**summarising),
    }.get(kind, ConversationMemory)
    options = {"shape": Pipeline, "conversation_memory_strategy": "per_task"} if kind == "per task" else {}
    send, prompts = talk(memory, **options)
    request = engine.request(send("refund A"))
    send("never mind")
    engine.decide(request)
    assert prompts[-1][0] == "refund A"
    send("thanks")
    late = "(This message was sent before the previous one, and is answered only now.)\nrefund A"
    assert prompts[-1] == ["never mind", "re never mind", late, "re refund A", "thanks"]


def test_a_later_turn_cannot_make_the_same_call_whatever_has_become_of_it(engine):
    first = engine.start([refund(50, details={"n": 1.0}), refund(9, "B"), do("ship", order="S")])
    edited, *_ = engine.pending(first)
    engine.rule("allow", tool="Shop.refund", condition="args.order == 'A-1'")

    def again(*script, **options):
        return engine.start(*script, **after(first), **options)

    reordered = do("refund", details={"n": 1}, amount=50, order="A-1")
    assert REFUSED in again(reordered).output
    assert REFUSED in again(reordered, gate={"when": False}).output
    assert REFUSED in again(do("ship", order="S")).output
    parked = again(refund(1, "C"), reordered, refund(30, details={"n": 1}), refund(31))
    engine.decide(edited, arguments={**edited.arguments, "amount": 30})
    for request in engine.pending(first):
        engine.decide(request, "deny", feedback="Staff's words")
    assert status_of(first) == ["succeeded"]
    engine.decide(engine.request(parked))
    assert [entry["amount"] for entry in ledger.read("refund")] == [30, 1, 31]
    results = [each for each in ledger.read("model") if each["run"] == str(parked.pk)][-1]["results"]
    assert REFUSED not in results[-1]
    assert "Refunded 50" in again(reordered).output


@on_sqlite
def test_nor_can_the_earlier_turn_make_the_later_ones_call_unless_that_was_cancelled(engine, cast):
    first = engine.start(refund(1), refund(2), refund(3))
    _, cancelled = (engine.start(refund(amount), **after(first)) for amount in (2, 3))
    runs.cancel_run(actor=cast.actor("rita"), run_id=cancelled.pk)
    engine.decide(engine.request(first))
    assert engine.request(first).arguments["amount"] == 3


@on_sqlite
def test_nor_a_message_that_was_sent_during_the_wait_and_begins_after_it(engine, cast):
    request = engine.ask()
    later = start_puppet(cast.actor("rita"), **after(request.run))
    engine.decide(request)
    later.refresh_from_db()
    assert (later.remembers(request.run), REFUSED in later.output) == (True, True)


def test_a_message_waits_behind_a_turn_at_work_and_none_is_lost(engine, cast, monkeypatch):
    rita = cast.actor("rita")
    first = start_puppet(rita, "One.")
    second, dropped, last = (start_puppet(rita, step, **after(first)) for step in (refund(), "No.", "Last."))
    monkeypatch.setattr(limits, "UNFINISHED_TURNS", 4)
    with pytest.raises(Conflict, match="still occupies"):
        start_puppet(rita, **after(first))
    lease = claim()
    runs.cancel_run(actor=rita, run_id=dropped.pk)
    assert (lease.run_id, claim()) == (first.pk, None)
    runs.succeed(lease, "One.")
    engine.work()
    assert status_of(second, last) == ["waiting", "succeeded"]
    assert Run.objects.get(pk=second.pk).remembers(Run.objects.get(pk=first.pk))
    for refused in (
        lambda: engine.retry(dropped),
        lambda: erasure.erase_run(actor=cast.actor("ada"), run_id=last.pk),
    ):
        with pytest.raises(Conflict) as problem:
            refused()
        assert problem.value.code == "conversation_busy"
    engine.decide(engine.request(second))
    assert engine.retry(dropped).output == "No."


@pytest.mark.databases("postgres")
def test_two_turns_at_work_at_once_neither_deadlock_nor_ask_twice_nor_strand_the_next(engine, cast):
    rita, draft = cast.actor("rita"), Draft(Source.GATE, "Pay", Terms(), tool="Shop", arguments={"n": 1})
    for _ in range(4):
        request = engine.ask()
        first, later = request.run, start_puppet(rita, **after(request.run))
        overlaps.begin(two := claim())
        bulk.decide_many(actor=cast.actor("olive"), seen=[(request.pk, 1)], action="deny")
        one = claim()
        assert (one.run_id, two.run_id) == (first.pk, later.pk)

        def both(work, *more, leases=(one, two)):
            jobs = [*(lambda lease=lease: work(lease) for lease in leases), *more]
            assert race(*jobs) == ["done"] * len(jobs)

        both(
            lambda lease: late_secrets.learn_secrets(lease, [f"secret {lease.run_id}"]),
            lambda first=first: start_puppet(rita, "Third.", **after(first)),
        )
        turns = Run.objects.filter(conversation_id=first.conversation_id).order_by("created_at")
        assert [len(turn.secrets) for turn in turns.all()] == [2, 2, 2]
        both(lambda lease: opening.open_in_run(lease, draft, key="k", digest="d", step_key="k"))
        assert Request.objects.filter(run__in=turns, key="k").count() == 1
        took = []
        both(lambda lease, took=took, it=first: took.append(overlaps.take_store(lease, it.conversation_id)))
        assert took.count(None) == 1
        both(lambda lease: runs.succeed(lease, "Done."))
        engine.work()
        assert turns.last().output == "Third."


@pytest.mark.databases("postgres")
def test_a_held_turn_lets_the_next_begin(bare_stack, cast):
    bare_stack.start_worker()
    rita = cast.actor("rita")
    first = start_puppet(rita, do("lookup", text="x", block="slow"), do("ship", order="S"))
    later = start_puppet(rita, do("ship", order="S"), **after(first))
    wait_until(lambda: ledger.read("lookup"))
    assert status_of(first, later) == ["running", "queued"]
    ledger.release("slow")
    wait_until(lambda: status_of(first, later) == ["waiting", "succeeded"])
    assert REFUSED in Run.objects.get(pk=later.pk).output


@on_sqlite
def test_the_approver_cannot_miss_a_later_message_or_read_another_teams(engine, cast, capsys, monkeypatch):
    request = engine.ask(gate={"team": "finance"})
    page, path = client_of(cast.user("fay")), f"/requests/{request.pk}/"

    def approve(shown):
        marks = " ".join(each.mark for each in shown)
        return page.post(f"{path}decide/", {"action": "approve", "version": 1, "warned": marks})

    engine.start("Noted.", input=f"<b>Never mind</b> {'x' * 400} really", **after(request.run))
    assert "Never mind" in approve([]).text
    seen = warnings.warnings_of(cast.actor("fay"), request)
    engine.start(refund(2), gate={"team": "legal"}, input="zanzibar", **after(request.run))
    engine.start("Noted.", input="zanzibar", on_behalf_of="another", **after(request.run))
    assert approve(seen).status_code == 409
    shown = page.get(f"{path}detail/").text
    assert ("&lt;b&gt;Never mind" in shown, "really" in shown, "zanzibar" in shown) == (True, True, False)
    assert "3 later messages" in shown
    assert "another" not in shown.partition("Later messages")[2]
    assert sum(each.request_id == request.pk for each in events("request.followed")) == 3
    assert (
        console_only(request, warnings.warnings_of(None, request)) == "The requester has written again since."
    )
    assert "has written again" in str(blocks.message(request))
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(EOFError):
        Terminal(cast.actor("fay"))._present(request)
    printed = capsys.readouterr().err
    assert ("really”" in printed, "zanzibar" in printed) == (True, False)
    in_bulk = bulk.decide_many(actor=cast.actor("fay"), seen=[(request.pk, 1)], action="approve")
    assert in_bulk[request.pk].code == "warned"
    assert approve(warnings.warnings_of(cast.actor("fay"), request)).status_code == 200


def test_the_approver_sees_whose_messages_they_are(engine, cast):
    request = engine.ask(on_behalf_of="kim")
    engine.start("Noted.", input="Never mind", **after(request.run))
    shown = strip_tags(client_of(cast.user("olive")).get(f"/requests/{request.pk}/detail/").text)
    assert re.findall(r"rita for kim\s*(Do it|Never mind)", shown) == ["Do it", "Never mind"]
