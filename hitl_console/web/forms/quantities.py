"""Fields for lengths of time, amounts and shares. A stored value reads back exactly."""

import re
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django import forms

from hitl_console.base.values import duration_in, duration_text, normalized
from hitl_console.web.forms import numbers
from hitl_console.web.rendering.labels import share_text


class _ParsedField(forms.CharField):
    widget = forms.TextInput({"autocomplete": "off"})
    parse: Callable[[str], Any]

    def to_python(self, value: Any) -> Any:
        try:
            return self.parse(text) if (text := super().to_python(value)) else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class DurationField(_ParsedField):
    parse = staticmethod(duration_in)

    def prepare_value(self, value: Any) -> Any:
        return duration_text(value) if isinstance(value, timedelta) else value


class AmountField(_ParsedField):
    parse = staticmethod(numbers.parse_decimal)

    def prepare_value(self, value: Any) -> Any:
        return numbers.unambiguous(f"{value:f}") if isinstance(value, Decimal) else value


def _share_in(text: str) -> float:
    """A bare number is refused, as 0.5 could be a half or half a percent."""
    if found := re.fullmatch(r"1 *(?:in |/) *([1-9][0-9]{0,14})", normalized(text)):
        return 1 / int(found[1])
    found = re.fullmatch(r"([0-9]*[.,]?[0-9]+) *%|0", normalized(text))
    if found and (percent := Decimal((found[1] or "0").replace(",", "."))) <= 100:
        return float(percent / 100)
    raise ValueError("Give a share of up to 100%, like 5% or 1 in 20.")


class ShareField(_ParsedField):
    parse = staticmethod(_share_in)

    def prepare_value(self, value: Any) -> Any:
        return (share_text(value) if value else "") if isinstance(value, float) else value
