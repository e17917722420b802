"""What a rule's condition makes of numbers."""

import decimal
import math
import operator
import re
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hitl_console.core.rules import conditions
from hitl_console.core.rules.conditions import ConditionError


def holds(condition, **args):
    conditions.check(condition)
    return conditions.holds(condition, args, conditions.Facts())


@pytest.mark.parametrize(
    ("condition", "a", "b"),
    [
        ("args.a * args.b > 500", 19.99, 30),
        ("args.a * args.b == 59.97", 3, 19.99),
        ("args.a + args.b == 20.5", 20, 0.5),
        ("args.a - args.b == 0.1", 1.1, 1),
        ("args.a * 2 > 39", 19.99, None),
        ("args.a * 1.2 > 500", 417, None),
        ("args.a / 100.0 == 5.99", 599, None),
        ("args.a / 100.0 > 5", 599, None),
        ("args.a / 100 > 5", 599.0, None),
        ("double(args.a) / args.b > 5", 599, 100),
        ("args.a % 100 == 0", 500.0, None),
        ("args.a % 0.05 == 0", 19.95, None),
        ("args.a % 2 == -1", -7.0, None),
        ("double(args.a) > 500 && double(args.b) == 5", "500.50", "5"),
        ("double(args.a) != 5 && !(double(args.b) != 5)", "5.5", "5"),
        ("double(args.a) * 2 > 500", 2**63, None),
        ("args.a.exists(line, line.price * line.qty >= 59.97)", [{"price": 19.99, "qty": 3}], None),
    ],
)
def test_integers_and_decimals_mix(condition, a, b):
    assert holds(condition, a=a, b=b)
    assert not holds(f"!({condition})", a=a, b=b)


def test_an_agents_own_decimal_precision_does_not_reach_a_rule():
    with decimal.localcontext(prec=2):
        assert holds("args.a * 30 == 599.7", a=19.99)


@pytest.mark.parametrize(
    ("condition", "a", "b"),
    [
        ("!(args.a / args.b < 0.1) && args.a / args.b == 0.999", 999, 1000),
        ("0.1 + 0.2 == 0.3 && args.a + args.b == 0.3", 0.1, 0.2),
        ("1.1 * 3 == 3.3 && 0.3 - 0.1 == 0.2 && 1.1 * 1.1 == 1.21 && 7 / 2 == 3.5", None, None),
        (
            "1 / 3 * 3 == 1 && 1.0 / 3.0 * 3.0 == 1.0 && -(1 / 3) < 0 && 1 / 3 != 0.3333333333333333",
            None,
            None,
        ),
        ("args.a / 3 in [2 / 6, 5] && [args.a / 3] == [2 / 6] && {'a': 1 / 3}.a * 3 == 1", 1, None),
        ("size(args.a) / size(args.b) > 0.5 && size(args.a) / 4 in [0.5]", [1, 2], "abc"),
        ("args.a.map(x, x / 3).exists_one(x, x * 3 == 2)", [1, 2, 3], None),
        ("args.a.filter(x, x / 10 > 0).all(x, (x > 1 ? x / 3 : 0) * 3 == x)", [0, 2, 7], None),
        ("args.a + 0.5 > args.a && args.a != args.b && double(args.a) > args.b", 2**53 + 1, float(2**53)),
        ("args.a * args.a / args.a == args.a && args.a + 1 > args.a", 2**63 - 1, None),
        ("args.a % 10 == 1 && args.a > 1e30 && string(args.a).endsWith('01') && args.b == 5", 10**30 + 1, 5),
        ("double(args.a) - 9007199254740992 == 1 && double(args.b) > 1e300", "9007199254740993", "Infinity"),
        ("args.a[size(args.a) / 2] == 'c' && args.a[size(args.a) * 0.25] == 'b'", list("abcd"), None),
        ("args.a / 2 % 3 == 2 && args.b / 2 % 2 == 1.5", 10, 7),
        ("int(args.a / 100) == 5 && int(-args.a / 100) == -5 && int(10 / 3) == 3", 599, None),
        ("5u / 2u == 2.5 && uint(10 / 3) == 3u && '%.2f'.format([args.a / 3]) == '0.33'", 1, None),
    ],
)
def test_arithmetic_gives_what_a_calculator_gives(condition, a, b):
    assert holds(condition, a=a, b=b)
    assert not holds(f"!({condition})", a=a, b=b)


@pytest.mark.parametrize(
    ("condition", "a", "b"),
    [
        ("args.a + args.b == 'xy' && args.a + '/' == 'x/' && args.a < args.b", "x", "y"),
        ("args.a + args.b == [1, 'y'] && (args.a + [1 / 3])[1] * 3 == 1", [1], ["y"]),
        ("(dyn([1 / 3]) + args.a)[0] * 3 == 1 && dyn(b'a') + dyn(b'b') == b'ab'", [1], None),
        (
            "timestamp(args.a) + duration(args.b) == timestamp('2030-01-02T00:00:00Z')",
            "2030-01-01T00:00:00Z",
            "24h",
        ),
        ("timestamp(args.a) - timestamp(0) > duration('1h') - duration('1ns')", "1970-01-01T01:00:00Z", None),
        (
            "int(timestamp(args.a)) / 7200 == 0.5 && string(duration('1s')) == '1s'",
            "1970-01-01T01:00:00Z",
            None,
        ),
        ("args.a.int == '_+_' && 'int' in args.a && type(args.b) == int", {"int": "_+_"}, 1),
        ("int(args.a) == 5 && string(args.b) == '1.5' && string(true) == 'true'", "5", 1.5),
        ("args.a != null && args.b == null && args.a == {'n': 1.0}", {"n": 1}, None),
        ("args.a != 'all' && args.b != 500 && args.b != true", 5, "600"),
        ("args.a in [5, '5'] && (args.b == 5 || args.b == '5')", "5", "5"),
        ("args.a < args.b && args.a >= '10'", "10", "25"),
    ],
)
def test_values_other_than_numbers_work_as_in_standard_cel(condition, a, b):
    assert holds(condition, a=a, b=b)
    assert not holds(f"!({condition})", a=a, b=b)


NUMBERS = (
    st.integers(-20, 20)
    | st.integers(-(10**25), 10**25)
    | st.integers(-(10**6), 10**6).map(lambda cents: cents / 100)
    | st.floats(-1e18, 1e18).filter(lambda number: abs(number) > 1e-9)
)
SIGNS = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    "%": lambda left, right: abs(left) % abs(right) * int(math.copysign(1, left)),
}
ORDERS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne, ">": operator.gt}
LITERALS = ["2", "3", "100", "0.1", "0.3", "1.1", "9007199254740993"]
TERMS = st.recursive(
    st.sampled_from(["args.a", "args.b", "double(args.a)", "size('abc')", *LITERALS]),
    lambda inner: st.tuples(inner, st.sampled_from(list(SIGNS)), inner),
    max_leaves=5,
)


def written(term):
    return term if isinstance(term, str) else f"({written(term[0])} {term[1]} {written(term[2])})"


def exactly(term, known):
    if isinstance(term, str):
        return Fraction(str(known.get(term, term)))
    return SIGNS[term[1]](exactly(term[0], known), exactly(term[2], known))


@settings(deadline=None, max_examples=300, derandomize=True)
@given(TERMS, st.sampled_from(list(ORDERS)), TERMS, NUMBERS, NUMBERS)
def test_every_calculation_agrees_with_fractions(left, sign, right, a, b):
    known = {"args.a": a, "args.b": b, "double(args.a)": a, "size('abc')": 3}
    condition = f"{written(left)} {sign} {written(right)}"
    try:
        one, other = exactly(left, known), exactly(right, known)
    except ZeroDivisionError:
        with pytest.raises(ConditionError, match="divide by zero"):
            holds(condition, a=a, b=b)
    else:
        assert holds(condition, a=a, b=b) is ORDERS[sign](one, other)
        assert holds(f"{written(left)} == args.n / args.d", a=a, b=b, n=one.numerator, d=one.denominator)


@pytest.mark.parametrize(
    ("condition", "a", "cause"),
    [
        (
            "args.a > 500",
            "600",
            "> cannot take text and a number. To read a value as a number, write double(",
        ),
        ("args.a * 1.5 > 5", True, "* cannot take true or false and a number."),
        ("args.a + 1 > 5", None, "+ cannot take null and a number."),
        ("args.a == 600", "600", "the number that it spells"),
        ("args.a != 0.1", "0.10", "the number that it spells"),
        ("args.a in [500, 600]", "600", "the number that it spells"),
        ("args.a in ['600']", 600, "the number that it spells"),
        ("args.a in {'600': 1}", 600, "the number that it spells"),
        ("args.a == {'ids': [600]}", {"ids": ["600"]}, "the number that it spells"),
        ("args.a == true", "true", "may mean the same"),
        ("args.a != false", 0, "may mean the same"),
        ("args.a > '500'", "1000", "in another order"),
        ("double(args.a) > 500", "NaN", "not a number"),
        ("double(args.a) > 500", "1e999999999", "out of range"),
        ("double(args.a) - double(args.a) > 500", "Infinity", "out of range"),
        ("args.a * args.a * args.a * args.a > 5", 1e300, "out of range"),
        ("[1, 2][args.a / 2] == 1", 1, "expected integer"),
        ("args.a / 0.0 > 5", 1.5, "divide by zero"),
        ("args.a / 0 > 5", 1.5, "divide by zero"),
        ("args.a % 0 > 5", 1.5, "divide by zero"),
        ("args.a * 2", 1, "must be true or false"),
        ("args.a * 1.5 / 2", 1, "must be true or false"),
        ("double(args.a) > 'five'", 1, "not valid CEL"),
    ],
)
def test_what_has_no_right_answer_is_an_error_that_names_its_cause(condition, a, cause):
    with pytest.raises(ConditionError, match=re.escape(cause)):
        holds(condition, a=a)
