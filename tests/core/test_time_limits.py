"""Rules and schemas are checked under a lock, so no input may make that take long."""

import pytest

from hitl_console.base import time_limits
from hitl_console.base.errors import Invalid
from hitl_console.core.models import Rule
from hitl_console.core.requests import schemas
from hitl_console.core.rules import conditions, policy

TRAP, BAIT = "^(a|aa)+$", "a" * 80 + "!"
OBJECTS = [{"n": n} for n in range(9000)]
ARGS = {"items": OBJECTS, "numbers": list(range(200)), "text": "ab" * 400_000, "amount": 5}
SLOW = "args.items.all(item, item in args.items)"
DOUBLING = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": False}


@pytest.fixture
def short_limits(monkeypatch):
    monkeypatch.setattr(conditions, "_CPU_SECONDS", 0.1)
    monkeypatch.setattr(schemas, "_CPU_SECONDS", 0.1)


@pytest.mark.parametrize(
    ("condition", "error"),
    [
        (SLOW, "took too long"),
        ("args.items.exists(item, args.text.matches('a[ab]{200}c'))", "took too long"),
        ("size(args.text.replace('a', args.text)) > 0", "took too long"),
        ("args.numbers.all(a, args.numbers.all(b, a + b >= 0))", "limit of 10,000 steps"),
    ],
)
def test_a_slow_condition_sends_the_call_to_a_person(short_limits, condition, error):
    verdict = policy.judge([Rule(effect="allow", condition=condition)], ARGS, conditions.Facts())
    assert (verdict.needs_person, verdict.matched) == (True, [])
    assert error in verdict.broken[0][1]


def test_slow_rules_share_one_limit_and_leave_time_for_a_plain_denial(monkeypatch):
    monkeypatch.setattr(conditions, "TOTAL_SECONDS", 1)
    slow = [Rule(pk=n, effect="deny", condition=SLOW) for n in range(1000)]
    plain = Rule(pk=1000, effect="deny", condition="args.amount > 1")
    verdict = policy.judge([*slow, plain], ARGS, conditions.Facts())
    assert verdict.denied_by is plain
    assert [rule for rule, _ in verdict.broken] == slow


def test_large_arguments_get_the_same_answers_even_after_a_helper_died():
    assert conditions.holds("args.items.exists(item, item.n * 1.5 == 3.0)", ARGS, conditions.Facts())
    for helper in time_limits._idle:
        helper.process.kill()
        helper.process.wait()
    assert not conditions.holds("args.text.contains('c')", ARGS, conditions.Facts())
    with pytest.raises(conditions.ConditionError, match="missing"):
        conditions.holds("args.missing.contains('c')", ARGS, conditions.Facts())


def test_ordinary_checks_need_no_helper(monkeypatch):
    monkeypatch.delattr(time_limits, "call")
    assert conditions.holds("args.amount > 1", ARGS, conditions.Facts())
    assert conditions.holds(
        "args.paths.exists(p, p.startsWith('/etc/'))", {"paths": ["/etc/hosts"]}, conditions.Facts()
    )
    with pytest.raises(Invalid, match="amount: 5 is greater"):
        schemas.validate({"amount": 5}, {"properties": {"amount": {"maximum": 1}}}, "arguments")


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        ({BAIT: 1}, {"patternProperties": {TRAP: {}}}),
        ({BAIT: 1}, {"additionalProperties": False, "patternProperties": {TRAP: {}}}),
        ({f"{BAIT}{n}": 1 for n in range(1000)}, {"propertyNames": {"pattern": TRAP}}),
        (OBJECTS, {"uniqueItems": True}),
        (1, {"$defs": DOUBLING, "$ref": "#/$defs/0"}),
        (OBJECTS, {"items": {"anyOf": [{"const": n} for n in range(2000)]}}),
    ],
    ids=["patternProperties", "additionalProperties", "propertyNames", "uniqueItems", "$ref", "anyOf"],
)
def test_a_slow_schema_refuses_the_value(short_limits, value, schema):
    with pytest.raises(Invalid, match="answer: checking this against the request's schema takes too long"):
        schemas.validate(value, schema, "answer")


def test_a_schema_that_is_slow_to_check_is_refused(short_limits):
    with pytest.raises(Invalid, match="The schema takes too long to check"):
        schemas.check_schema({"$schema": "http://json-schema.org/draft-04/schema#", "enum": OBJECTS})
