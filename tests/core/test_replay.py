"""Trials replay limits and routes over past calls."""

import random
from datetime import timedelta

import pytest

from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.core import rules
from hitl_console.core.rules import RuleSpec, trial
from hitl_console.core.rules.editing import draft_rule
from tests.web.helpers import ask

pytestmark = pytest.mark.databases("sqlite")
LIMITS = [
    {"sum": "args.amount", "per": "args.customer", "max": 100, "window": 3600},
    {"max": 5, "window": 3600},
]
SMALL = RuleSpec("Small", "allow", condition="args.amount <= 50", limits=LIMITS)


@pytest.mark.parametrize("redact", [[], ["customer"]])
def test_a_trial_holds_the_calls_that_the_limits_really_held(cast, redact):
    rule, dice, held = rules.create_rule(actor=SHELL, spec=SMALL), random.Random(3), []
    for _ in range(40):
        clock.offset += timedelta(seconds=dice.choice([0, 0, 700]))
        arguments = {"amount": dice.randrange(-5, 60), "customer": dice.choice(["kim lee", "lee kim"])}
        request = ask(cast, arguments, redact=redact)
        held += [request] * (request.is_pending and bool(request.rules))
    tried = trial.try_rule(actor=SHELL, spec=SMALL, replacing=rule.pk)
    assert (tried.tried, tried.over_limit, tried.decided) == (40, held[::-1], tried.matched - len(held))
    assert 5 < len(held) < 35


def test_a_per_that_could_spell_out_a_redacted_value_is_not_tried(cast):
    ask(cast, {"amount": 1, "customer": "kim lee"}, redact=["customer"])
    limits = [{"per": "args.customer.startsWith('k')", "max": 1, "window": 60}]
    tried = trial.try_rule(actor=SHELL, spec=RuleSpec("Probe", "allow", limits=limits))
    assert (tried.tried, tried.redacted) == (0, 1)


def test_two_sets_of_rules_are_compared_call_by_call(cast):
    for amount in (50, 50, 50, 70, 2000, 9000):
        ask(cast, {"amount": amount, "customer": "kim"})
    stages = [{"team": "leads"}, {"team": "finance", "min_approvals": 2}]
    before = [RuleSpec("Small", "allow", condition="args.amount <= 50")]
    after = [
        SMALL,
        RuleSpec("Large", "require", condition="args.amount > 1000", stages=stages),
        RuleSpec("Huge", "deny", condition="args.amount > 5000"),
        RuleSpec("Off", "deny", enabled=False),
        RuleSpec("Everyone's", "route", team="acme"),
    ]
    compared = trial.compare(SHELL, *([draft_rule(spec) for spec in specs] for specs in (before, after)))
    assert [(call.arguments["amount"], *outcomes) for call, *outcomes in compared.differences] == [
        (9000, "left to its gate", "denied"),
        (2000, "left to its gate", "held for one person in leads, then 2 people in finance"),
        (70, "left to its gate", "left to its gate, routed to acme"),
        (50, "allowed", "held by a limit, routed to acme"),
    ]
