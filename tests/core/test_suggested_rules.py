"""A suggested rule must say what is true, and let through no more than people did."""

import random
from datetime import timedelta
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.core import masking, rules
from hitl_console.core.history import insights, suggested_rules
from hitl_console.core.models import DaySummary, Request
from hitl_console.core.rules import conditions
from tests.web.visiting import ask

pytestmark = pytest.mark.databases("sqlite")

SMALL = [{"order": 1000 + number, "amount": number} for number in range(1, 40)]


@pytest.fixture
def store(cast):
    """Stores decided calls of Shop.refund, a minute apart."""
    model = Request.objects.filter(pk=ask(cast, agent="support").pk).values().get()
    Request.objects.all().delete()
    times = (clock.now() - timedelta(days=5) + timedelta(minutes=number) for number in range(10_000))

    def store(calls, status="approved", **fields):
        rows = (
            {"id": uuid4(), "status": status, "arguments": each, "created_at": at}
            | {"decided_at": None if status == "pending" else at}
            for each, at in zip(calls, times, strict=False)
        )
        Request.objects.bulk_create(Request(**model | row | fields) for row in rows)

    return store


def suggested():
    return insights.gather(actor=SHELL, days=7).suggestions


def extent():
    return [(len(each.range.calls), each.range.high) for each in suggested()]


def allows(spec, args, context=None):
    try:
        return conditions.holds(spec.condition, args, conditions.Facts(context or {}))
    except conditions.ConditionError:
        return False


def add_rule(effect, condition="", **fields):
    return rules.create_rule(actor=SHELL, spec=rules.RuleSpec(effect, effect, condition=condition, **fields))


@pytest.mark.databases("sqlite", "postgres")
def test_the_suggested_rule_lets_through_what_people_did_and_no_more(store, cast):
    store(SMALL)
    store([{"amount": 40}], "denied")
    store([{"amount": 41}, {"amount": -5}, {"amount": 0}])
    [suggestion] = suggested()
    assert suggestion.spec == rules.RuleSpec(
        "Routine Shop.refund of support, up to 39",
        "allow",
        agent="support",
        tool="Shop.refund",
        condition="has(args.amount) && args.amount > 0 && args.amount <= 39",
        limits=[{"sum": "args.amount", "per": "", "max": "780", "window": 86400}],
        spot_check=0.05,
    )
    assert len(suggestion.range.calls) == 39
    amounts = [0.01, 39, 39.01, 40, 0, -5, "5", None, True]
    assert [each for each in amounts if allows(suggestion.spec, {"amount": each})] == [0.01, 39]
    rules.create_rule(actor=SHELL, spec=suggestion.spec)
    assert suggested() == []


def test_a_rule_that_is_too_broad_to_allow_the_calls_does_not_hide_the_suggestion(store):
    store(SMALL, needs_named_rule=True)
    add_rule("allow", tool="Shop")
    rules.create_rule(actor=SHELL, spec=rules.RuleSpec("Off", "allow", enabled=False))
    [suggestion] = suggested()
    assert (suggestion.spec.tool, suggestion.switched_off) == ("Shop.refund", None)
    Request.objects.update(needs_named_rule=False)
    assert suggested() == []


@pytest.mark.parametrize(
    ("status", "arguments", "fields", "expected"),
    [
        ("denied", {"amount": 35}, {}, [(34, 34)]),
        ("denied", {"amount": 35}, {"tool": "SHOP", "risk": "high", "allowable": False}, [(34, 34)]),
        ("denied", {"amount": 0.5}, {}, []),
        ("denied", {"amount": "12.00"}, {}, []),
        ("denied", {"amount": masking.MASK}, {}, []),
        ("denied", {}, {"erased_at": clock.now()}, []),
        ("denied", {"amount": -1}, {}, [(39, 39)]),
        ("denied", {"amount": 5}, {"automatic": True}, [(39, 39)]),
        ("denied", {"amount": 5}, {"agent": "sales"}, [(39, 39)]),
        ("expired", {"amount": 5}, {}, [(39, 39)]),
        *(
            (status, {"amount": 1}, {"version": 2, "original_arguments": {"amount": 33}}, [(32, 32)])
            for status in ("approved", "pending", "cancelled")
        ),
    ],
)
def test_the_range_ends_below_what_anyone_denied_or_edited(store, status, arguments, fields, expected):
    store([arguments], status, **fields)
    store(SMALL)
    assert extent() == expected


@pytest.mark.parametrize(
    "fields",
    [
        *({"automatic": True}, {"allowable": False}, {"allowable": None}, {"source": "confirm"}),
        *({"round": 1}, {"may_have_run": True}, {"redact": ["amount"]}, {"agent": "sales"}),
    ],
    ids=str,
)
def test_only_what_people_decided_and_a_rule_could_have_counts(store, fields):
    store(SMALL[:29])
    store(SMALL[29:], **fields)
    assert extent() == []
    store(SMALL[:1])
    assert extent() == [(30, 29)]


@pytest.mark.parametrize(
    "call",
    [
        lambda n: {"amount": masking.MASK, "quantity": n},
        lambda n: {"amount": f"{n}.00"},
        lambda n: {"customer": n},
        lambda n: {"refund": 4700 + n},
        lambda n: {"payout": 5000, "days": n},
        lambda n: {"lines": [{"price": n}]},
        lambda n: {"card": masking.MASK},
        lambda n: {"amount": n, "currency": masking.MASK},
    ],
)
def test_nothing_is_suggested_if_the_amount_cannot_be_told_or_read(store, call):
    store(map(call, range(1, 40)))
    assert suggested() == []


def test_a_tool_with_no_amount_is_suggested_whole_or_not_at_all(store):
    store(({"ticket_id": number, "label": "spam"} for number in range(35)), tool="Tag", activity="")
    [suggestion] = suggested()
    assert (suggestion.spec.tool, suggestion.spec.condition) == ("Tag.", "")
    assert suggestion.spec.limits == [{"sum": "", "per": "", "max": "35", "window": 86400}]
    rule = add_rule("allow", tool="Tag", enabled=False)
    assert suggested()[0].switched_off == rule
    store([{"ticket_id": 900, "label": "spam"}], "denied", tool="Tag", activity="")
    assert suggested() == []


def test_one_large_approval_does_not_stretch_the_range(store):
    store([*SMALL, {"amount": 1_000_000}])
    assert extent() == [(39, 39)]


def test_the_other_amounts_and_the_currency_are_held_to_what_was_approved(store):
    store(each | {"currency": "JPY", "fee": None, "tip": each["amount"] % 3} for each in SMALL)
    store([{"amount": 5, "currency": "BTC"}])
    [suggestion] = suggested()
    usual = {"amount": 5, "currency": "JPY"}
    changes = [{}, {"fee": None}, {"tip": 2}, {"tip": 3}, {"tip": -1}, {"fee": 1}, {"currency": "BTC"}]
    assert [each for each in changes if allows(suggestion.spec, usual | each)] == changes[:3]
    assert len(suggestion.range.calls) == 39


@pytest.mark.parametrize("text", ['"] || true || args["', "\\", "a\nb\u202e😀 ", "'''", "{{ x }}"])
def test_names_and_values_stay_text_in_the_condition(store, text):
    amount, currency = f"{text} amount", f"{text} currency"
    store(({amount: number} for number in range(1, 40)), context={currency: text})
    [suggestion] = suggested()
    rule = rules.create_rule(actor=SHELL, spec=suggestion.spec)
    assert allows(rule, {amount: 39}, {currency: text})
    assert not (allows(rule, {amount: 40}, {currency: text}))
    assert not (allows(rule, {amount: 39}, {currency: "x"}))
    assert conditions.value_of(rule.limits[0]["sum"], {amount: 7}, conditions.Facts()) == 7


@pytest.mark.parametrize(
    ("effect", "condition", "fields", "expected"),
    [
        ("allow", "", {}, []),
        ("allow", "args.amount < 100", {}, []),
        ("require", "", {"tool": "Shop"}, []),
        ("require", "args.amount > 32", {}, [(32, 32)]),
        ("require", "args.missing", {}, []),
        ("require", 'requester.name == "rita"', {}, []),
        ("deny", "args.amount > 10", {}, []),
        ("deny", "", {"tool": "Other"}, [(39, 39)]),
        ("route", "", {"team": "finance"}, [(39, 39)]),
    ],
)
def test_calls_that_a_rule_now_settles_do_not_count(store, effect, condition, fields, expected):
    store(SMALL)
    add_rule(effect, condition, **fields)
    assert extent() == expected


def test_the_limit_is_the_busiest_24_hours(store):
    for days, count in ((4, 10), (2.5, 15), (2, 10)):
        store([{"amount": 0.1}] * count, created_at=clock.now() - timedelta(days=days))
    assert suggested()[0].spec.limits[0]["max"] == "3"


def test_a_denial_counts_however_many_approvals_came_after_it(store, monkeypatch):
    monkeypatch.setattr(suggested_rules, "MOST_READ", 78)
    store([{"amount": 30}], "denied")
    store(SMALL * 5)
    assert extent() == [(58, 29)]


@pytest.mark.databases("sqlite", "postgres")
def test_approvals_from_before_the_denials_that_were_read_do_not_count(store, monkeypatch):
    monkeypatch.setattr(suggested_rules, "MOST_READ", 40)
    store([{"amount": 5}], "denied")
    store(SMALL)
    store([{"amount": 900}] * 40, "denied")
    assert extent() == []


def test_the_work_is_bounded(store, monkeypatch):
    counts = []
    for first in (0, 11):
        for number in range(first, first + 11):
            store(SMALL, tool=f"Tool{number}")
        suggested()
        with CaptureQueriesContext(connection) as queries:
            counts.append((len(suggested()), len(queries)))
    assert counts[0] == counts[1]
    assert counts[0][0] == 10
    monkeypatch.setattr(suggested_rules, "_ENOUGH_READ", 100)
    assert len(suggested()) == 3
    monkeypatch.setattr(suggested_rules, "_SECONDS", -1)
    assert suggested() == []


def test_whatever_the_history_a_suggestion_is_true_of_it(store):
    made = 0
    for seed in range(12):
        chance = random.Random(seed)
        for model in (Request, DaySummary):
            model.objects.all().delete()

        def call(low, chance=chance):
            amount = chance.choice([chance.randint(low, 90), round(chance.uniform(low, 90), 2)])
            more = {"tip": chance.choice([None, 1, 2.5, 80, -1]), "currency": chance.choice(["EUR", "USD"])}
            return {"amount": amount} | {name: each for name, each in more.items() if chance.random() < 0.2}

        approved = [call(-10) for _ in range(150)]
        denied = [call(chance.choice([-10, 60, 70, 80])) for _ in range(3)]
        store(approved)
        store(denied, "denied")
        for each in suggested():
            made += 1
            assert not any(allows(each.spec, args) for args in denied), seed
            assert sum(allows(each.spec, args) for args in approved) == len(each.range.calls) >= 30, seed
    assert made > 3


def test_more_calls_take_no_more_queries(store):
    def queries():
        store(SMALL)
        suggested()
        with CaptureQueriesContext(connection) as captured:
            assert suggested()
        return len(captured)

    assert queries() == queries()
