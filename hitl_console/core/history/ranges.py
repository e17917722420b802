"""Finding, among one tool's calls, a range that people never objected to, and writing it as a condition."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import accumulate
from typing import Any

from hitl_console.base.values import keys_in
from hitl_console.core import masking, quantities
from hitl_console.core.models import Request
from hitl_console.core.rules.replay import as_asked

# After this many approvals in a row, it is unlikely that people would object to one call in ten.
FEWEST_CALLS = 30
_LARGEST = 10**15
_DAY = timedelta(days=1)
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_NUMERIC_TEXT = re.compile(r"\W*\d")
_Place = tuple[str, str]  # "args" or "context", and a name


@dataclass(frozen=True)
class Call:
    """What matters here of a call, as the agent made it."""

    asked_at: datetime
    decided_at: datetime | None
    is_erased: bool
    # By argument. Null counts as 0. NaN stands for one that is masked, or that a condition cannot compare.
    amounts: dict[str, float]
    # Such as its currency. None stands for one that is masked, or is not text.
    units: dict[_Place, str | None]
    # Whether some other number, or a masked value, could be an amount under a name that does not say so.
    may_hide_amount: bool

    @classmethod
    def of(cls, request: Request) -> "Call":
        given = as_asked(request)
        args = given | dict.fromkeys(given.keys() & request.redact, masking.MASK)
        named = {name: _amount(value) for name, value in args.items() if quantities.names_an_amount(name)}
        amounts = {name: amount for name, amount in named.items() if amount is not None}
        units = {
            (source, name): value if isinstance(value, str) and not masking.has_mask(value) else None
            for source, values in (("args", args), ("context", request.context))
            for name, value in values.items()
            if value is not None and quantities.names_a_unit(name)
        }
        rest = [
            value for name, value in args.items() if not (name in amounts or quantities.names_an_id(name))
        ]
        may_hide = masking.has_mask(rest) or any(map(quantities.names_an_amount, keys_in(rest)))
        may_hide = may_hide or any(map(_has_number, rest))
        return cls(request.created_at, request.decided_at, bool(request.erased_at), amounts, units, may_hide)


@dataclass(frozen=True)
class Range:
    calls: list[Call]  # the approved ones that lie in it
    condition: str = ""
    # The argument that it is mainly about, which is above 0 and at most `high`. Empty if it has every call.
    amount: str = ""
    high: float = 0

    @property
    def daily_limit(self) -> dict[str, Any]:
        """What these calls came to in their busiest 24 hours, as a rule states a limit."""
        calls = sorted(self.calls, key=lambda call: call.asked_at)
        times = [call.asked_at for call in calls]
        taken = (Fraction(str(call.amounts[self.amount])) if self.amount else 1 for call in calls)
        totals = [0, *accumulate(taken)]
        most = max(totals[end + 1] - totals[bisect_right(times, at - _DAY)] for end, at in enumerate(times))
        summed = _value(("args", self.amount)) if self.amount else ""
        return {"sum": summed, "per": "", "max": str(math.ceil(most)), "window": int(_DAY.total_seconds())}


def undisputed(approvals: Sequence[Call], objections: Sequence[Call]) -> Range | None:
    """The range from 0 up that holds enough approvals, and none of the calls that were denied or edited."""
    if len(approvals) < FEWEST_CALLS or any(call.is_erased for call in objections):
        return None
    names = Counter(name for call in approvals for name in call.amounts)
    main = max(sorted(names), key=lambda name: (quantities.names_the_sum(name), names[name]), default="")
    if not quantities.names_the_sum(main) and any(call.may_hide_amount for call in approvals):
        return None
    if not main:
        return None if objections else Range(list(approvals))

    disputed = [call.amounts.get(main, 0) for call in objections]
    if any(map(math.isnan, disputed)):
        return None
    ceiling = min((amount for amount in disputed if amount > 0), default=math.inf)
    calls = [call for call in approvals if 0 < call.amounts.get(main, 0) < ceiling]
    calls = [call for call in calls if None not in call.units.values()]
    calls = [call for call in calls if all(amount >= 0 for amount in call.amounts.values())]
    if not calls:
        return None
    # 40 of one currency says nothing about 40 of another.
    [(units, _)] = Counter(frozenset(call.units.items()) for call in calls).most_common(1)
    calls = [call for call in calls if call.units == dict(units)]
    highs = {name: _without_outliers([call.amounts.get(name, 0) for call in calls]) for name in names}
    calls = [call for call in calls if all(each <= highs[name] for name, each in call.amounts.items())]
    if len(calls) < FEWEST_CALLS or _looks_like_ids([call.amounts[main] for call in calls]):
        return None

    place = ("args", main)
    tests = [f"{_has(place)} && {_value(place)} > 0 && {_value(place)} <= {highs[main]!r}"]
    tests += [_at_most(("args", name), highs[name]) for name in sorted(names) if name != main]
    places = sorted({place for call in approvals for place in call.units})
    tests += [_equals(place, dict(units).get(place)) for place in places]
    return Range(calls, " && ".join(tests), main, highs[main])


def _amount(value: Any) -> float | None:
    """None if it is no amount after all, like `size="XL"`."""
    if value is None:
        return 0
    if type(value) in (int, float):
        return value if abs(value) < _LARGEST else math.nan
    return math.nan if masking.has_mask(value) or _has_number(value) else None


def _has_number(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_number, value.values() if isinstance(value, dict) else value))
    return type(value) in (int, float) or (isinstance(value, str) and bool(_NUMERIC_TEXT.match(value)))


def _without_outliers(amounts: list[float]) -> float:
    """The largest, but a few far above the rest are no evidence for all that lies between."""
    usual = sorted(amounts)[len(amounts) * 9 // 10]
    return max(amount for amount in amounts if amount <= 2 * usual)


def _looks_like_ids(numbers: list[float]) -> bool:
    """As in `refund=4711`: whole, never the same twice, and all far from 0."""
    are_whole = all(isinstance(number, int) for number in numbers)
    return are_whole and len(set(numbers)) == len(numbers) and 2 * min(numbers) > max(numbers)


def _at_most(place: _Place, high: float) -> str:
    return f"({_lacks(place)} || {_value(place)} >= 0 && {_value(place)} <= {high!r})"


def _equals(place: _Place, text: str | None) -> str:
    return f"({_lacks(place)})" if text is None else f"{_has(place)} && {_value(place)} == {_quoted(text)}"


def _lacks(place: _Place) -> str:
    return f"!({_has(place)}) || {_value(place)} == null"


def _has(place: _Place) -> str:
    source, name = place
    return f"has({_value(place)})" if _IDENTIFIER.fullmatch(name) else f"{_quoted(name)} in {source}"


def _value(place: _Place) -> str:
    source, name = place
    return f"{source}.{name}" if _IDENTIFIER.fullmatch(name) else f"{source}[{_quoted(name)}]"


def _quoted(text: str) -> str:
    """A CEL string in plain ASCII, so that no character in it can end it or hide from the reader."""
    return '"' + re.sub(r'[^ -~]|["\\]', lambda found: f"\\U{ord(found[0]):08x}", text) + '"'
