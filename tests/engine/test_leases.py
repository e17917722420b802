"""No action is entered on a lease that may have lapsed. tests/worker has the same with a real link."""

from datetime import timedelta

import pytest
from griptape.structures import Agent

from hitl_console import confirm, publish_and_wait, step
from hitl_console.base import clock, db
from hitl_console.core import runs, waking
from hitl_console.core.locks import Lease, lock_run
from hitl_console.core.models import Run
from hitl_console.core.runs import holding, journal, lifecycle, markers
from hitl_console.engine.attempts.attempt import Attempt
from hitl_console.testing import call
from hitl_console.worker import leases
from tests.agents.puppet import NeedReviewEvent, ReviewedEvent
from tests.api.calls import at_once
from tests.engine.test_retries import RetriesRun
from tests.support.agents import calling, echoing
from tests.support.engine import start_puppet


def reply_late(monkeypatch, module, name, *, taken):
    """The next call of this function commits, and a minute passes before its caller hears of that."""
    service, elapsed = getattr(module, name), clock.elapsed

    def late(*args, **kwargs):
        monkeypatch.setattr(module, name, service)
        result = service(*args, **kwargs)
        monkeypatch.setattr(clock, "elapsed", lambda: elapsed() + 60)
        clock.offset += timedelta(minutes=1)
        if taken:
            runs.reclaim_lapsed()
        return result

    monkeypatch.setattr(module, name, late)


def gated(effects):
    return calling(lambda: effects.append(1), options={})


def confirmed(effects):
    return calling(lambda: confirm("Pay?") and effects.append(1))


def published(effects):
    return calling(lambda: publish_and_wait(NeedReviewEvent("Pay?"), ReviewedEvent) and effects.append(1))


def stepped(effects):
    return calling(lambda: confirm("Pay?") and step("pay", lambda: effects.append(1)))


@pytest.mark.parametrize("taken", [True, False])
@pytest.mark.parametrize(
    ("agent", "service"), [(gated, "start"), (confirmed, "start"), (published, "start"), (stepped, "mark")]
)
def test_after_a_late_reply_only_a_worker_that_still_has_the_run_acts(
    engine, monkeypatch, agent, service, taken
):
    effects = []
    request = engine.request(engine.start_agent(agent(effects)))
    reply_late(monkeypatch, markers, service, taken=taken)

    answer = {"action": "answer", "answer": {"approved": True}} if agent is published else {}
    run = engine.decide(request, **answer).run

    asked = [each.kind for each in engine.pending(run)]
    assert (effects, asked) == (([], ["recovery"]) if taken else ([1], []))


@pytest.mark.parametrize("taken", [True, False])
def test_so_it_is_when_a_tool_tries_again(engine, monkeypatch, taken):
    bank = RetriesRun(name="Bank")
    bank.tries, bank.dies = [], False
    engine.rule("require")
    run = engine.start_agent(lambda: Agent(tools=[bank], prompt_driver=echoing(call("Bank.pay", amount=9))))
    reply_late(monkeypatch, markers, "restart", taken=taken)
    engine.decide(engine.request(run))
    assert len(bank.tries) == (1 if taken else 2)


def test_a_step_outside_an_action_is_not_entered_by_both_workers(engine, monkeypatch):
    effects = []

    def act():
        if not Run.objects.get().recoveries:
            reply_late(monkeypatch, journal, "check_lease", taken=True)
        step("pay", lambda: effects.append(1))

    assert (engine.start_agent(calling(act)).status, effects) == ("succeeded", [1])


def test_a_renewal_counts_from_before_it_was_sent(engine, monkeypatch):
    effects = []
    request = engine.request(engine.start_agent(gated(effects)))
    reply_late(monkeypatch, markers, "start", taken=False)
    renew_one = runs.renew_one

    def late_too(*args, **kwargs):
        monkeypatch.setattr(runs, "renew_one", renew_one)
        reply_late(monkeypatch, runs, "renew_one", taken=True)
        return runs.renew_one(*args, **kwargs)

    monkeypatch.setattr(runs, "renew_one", late_too)
    assert (engine.request(engine.decide(request).run).kind, effects) == ("recovery", [])


@pytest.mark.databases("postgres")
def test_the_workers_own_renewals_count_only_for_the_leases_that_they_reached(engine, cast, monkeypatch):
    claimed = [runs.claim(start_puppet(cast.actor("rita")).pk, agents=["puppet"]) for _ in range(3)]
    kept, locked, lost = attempts = [Attempt(run, engine.runner.host, leased_at=0) for run in claimed]
    runs.abandon(lost.lease, "It hung.")
    began = clock.elapsed()
    reply_late(monkeypatch, runs, "renew", taken=False)
    with db.transaction():
        lock_run(locked.run.pk)
        at_once([lambda: leases.renew(attempts)])
    assert (began <= kept.leased_at <= clock.elapsed() - 60, locked.leased_at, lost.leased_at) == (True, 0, 0)


def lapsing(cast, *, seconds_left):
    run = runs.claim(start_puppet(cast.actor("rita")).pk, agents=["puppet"])
    Run.objects.update(lease_expires_at=clock.now() + timedelta(seconds=seconds_left))
    return Lease(run.pk, run.attempt)


@pytest.mark.databases("postgres")
def test_a_sweep_that_will_leave_a_run_does_not_keep_its_worker_from_renewing(engine, cast):
    lease, renewed = lapsing(cast, seconds_left=-1), []
    runs.reclaim_lapsed(lambda _: renewed.extend(at_once([lambda: runs.renew([lease])])) and False)
    assert renewed == [{lease}]


def test_a_run_that_changed_hands_after_the_sweep_chose_it_is_left(engine, cast):
    lease = lapsing(cast, seconds_left=-1)
    runs.reclaim_lapsed(lambda _: Run.objects.update(attempt=lease.attempt + 2))
    assert Run.objects.get().status == "running"


@pytest.mark.parametrize("seconds_left", [-1, 1])
def test_a_workers_own_write_renews_a_lease_that_runs_low(engine, cast, settings, seconds_left):
    holding.hold(lapsing(cast, seconds_left=seconds_left), {})
    clock.offset += timedelta(seconds=settings.HITL_LEASE_SECONDS / 2)
    assert runs.reclaim_lapsed() == 0


def test_a_held_run_outlives_any_number_of_lost_workers(engine, cast):
    request = engine.ask()
    waking.enqueue(request.run)
    for _ in range(2 * lifecycle.MAX_RECOVERIES):
        lease = Lease(request.run_id, runs.claim(request.run_id, agents=["puppet"]).attempt)
        assert holding.hold(lease, {request.pk: 1}) == set()
        runs.abandon(lease, "Its worker stopped answering.")
    assert engine.decide(request).run.status == "succeeded"
