"""A real worker holds waiting runs, so that their code runs once."""

from pathlib import Path

import pytest
from django.db import connection
from django.utils.html import strip_tags

from hitl_console.core import pausing, runs
from hitl_console.core.history import erasure
from hitl_console.core.models import Request, Run
from hitl_console.engine.attempts.room import MOST_CONNECTIONS
from tests.support import ledger
from tests.support.engine import decide, do, refund, start_puppet
from tests.support.stack import ROOT
from tests.support.waiting import wait_for_request, wait_for_status, wait_until
from tests.web.visiting import visitor
from tests.worker.helpers import PATIENT, entries, events, start_inside_action, wait_until_waiting

on_postgres = pytest.mark.databases("postgres")


@pytest.fixture
def stack(bare_stack):
    bare_stack.env["HITL_AGENTS"] += f",{Path(__file__).with_name('holding_agent.py')}"
    bare_stack.env |= {"PYTHONPATH": str(ROOT), "HITL_LEASE_SECONDS": "600"}
    return bare_stack


@pytest.fixture
def start(cast):
    """Starts the mail agent with one turn of these calls."""

    def start(*calls, **context):
        context["script"] = [list(calls)]
        return runs.start_run(actor=cast.actor("rita"), agent="mail", input="Go.", context=context)

    return start


def mail(how="confirm", to="kim"):
    return do(f"Mail.send_and_{how}", to=to)


def held(run):
    wait_until_waiting(run, held=True)
    return run


def is_held(run):
    return Run.objects.get(pk=run.pk).lease_expires_at is not None


def test_code_before_a_wait_runs_once_however_long_people_take(stack, cast, start):
    worker = stack.start_worker(concurrency=1, HITL_HOLD_SECONDS="0.2")
    olive = cast.actor("olive")
    one, crowd = held(start(mail())), start(*(mail(to=f"no. {number}") for number in range(20)), refund())
    requests = wait_for_request(crowd, count=21)
    # Later than those, and with nothing to repeat.
    for run in start(refund()), start(do("AskUserTool.ask_user", question="Why?")):
        wait_until_waiting(run, held=False)

    for request in [wait_for_request(one), *reversed(requests)]:
        decide(olive, request)
        wait_until(Request.objects.filter(pk=request.pk, action__status="succeeded").exists)

    assert [wait_for_status(run, "succeeded").attempt for run in (one, crowd)] == [1, 1]
    assert [len(entries("email", run)) for run in (one, crowd)] == [1, 20]
    delegating = wait_for_status(start(mail("delegate")), "succeeded")
    assert (delegating.output, len(entries("email", delegating))) == ("Done. Up again.", 1)

    cut_off = held(start(mail()))
    worker.terminate()
    assert worker.wait(60) == 0
    stack.start_worker()
    decide(olive, wait_for_request(cut_off))
    wait_for_status(cut_off, "succeeded")
    page = strip_tags(visitor(cast, "rita").get(f"/runs/{cut_off.pk}/").text)
    assert len(entries("email", cut_off)) == 2
    assert "Run parked in the middle of a tool. Its worker was shut down." in page
    assert "Mail.send_and_confirm started again from its first line" in page
    assert not {"run.parked", "run.tool_reentered"} & {*events(one), *events(crowd), *events(delegating)}


@pytest.mark.databases("sqlite")
def test_when_room_runs_out_runs_at_a_gate_park_first_and_the_oldest_first(stack, cast, start):
    stack.start_worker(HITL_HELD_RUNS="3")
    first_tool, old_gate, new_gate = (held(start(call)) for call in (mail(), refund(), refund()))

    second_tool = held(start(mail()))
    wait_until_waiting(old_gate, held=False)
    assert is_held(new_gate)
    third_tool = held(start(mail()))
    wait_until_waiting(new_gate, held=False)
    wait_until_waiting(start(refund()), held=False)
    assert all(map(is_held, (first_tool, second_tool, third_tool)))

    held(start(mail()))
    wait_until_waiting(first_tool, held=False)
    for run in (first_tool, second_tool, old_gate):
        decide(cast.actor("olive"), wait_for_request(run))
        wait_for_status(run, "succeeded")
    assert [len(entries("email", run)) for run in (first_tool, second_tool)] == [2, 1]
    assert "Its worker had no room to hold it." in visitor(cast, "rita").get(f"/runs/{first_tool.pk}/").text
    assert not {"run.parked", "run.tool_reentered"} & set(events(old_gate))


@pytest.mark.parametrize(
    "has_redis",
    [pytest.param(True, marks=on_postgres), pytest.param(False, marks=pytest.mark.databases("sqlite"))],
)
def test_a_pause_a_cancel_an_expiry_and_an_erasure_reach_held_runs(stack, cast, start, has_redis):
    worker = stack.start_worker(concurrency=2)
    ada, rita = cast.actor("ada"), cast.actor("rita")
    at_gate, confirming, asking, cancelled = (
        held(start(call)) for call in (refund(), mail(), mail("ask"), mail())
    )
    expiring = start_puppet(rita, gate={"expires_in": 2})
    wait_until(expiring.requests.exists)
    if not has_redis:
        stack.redis.stop()

    pausing.pause(actor=ada, agent="mail")
    decide(ada, wait_for_request(confirming))
    decide(rita, wait_for_request(asking), "answer", answer="Nothing.")
    runs.cancel_run(actor=rita, run_id=cancelled.pk)
    erasure.erase_run(actor=ada, run_id=cancelled.pk)
    wait_until_waiting(at_gate, held=False)
    wait_until(lambda: "The run was cancelled" in stack.log(worker))
    assert "Nobody approved it" in wait_for_status(expiring, "succeeded").output
    assert not ledger.read("after")
    assert "An admin has paused its agent" in visitor(cast, "rita").get(f"/runs/{confirming.pk}/").text

    pausing.resume(actor=ada, agent="mail")
    for run in (confirming, asking):
        assert wait_for_status(run, "succeeded").attempt == 1
        assert (len(entries("email", run)), len(entries("after", run))) == (1, 1)
    assert (expiring.attempt, cancelled.steps.count(), entries("after", cancelled)) == (1, 0, [])


@pytest.mark.databases("sqlite")
def test_a_run_that_wakes_needs_a_slot_but_one_that_is_cancelled_does_not(stack, cast):
    worker, rita = stack.start_worker(concurrency=1), cast.actor("rita")
    woken, cancelled = held(start_puppet(rita)), held(start_puppet(rita))
    start_inside_action(cast, "bank")

    decide(cast.actor("olive"), wait_for_request(woken))
    runs.cancel_run(actor=rita, run_id=cancelled.pk)
    wait_until(lambda: "The run was cancelled" in stack.log(worker))
    assert not entries("refund", woken)
    ledger.release("bank")
    assert wait_for_status(woken, "succeeded").attempt == 1


@pytest.mark.databases("sqlite")
def test_a_tools_own_lock_or_pool_neither_hangs_a_run_nor_acts_after_a_cancel(stack, cast, start):
    worker, rita = stack.start_worker(concurrency=1), cast.actor("rita")
    pooled = held(start(mail("pool")))
    runs.cancel_run(actor=rita, run_id=pooled.pk)
    wait_until(lambda: "The run was cancelled" in stack.log(worker))
    assert len(entries("email", pooled)) == 1
    held(runs.retry_run(actor=rita, run_id=pooled.pk))
    assert (len(entries("email", pooled)), events(pooled).count("run.tool_reentered")) == (2, 1)

    owner, blocked = held(start(mail("lock"))), start(mail("lock"))
    wait_until(lambda: entries("email", blocked))
    for run in (owner, blocked):
        decide(cast.actor("olive"), wait_for_request(run))
        assert wait_for_status(run, "succeeded").attempt == 1


@on_postgres
def test_a_held_run_keeps_no_connection_of_the_project(stack, cast, start):
    worker = stack.start_worker()

    def open_connections():
        with connection.cursor() as cursor:
            query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = %s"
            return cursor.execute(query, [f"shop {worker.pid}"]).fetchone()[0]

    plain, in_loop, in_transaction, reading, locking = (
        do("Mail.read_and_confirm", to=to) for to in ("plain", "loop", "transaction", "cursor", "lock")
    )
    kept = [held(start(plain)), held(start(in_loop)), held(start(plain, plain, factory_reads=True))]
    wait_until_waiting(rolled_back := start(in_transaction), held=False)
    wait_until(lambda: open_connections() == 0)
    kept += [held(start(call)) for call in [reading, *[locking] * (MOST_CONNECTIONS - 1)]]
    wait_until_waiting(one_too_many := start(reading), held=False)
    wait_until(lambda: open_connections() == MOST_CONNECTIONS)

    for request in Request.objects.filter(status="pending"):
        decide(cast.actor("olive"), request)
    for run in (*kept, rolled_back, one_too_many):
        assert wait_for_status(run, "succeeded").output == "Done. 42"
    assert [run.attempt for run in (*kept, rolled_back, one_too_many)] == [1] * len(kept) + [2, 2]
    assert "inside a database transaction" in visitor(cast, "rita").get(f"/runs/{rolled_back.pk}/").text


@on_postgres
def test_200_runs_are_held_on_four_slots_and_a_stopping_worker_parks_them_all(stack, cast):
    worker = stack.start_worker(concurrency=4, **PATIENT)
    rita, waiting = cast.actor("rita"), Run.objects.filter(status="waiting")
    for _ in range(200):
        start_puppet(rita)
    wait_until(lambda: waiting.count() == 200, timeout=200)

    assert wait_for_status(start_puppet(rita, "Hello."), "succeeded").output == "Hello."
    assert waiting.exclude(lease_expires_at=None).count() == 200
    worker.terminate()
    assert worker.wait(60) == 0
    assert waiting.filter(lease_expires_at=None, attempt=1).count() == 200
