"""What an argument's name says of its number: nothing else marks one as an amount or as an id."""

import re
from functools import lru_cache

_COUNTS = {
    *("count", "quantity", "qty", "units", "items", "seats", "nights", "days", "hours", "minutes", "seconds"),
    *("rows", "bytes"),
}
_AMOUNTS = {
    *_COUNTS,
    *("amount", "amt", "total", "subtotal", "sum", "price", "cost", "fee", "tax", "vat", "tip", "discount"),
    *("refund", "credit", "debit", "balance", "budget", "value", "net", "gross", "salary", "bonus"),
    *("shipping", "usd", "eur", "gbp", "size", "weight", "kg", "gb", "duration", "distance", "volume"),
}
_IDS = {
    *("id", "ids", "uuid", "pk", "no", "nr", "number", "numbers", "code", "codes", "ref", "reference", "key"),
    *("sku", "zip", "postcode", "phone", "pin", "iban", "port", "version", "index", "status", "address"),
    *("year", "month", "date", "time", "timestamp", "ts", "at", "digits", "class", "process", "alias"),
}
# A sum of these means nothing either.
_RATIOS = {
    *("rate", "ratio", "percent", "percentage", "pct", "score", "temperature", "confidence"),
    *("lat", "latitude", "lon", "lng", "longitude"),
}
_UNITS = {"currency", "ccy", "unit", "asset"}
_SUMS = {"amount", "amt", "total", "sum"}


def names_an_id(name: str) -> bool:
    return _words(name)[-1] in _IDS


def cannot_be_added(name: str) -> bool:
    return _words(name)[-1] in _IDS | _RATIOS


def names_an_amount(name: str) -> bool:
    first, last = _words(name)[0], _words(name)[-1]
    return not cannot_be_added(name) and (last in _AMOUNTS or first in ("amount", "total", "sum", "num"))


def names_the_sum(name: str) -> bool:
    """Whether it is what a call is chiefly about, as `amount` is beside `fee` and `quantity`."""
    return not (_SUMS.isdisjoint(_words(name)) or names_a_count(name))


def names_a_count(name: str) -> bool:
    return _words(name)[-1] in _COUNTS


def is_plural(name: str) -> bool:
    return _words(name)[-1].endswith("s")


def names_a_unit(name: str, *, of_count: bool = False) -> bool:
    words = _words(name)
    return words[-1] == "unit" if of_count else words[-1] in _UNITS or "currency" in words


@lru_cache(maxsize=1024)
def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]
