"""A share of an allow rule's calls goes to a person anyway."""

import random

import pytest

from hitl_console.accounts.actors import SHELL
from hitl_console.base.errors import Invalid
from hitl_console.core import rules, runs
from hitl_console.core.models import Budget, SpotCheck
from hitl_console.core.outside import claims
from hitl_console.core.rules import spot_checks
from tests.support import ledger
from tests.support.engine import do, refund
from tests.web.helpers import ask, decide

pytestmark = pytest.mark.databases("sqlite")


def allow(share, name="Small refunds", **fields):
    return rules.create_rule(actor=SHELL, spec=rules.RuleSpec(name, "allow", spot_check=share, **fields))


@pytest.fixture
def only_first_is_drawn(monkeypatch):
    draws = iter([0.0])
    monkeypatch.setattr(spot_checks._chance, "random", lambda: next(draws, 0.99))


def test_its_share_is_drawn_whatever_other_rule_allows_the_call(cast, monkeypatch):
    assert isinstance(spot_checks._chance, random.SystemRandom)
    monkeypatch.setattr(spot_checks, "_chance", random.Random(5))
    allow(0, "Everything")
    allow(0.25)
    allow(0.25, "Its twin")
    assert 15 <= sum(ask(cast, {"amount": amount}).is_pending for amount in range(100)) <= 35


def test_a_call_that_passed_once_can_be_drawn_the_next_time(cast, monkeypatch):
    monkeypatch.setattr(spot_checks._chance, "random", iter([0.9, 0.0]).__next__)
    allow(0.5)
    assert [ask(cast).status for _ in range(2)] == ["approved", "pending"]


def test_a_call_with_no_gate_is_drawn_and_takes_nothing_from_a_limit(engine):
    rule = allow(1, limits=[{"max": 5, "window": 60}])
    request = engine.ask(do("lookup", text="a"))
    assert ("spot check" in request.rules[0]["because"], ledger.read("lookup")) == (True, [])
    engine.decide(request)
    assert (len(ledger.read("lookup")), Budget.objects.count()) == (1, 0)
    assert list(SpotCheck.objects.values_list("rule_id", "agreed")) == [(rule.pk, True)]


@pytest.mark.parametrize("ending", ["waits", "withdrawn", "denied", "edited"])
def test_the_same_call_stays_drawn_until_a_person_approves_it_as_it_is(cast, only_first_is_drawn, ending):
    allow(0.05)
    first = ask(cast, {"amount": 30, "order": "A"})
    match ending:
        case "withdrawn":
            claims.withdraw(actor=cast.actor("rita"), request_id=first.pk)
        case "denied":
            decide(cast, first, "deny")
        case "edited":
            decide(cast, first, arguments={"amount": 3, "order": "A"})
    again = ask(cast, {"order": "A", "amount": 30.0}, agent="another", context={"try": 2})
    assert (again.status, ask(cast, {"amount": 31}).status) == ("pending", "approved")
    decide(cast, again)
    assert ask(cast, {"amount": 30, "order": "A"}).status == "approved"


def test_a_run_that_is_cancelled_and_tried_again_is_still_checked(engine, only_first_is_drawn):
    allow(0.05)
    run = engine.start(refund())
    runs.cancel_run(actor=SHELL, run_id=run.pk)
    assert (engine.request(engine.retry(run)).round, engine.ask().status) == (1, "pending")


@pytest.mark.parametrize("share", [-0.1, 5, float("nan")])
def test_a_share_is_from_0_to_1(cast, share):
    with pytest.raises(Invalid, match="from 0 to 1"):
        allow(share)
