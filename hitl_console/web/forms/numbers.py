"""Parses numbers typed in any locale. Ambiguous ones, such as 1,250, are refused."""

import re
import unicodedata
from decimal import Decimal

_TO_ASCII = str.maketrans("−－＋．，٫٬'’_\xa0\u2009\u202f\u3000", "--+.,." + " " * 8)
_NUMBER = re.compile(r"(?P<sign>[-+]?)(?P<digits>[0-9., ]*[0-9][.,]?)(?P<exponent>[eE][-+]?[0-9]{1,3})?")
_AMBIGUOUS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
# Digits in groups of three, or of two as in Indian notation (12,34,567).
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?P<mark>[., ])(?:[0-9]{2,3}(?P=mark))*[0-9]{3}")
_MAX_CHARACTERS = 400


def parse_integer(raw: str) -> int:
    number = parse_decimal(raw)
    if number != number.to_integral_value():
        raise ValueError("This takes a whole number.")
    return int(number)


def parse_float(raw: str) -> float:
    number = parse_decimal(raw)
    if Decimal(repr(float(number))) != number:
        raise ValueError("This has more digits than can be kept exactly. Use 15 at most.")
    return float(number)


def unambiguous(number: str) -> str:
    """A stored number, spelled so that it is not refused when it comes back."""
    return f"{number}0" if _AMBIGUOUS.fullmatch(number) else number


def parse_decimal(raw: str) -> Decimal:
    text = "".join(str(unicodedata.decimal(c, c)) for c in raw.strip().translate(_TO_ASCII))
    shape = _NUMBER.fullmatch(text) if len(text) <= _MAX_CHARACTERS else None
    if not shape:
        raise ValueError("This is not a number. Write digits only, such as 1250 or 12.5, with no unit.")
    sign, digits = shape["sign"], shape["digits"].strip()
    if _AMBIGUOUS.fullmatch(digits):
        whole, rest = re.split("[.,]", digits)
        either = f"{sign}{whole}{rest} or {sign}{whole}.{rest}0"
        raise ValueError(f"{sign}{digits} could be thousands or decimals. Write {either}.")
    whole, fraction = digits, ""
    if split := re.fullmatch(r"(.*)([.,])([0-9]*)", digits):
        whole, fraction = (digits, "") if split[2] in split[1] else (split[1], split[3])
    if whole and not whole.isdigit() and not _GROUPED.fullmatch(whole):
        raise ValueError("Its separators are unclear. Write it without grouping, such as 1250.5.")
    return Decimal(f"{sign}0{re.sub('[., ]', '', whole)}.{fraction}0{shape['exponent'] or ''}")
