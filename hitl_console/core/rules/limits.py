"""An allow rule's limits: checking them as an admin states them, and what one call would take from each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from hitl_console.base import limits
from hitl_console.base.errors import Invalid, invalid_field
from hitl_console.base.values import clean_text, duration_text, normalized
from hitl_console.core.rules import conditions
from hitl_console.core.rules.arithmetic import decimal_in, number_in
from hitl_console.core.rules.comparisons import ADVICE

_FIELDS = ("sum", "per", "max", "window")
MOST_LIMITS = 10
_MOST_DIGITS = 30


@dataclass(frozen=True)
class Limit:
    sum: str  # "" counts calls
    per: str  # "" keeps one total
    max: Fraction
    window: timedelta

    def __str__(self) -> str:
        """Such as "500 of args.amount in 1d for each context.customer"."""
        what = f"of {self.sum}" if self.sum else ("call" if self.max == 1 else "calls")
        whose = f"for each {self.per}" if self.per else "in all"
        return f"{spelled(self.max)} {what} in {duration_text(self.window)} {whose}"

    def amount_of(self, args: dict[str, Any], facts: conditions.Facts) -> Fraction:
        """This and `holder_of` raise ConditionError."""
        value = conditions.value_of(self.sum, args, facts) if self.sum else 1
        if decimal_in(value) is not None:
            raise conditions.ConditionError(f"{self.sum} is text. {ADVICE}")
        if (amount := number_in(value)) is None or isinstance(amount, float):
            raise conditions.ConditionError(f"{self.sum} is not a number.")
        if amount < 0:
            raise conditions.ConditionError(f"{self.sum} is negative.")
        return Fraction(amount)

    def holder_of(self, args: dict[str, Any], facts: conditions.Facts) -> Any:
        """Whose total the call counts for, in one spelling, so that another spelling gets no new total."""
        return self._spelling_of(conditions.value_of(self.per, args, facts)) if self.per else ""

    def _spelling_of(self, value: Any) -> Any:
        if isinstance(value, list) and value:
            return [self._spelling_of(each) for each in value]
        if isinstance(value, str):
            value = " ".join(normalized("".join(filter(_is_seen, value))).split())
            number = decimal_in(value)
            if number is not None and _is_modest(number):
                return str(Fraction(number))
        if (number_value := number_in(value)) is not None:
            return str(number_value)
        if isinstance(value, str | bool) and value != "":
            return str(value).lower()
        raise conditions.ConditionError(f"{self.per} is empty, or is not a text or a number.")


def limits_of(stored: Sequence[Mapping[str, Any]]) -> list[Limit]:
    return [
        Limit(each["sum"], each["per"], Fraction(each["max"]), timedelta(seconds=each["window"]))
        for each in stored
    ]


def spelled(amount: Fraction) -> str:
    """Exactly, if it has an end as a decimal."""
    digits = next((each for each in range(_MOST_DIGITS + 1) if 10**each % amount.denominator == 0), None)
    if digits is None:
        return f"about {spelled(round(amount, 4))}"
    whole, part = divmod(int(amount * 10**digits), 10**digits)
    return f"{whole:,}" + (f".{part:0{digits}}" if digits else "")


def clean(given: Any) -> list[dict[str, Any]]:
    """As they are stored. An error's field is a path, such as `limits.0.max`."""
    if not isinstance(given, list | tuple) or len(given) > MOST_LIMITS:
        raise invalid_field("limits", f"limits must be a list of at most {MOST_LIMITS} limits.")
    cleaned = [_clean_one(each, f"limits.{place}") for place, each in enumerate(given)]
    counted = [(each["sum"], each["per"], each["window"]) for each in cleaned]
    for place, each in enumerate(counted):
        if each in counted[:place]:
            raise invalid_field(f"limits.{place}", "Two limits differ only in their max. Keep the lower one.")
    return cleaned


def _clean_one(given: Any, path: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise invalid_field(path, "A limit is a mapping with max and window, and perhaps sum and per.")
    if unknown := [name for name in given if name not in _FIELDS]:
        raise invalid_field(
            path, f"A limit has no field {str(unknown[0])[:100]!r}. Use {', '.join(_FIELDS)}."
        )
    return {
        **{name: _expression(given.get(name), f"{path}.{name}", name) for name in ("sum", "per")},
        "max": _maximum(given.get("max"), f"{path}.max"),
        "window": _seconds(given.get("window"), f"{path}.window"),
    }


def _expression(given: Any, path: str, name: str) -> str:
    if not isinstance(given, str | None):
        raise invalid_field(path, f"A limit's {name} is an expression, such as args.amount.")
    try:
        if text := clean_text(given or "", name, limit=conditions.CHARACTERS):
            conditions.check(text, name)
    except (Invalid, conditions.ConditionError) as error:
        raise invalid_field(path, str(error), "invalid_condition") from None
    return text


def _maximum(given: Any, path: str) -> str:
    number = decimal_in(str(given))
    if number is None or not _is_modest(number) or number < 0:
        raise invalid_field(path, "A limit's max must be a number, 0 or more, such as 500 or 49.99.")
    return spelled(Fraction(number)).replace(",", "")


def _seconds(given: Any, path: str) -> int:
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    most = timedelta(days=limits.DURATION_DAYS).total_seconds()
    if type(seconds) not in (int, float) or not 1 <= seconds <= most or seconds % 1:
        message = f"A limit's window must be whole seconds, from 1 second to {limits.DURATION_DAYS} days."
        raise invalid_field(path, message)
    return int(seconds)


def _is_modest(number: Decimal) -> bool:
    exponent = number.as_tuple().exponent
    return isinstance(exponent, int) and exponent >= -_MOST_DIGITS and number.adjusted() < _MOST_DIGITS


def _is_seen(character: str) -> bool:
    return character.isprintable() or character.isspace()
