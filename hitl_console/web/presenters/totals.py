"""Exact totals of the numeric arguments in a bulk review.

Nothing marks a number as an amount or as an id, and a sum of ids would mislead. So a column has a total
only if its name, or a fraction in it, speaks for an amount.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from hitl_console.core import masking, quantities
from hitl_console.core.models import Request

_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]{1,100})?")
_CURRENCY_CODE = re.compile(
    "(?<![A-Z])(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|HKD|SGD|INR|KRW|SEK|NOK|DKK|PLN|CZK|HUF|TRY|BRL|MXN|ZAR"
    "|AED|ILS|RUB|UAH|BTC|ETH)(?![A-Z])"
)
_LARGEST = 10**100
_NO_CURRENCY = "no currency given"


@dataclass(frozen=True)
class Share:
    """One request's part in a total, as a whole number of the column's smallest steps."""

    steps: int
    unit: str


@dataclass(frozen=True)
class Total:
    decimals: int
    # One for each request, or None if it has no number there, or its currency is masked.
    shares: list[Share | None]


def total_of(name: str, requests: Sequence[Request]) -> Total | None:
    """What the page's script adds up, so that the total follows the ticks."""
    if quantities.cannot_be_added(name):
        return None
    is_named = quantities.names_an_amount(name)
    values = [each.arguments.get(name) for each in requests]
    numbers = [_number(value, from_text=is_named) for value in values]
    given = [number for number in numbers if number is not None]
    # A plural, such as `guests`, is a count.
    if not (given and (is_named or quantities.is_plural(name) or float in map(type, values))):
        return None
    decimals = max(0, *(-int(number.as_tuple().exponent) for number in given))
    decimals = decimals and max(decimals, 2)
    units = [_unit(each, is_count=quantities.names_a_count(name)) for each in requests]
    if any(units):
        units = [unit or _NO_CURRENCY for unit in units]
    shares = [
        None if number is None or masking.MASK in unit else Share(int(Fraction(number) * 10**decimals), unit)
        for number, unit in zip(numbers, units, strict=True)
    ]
    return Total(decimals, shares)


def _number(value: Any, *, from_text: bool) -> Decimal | None:
    """Programs often send money as text, to keep it exact."""
    is_spelt = from_text and isinstance(value, str) and _DECIMAL.fullmatch(value)
    is_plain = type(value) in (int, float) and abs(value) < _LARGEST
    return Decimal(str(value)) if is_spelt or is_plain else None


def _unit(request: Request, *, is_count: bool) -> str:
    """The currency or unit that the arguments name, or else the context, or else the summary."""
    for values in (request.arguments, request.context):
        named = [
            value if masking.MASK in str(value) else str(value).strip().upper()
            for name, value in values.items()
            if value and quantities.names_a_unit(name, of_count=is_count)
        ]
        if named:
            return " / ".join(named)
    if is_count:
        return ""
    signs = [each for each in request.summary if unicodedata.category(each) == "Sc"]
    codes = _CURRENCY_CODE.findall(request.summary)
    return " / ".join(dict.fromkeys([*signs, *codes]))
