"""Redis only wakes things up: without it, or with lies in it, no outcome changes."""

import signal

import httpx
import pytest

from hitl_console import hints
from hitl_console.celery import queue_of
from hitl_console.core.models import Run
from tests.support import ledger
from tests.support.engine import decide, start_puppet
from tests.support.waiting import wait_for_request, wait_for_status, wait_until
from tests.worker.helpers import PATIENT, entries, wait_until_waiting

pytestmark = pytest.mark.databases("postgres")


def held_and_parked(stack, cast):
    stack.start_worker(**PATIENT, HITL_HELD_RUNS="1")
    parked, held = (wait_until_waiting(start_puppet(cast.actor("rita")), held=True) for _ in "ab")
    return [held, wait_until_waiting(parked, held=False)]


def test_approvals_given_while_redis_is_down_run_when_it_comes_back_empty(stack, cast):
    held, parked = held_and_parked(stack, cast)

    stack.redis.stop()
    for run in (held, parked):
        decide(cast.actor("olive"), wait_for_request(run))
    wait_for_status(held, "succeeded")
    stack.redis.start()

    wait_for_status(parked, "succeeded")
    assert [len(entries("refund", run)) for run in (held, parked)] == [1, 1]


def test_a_frozen_redis_does_not_block_a_click(stack, cast):
    stack.start_web()
    runs = held_and_parked(stack, cast)
    headers = {"Authorization": f"Bearer {cast.token('olive')}"}

    stack.redis.process.send_signal(signal.SIGSTOP)
    for run in reversed(runs):
        url = f"{stack.url}/api/v1/requests/{wait_for_request(run).pk}/decision"
        reply = httpx.post(url, json={"action": "approve", "version": 1}, headers=headers, timeout=30)
        assert reply.json()["status"] == "approved"
    stack.redis.process.send_signal(signal.SIGCONT)

    for run in runs:
        wait_for_status(run, "succeeded")
    assert len(ledger.read("refund")) == 2


def test_forged_and_repeated_hints_decide_nothing(stack, cast):
    runs = held_and_parked(stack, cast)

    def forge_hints():
        for run in runs * 5:
            hints.run_poked(run.pk)
            hints.run_queued(run.pk, "puppet")
            hints.client().publish(hints.poke_channel(), f'{{"run": "{run.pk}", "action": "approve"}}')
        hints.client().publish(hints.poke_channel(), b"\xff")
        hints.run_queued("not an id", "puppet")
        wait_for_status(start_puppet(cast.actor("rita"), "Hello."), "succeeded")

    forge_hints()
    assert ledger.read("refund") == []
    assert [Run.objects.get(pk=run.pk).attempt for run in runs] == [1, 1]
    for run in runs:
        decide(cast.actor("olive"), wait_for_request(run))
    forge_hints()
    wait_until(lambda: not Run.objects.filter(finished_at=None).exists())
    forge_hints()
    assert [len(entries("refund", run)) for run in runs] == [1, 1]
    assert "Traceback" not in stack.log()


def test_a_worker_that_cannot_read_its_queue_exits_to_be_restarted(stack, cast):
    worker = stack.start_worker(**PATIENT)
    held = wait_until_waiting(start_puppet(cast.actor("rita")), held=True)
    hints.client().lpush(queue_of("puppet"), "not a message")

    assert worker.wait(60) == 1
    wait_until_waiting(held, held=False)
