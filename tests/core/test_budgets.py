"""An allow rule's limits count what it lets through, and send the rest to a person."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from fractions import Fraction

import httpx
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, Invalid
from hitl_console.core import pausing, rules, runs
from hitl_console.core.history import erasure
from hitl_console.core.models import Budget, Request, Run, Spend
from hitl_console.core.outside import claims
from hitl_console.core.rules import budgets
from hitl_console.worker import sweeper
from tests.support import ledger
from tests.support.engine import do, refund, start_puppet
from tests.support.ports import free_port
from tests.support.waiting import wait_until
from tests.web.helpers import ask, decide, tables_holding

on_sqlite = pytest.mark.databases("sqlite")
DAY = 86400
TOTAL = {"sum": "args.amount", "max": 100, "window": DAY}
EACH = {**TOTAL, "per": "args.customer"}


def allow(*limits, name="Small refunds", **fields):
    return rules.create_rule(actor=SHELL, spec=rules.RuleSpec(name, "allow", limits=list(limits), **fields))


def change(rule, **fields):
    return rules.change_rule(actor=SHELL, rule_id=rule.pk, spec=replace(rules.spec_of(rule), **fields))


def pay(cast, amount, customer="kim", **options):
    return ask(cast, {"amount": amount, "customer": customer}, **options)


def passes(cast, *amounts, **options):
    return [pay(cast, amount, **options).automatic for amount in amounts]


def start(cast, request):
    return claims.start(actor=cast.actor("rita"), request_id=request.pk)


def used(rule):
    return [each.fullest for each in budgets.usage(rule)]


def test_a_call_that_would_pass_the_limit_goes_to_a_person_and_says_what_is_used(cast):
    rule = allow(TOTAL)
    assert passes(cast, 60, 30) == [True, True]
    held = pay(cast, 10.5)
    assert (held.status, held.rules[0]["because"]) == (
        "pending",
        "It would pass the limit of 100 of args.amount in 1d in all: "
        "90 is used, and this call would add 10.5.",
    )
    # What people approve is not the rule's doing.
    start(cast, decide(cast, held))
    assert (passes(cast, 10, 0, 0.01), used(rule)) == ([True, True, False], [[("", 100)]])


@on_sqlite
def test_sums_are_exact(cast):
    allow({**TOTAL, "max": "0.3"})
    assert passes(cast, 0.1, 0.2, 1e-20) == [True, True, False]


@on_sqlite
def test_with_no_sum_it_counts_calls(cast):
    allow({"max": 2, "window": DAY})
    assert passes(cast, 1000, "any", 1) == [True, True, False]


@on_sqlite
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"amount": -5, "customer": "kim"}, "args.amount is negative"),
        ({"amount": "5", "customer": "kim"}, "args.amount is text. To read a value as a number"),
        ({"amount": True, "customer": "kim"}, "args.amount is not a number"),
        ({"amount": None, "customer": "kim"}, "args.amount is not a number"),
        ({"customer": "kim"}, "amount"),
        ({"amount": 10**400, "customer": "kim"}, "would pass the limit"),
        ({"amount": 5}, "customer"),
        *(({"amount": 5, "customer": each}, "args.customer is empty") for each in (None, " ", [], {"a": 1})),
    ],
)
def test_a_call_that_cannot_be_counted_goes_to_a_person(cast, arguments, cause):
    allow(EACH)
    request = ask(cast, arguments)
    assert (request.status, Budget.objects.count()) == ("pending", 0)
    assert cause in request.rules[0]["because"]


@on_sqlite
@pytest.mark.parametrize(
    "spellings",
    [
        ("Kim Lee", " kim  LEE\n", "\uff2bim Lee", "Kim\u200b Lee"),
        (42, "42", 42.0, "042"),
        (["acme", 7], ["ACME", "7"]),
    ],
)
def test_another_spelling_of_a_customer_gets_no_new_total(cast, spellings):
    allow(EACH)
    assert [pay(cast, 60, each).automatic for each in (*spellings, "other")] == [
        True,
        *[False] * (len(spellings) - 1),
        True,
    ]


@on_sqlite
def test_a_call_that_one_limit_refuses_takes_nothing_from_another(cast):
    rule = allow(EACH, {**TOTAL, "max": 150})
    assert [pay(cast, 60, each).automatic for each in ("a", "a", "b", "c")] == [True, False, True, False]
    assert [sorted(each) for each in used(rule)] == [[("a", 60), ("b", 60)], [("", 120)]]


@on_sqlite
def test_a_per_of_several_values_is_named_by_all_of_them(cast):
    rule = allow(EACH)
    pay(cast, 60, ["acme", 7])
    assert used(rule) == [[("acme, 7", 60)]]


@on_sqlite
def test_no_other_allow_rule_gets_a_call_past_a_limit(engine):
    allow(name="Everything")
    allow(TOTAL, tool="Shop.refund")
    run = engine.start(refund(60), refund(60, "A-2"))
    assert (engine.request(run).arguments["order"], len(ledger.read("refund"))) == ("A-2", 1)


@on_sqlite
def test_a_standing_approval_gets_no_call_past_a_limit(engine):
    allow(TOTAL, condition="args.amount < 100")
    first = engine.ask(refund(500), refund(60, "A-2"), refund(60, "A-3"))
    engine.decide(first, standing=True)
    assert engine.request(first.run).arguments["order"] == "A-3"


@on_sqlite
def test_a_tool_with_no_gate_is_counted_and_held(engine):
    allow({"max": 1, "window": DAY}, tool="Shop.lookup")
    request = engine.ask(do("lookup", text="a"), do("lookup", text="b"))
    assert [each["text"] for each in ledger.read("lookup")] == ["a"]
    assert engine.decide(request).run.status == "succeeded"


@on_sqlite
def test_the_terms_of_a_gate_that_does_not_ask_hold_only_over_the_limit(engine):
    allow(TOTAL)
    request = engine.ask(refund(60), refund(60, "A-2"), gate={"when": False, "min_approvals": 2})
    assert (request.arguments["order"], request.min_approvals) == ("A-2", 2)


def test_the_window_rolls(cast):
    rule = allow(TOTAL)
    passes(cast, 70)
    clock.offset += timedelta(hours=20)
    assert passes(cast, 30, 1) == [True, False]
    clock.offset += timedelta(hours=5)
    assert (used(rule), passes(cast, 71, 70)) == ([[("", 30)]], [False, True])
    clock.offset += timedelta(days=1)
    sweeper.tidy()
    assert (used(rule), Budget.objects.count(), Spend.objects.count()) == ([[]], 0, 0)


def test_an_action_that_never_starts_gives_its_amount_back(cast):
    allow(TOTAL)
    withdrawn, failed = pay(cast, 50), pay(cast, 50)
    claims.withdraw(actor=cast.actor("rita"), request_id=withdrawn.pk)
    start(cast, failed)
    with pytest.raises(Conflict):
        claims.withdraw(actor=cast.actor("rita"), request_id=failed.pk)
    assert passes(cast, 51, 50) == [False, True]


@on_sqlite
def test_an_approval_that_lapses_or_is_denied_at_its_start_gives_its_amount_back(cast):
    rule = allow(TOTAL)
    pay(cast, 30, terms={"use_within": timedelta(minutes=1)})
    denied = pay(cast, 70)
    rules.create_rule(actor=SHELL, spec=rules.RuleSpec("No", "deny", condition="args.amount == 70"))
    with pytest.raises(Conflict):
        start(cast, denied)
    assert used(rule) == [[("", 30)]]
    clock.offset += timedelta(minutes=2)
    sweeper.sweep()
    assert used(rule) == [[]]


@on_sqlite
def test_a_cancelled_run_gives_back_what_it_had_not_started(engine, cast, monkeypatch):
    rule, real_take = allow(TOTAL), budgets.Charges.take

    def take_and_pause(charges):
        real_take(charges)
        pausing.pause(actor=SHELL, agent="puppet")

    monkeypatch.setattr(budgets.Charges, "take", take_and_pause)
    run = engine.start(refund(60))
    assert (used(rule), ledger.read("refund")) == ([[("", 60)]], [])
    runs.cancel_run(actor=SHELL, run_id=run.pk)
    assert used(rule) == [[]]


@on_sqlite
def test_a_replay_or_a_repeated_call_takes_it_once(engine, cast):
    rule = allow(TOTAL, condition="args.amount < 100")
    engine.decide(engine.ask(refund(30), refund(500, "A-2")))
    [request] = {pay(cast, 20, rejoin=True) for _ in range(3)}
    start(cast, request)
    assert used(rule) == [[("", 50)]]


@on_sqlite
def test_approvals_cannot_be_saved_up(cast):
    allow(TOTAL)
    old = pay(cast, 100)
    clock.offset += timedelta(hours=25)
    recent = pay(cast, 100)
    clock.offset += timedelta(hours=23)
    start(cast, recent)
    clock.offset += timedelta(hours=2)
    with pytest.raises(Conflict, match="100 is used"):
        start(cast, old)
    assert passes(cast, 1) == [False]


def test_a_new_limit_starts_with_what_the_rule_has_let_through(cast):
    rule, _ = allow(condition="args.amount < 100"), allow(name="Other", condition="args.amount == 500")
    start(cast, pay(cast, 99))
    clock.offset += timedelta(hours=25)
    unused, withdrawn, *_ = [pay(cast, amount) for amount in (40, 30, 20, 500)]
    claims.withdraw(actor=cast.actor("rita"), request_id=withdrawn.pk)
    rule = change(rule, limits=[EACH])
    start(cast, unused)
    assert used(rule) == [[("kim", 60)]]
    rule = change(rule, limits=[{**EACH, "max": 61}])
    assert passes(cast, 2, 1) == [False, True]
    rule = change(rule, limits=[{**EACH, "window": 2 * DAY}])
    assert used(rule) == [[("kim", 160)]]
    assert used(change(rule, limits=[EACH])) == [[("kim", 61)]]


@on_sqlite
def test_a_redacted_value_can_be_the_per_and_is_stored_nowhere_readable(cast):
    rule, card = allow(EACH), "kims-private-account"
    assert [pay(cast, 60, each, redact=["customer"]).automatic for each in (card, card, "lees-account")] == [
        True,
        False,
        True,
    ]
    assert tables_holding(card, with_key=False) == set()
    assert card not in str(used(rule))


@on_sqlite
@pytest.mark.parametrize(
    "limit", [{"sum": "double(args.pin)"}, {"sum": "size(args.pin)"}, {"per": "args[args.pin]"}]
)
def test_a_limit_shows_nothing_of_a_redacted_value(cast, limit):
    rule = allow({"max": 10**9, "window": DAY, **limit})
    request = ask(cast, {"pin": "8675309"}, redact=["pin"])
    assert (request.status, used(rule)) == ("pending", [[]])
    assert "redacted value" in request.rules[0]["because"]


@on_sqlite
def test_an_erased_call_still_counts_and_its_customer_is_not_named(cast):
    rule = allow(EACH)
    passed, held = start(cast, pay(cast, 60, "kim@example.com")), pay(cast, 61, "kim@example.com")
    for request in (passed, decide(cast, held, "deny")):
        erasure.erase_request(actor=SHELL, request_id=request.pk)
    assert (used(rule), tables_holding("kim@example"), tables_holding("would add")) == (
        [[("(not shown)", 60)]],
        set(),
        set(),
    )


@on_sqlite
@pytest.mark.parametrize(
    ("limit", "field"),
    [
        *(({"max": each}, "max") for each in (None, -1, "lots", "NaN", "1e999", True)),
        *(({"window": each}, "window") for each in (None, 0, 1.5, "1d", True, 10**12)),
        *(({"sum": each}, "sum") for each in ("args.amount >", "args.amount > 5", "'5'", 5)),
        ({"per": "customer"}, "per"),
    ],
)
def test_a_limit_that_could_not_work_is_refused(cast, limit, field):
    with pytest.raises(Invalid) as refusal:
        allow(TOTAL, {**EACH, **limit})
    assert list(refusal.value.fields) == [f"limits.1.{field}"]


@on_sqlite
def test_any_mix_of_calls_passes_just_what_fits(cast):
    dice, counted = random.Random(22), []
    allow({**EACH, "window": 3600}, {"max": 8, "window": 7200})
    for _ in range(80):
        # Never a whole number of windows, which the test's own running time could tip.
        clock.offset += timedelta(seconds=dice.choice([0, 0, 700, 1400]))
        now, customer, cents = clock.offset.total_seconds(), dice.choice("ab"), dice.randrange(5000)
        fits = (
            cents + sum(c for at, who, c, _ in counted if who == customer and now - at < 3600) <= 10_000
            and sum(now - at < 7200 for at, *_ in counted) < 8
        )
        request = pay(cast, cents / 100, customer)
        assert request.automatic == fits
        counted += [(now, customer, cents, request)] * fits
        if counted and dice.random() < 0.2:
            claims.withdraw(actor=cast.actor("rita"), request_id=counted.pop()[-1].pk)


@on_sqlite
def test_a_check_does_the_same_work_however_many_calls_count(cast):
    allow({**TOTAL, "max": 10**9})

    def steps():
        taken = []
        connection.connection.set_progress_handler(lambda: taken.append(1), 10)
        with CaptureQueriesContext(connection) as statements:
            assert passes(cast, 1) == [True]
        connection.connection.set_progress_handler(None, 0)
        return len(statements), len(taken)

    passes(cast, 1, 1)
    before, spend = steps(), Spend.objects.first()
    ids = (type(spend.request_id)(int=number) for number in range(5000))
    Spend.objects.bulk_create(Spend(None, spend.budget_key, each, "1", spend.counts_until) for each in ids)
    after = steps()
    assert after[0] == before[0]
    assert after[1] < before[1] * 1.2


@pytest.mark.databases("postgres")
def test_different_customers_share_no_lock(cast):
    def pay_elsewhere(customer):
        try:
            return pay(cast, 1, customer).automatic
        finally:
            connection.close()

    def someone_waits():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()[0]

    allow(EACH)
    pay(cast, 0)
    with ThreadPoolExecutor() as others:
        with transaction():
            pay(cast, 100, "kim")
            assert others.submit(pay_elsewhere, "lee").result()
            same = others.submit(pay_elsewhere, "kim")
            wait_until(someone_waits)
        assert not same.result()


def test_200_racing_calls_never_pass_a_limit(bare_stack, cast):
    limits = [{**TOTAL, "per": "args.order", "max": 200}, {**TOTAL, "max": 700}]
    rule, ports = allow(*limits), [free_port(), free_port()]
    with ThreadPoolExecutor() as starting:
        started = [starting.submit(bare_stack.start_web, port) for port in ports]
        bare_stack.start_worker(HITL_HOLD_SECONDS="0")
        bare_stack.start_worker(HITL_HOLD_SECONDS="0")
        [each.result() for each in started]
    # One order is so busy that its own limit binds first. The others then meet the total.
    orders = ["busy", "busy", "busy", "a", "b", "c", "d", "e"]
    client = httpx.Client(
        headers={"Authorization": f"Bearer {cast.token('rita')}"}, timeout=60, trust_env=False
    )

    def call(number):
        url = f"http://127.0.0.1:{ports[number % 2]}/api/v1/requests"
        arguments = {"order": orders[number % 8], "amount": 7}
        client.post(url, json={"tool": "Shop", "arguments": arguments}).raise_for_status()

    with client, ThreadPoolExecutor(16) as callers:
        outside = callers.map(call, range(136))
        for _ in range(8):
            start_puppet(
                cast.actor("rita"), [refund(7, order, note=str(at)) for at, order in enumerate(orders)]
            )
        list(outside)
    wait_until(lambda: not Run.objects.filter(status__in=["queued", "running"]).exists(), timeout=120)

    passed = [each.arguments["order"] for each in Request.objects.filter(status="approved")]
    assert (Request.objects.count(), len(passed), passed.count("busy") <= 28) == (200, 100, True)
    assert used(rule)[1] == [("", Fraction(700))]
    assert len(ledger.read("refund")) == Request.objects.filter(status="approved").exclude(run=None).count()
