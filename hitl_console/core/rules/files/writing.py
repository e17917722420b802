"""Rules as YAML that reads back as the same rules, here and in other tools."""

import sys
from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal
from typing import Any

import yaml

from hitl_console.base.values import duration_text
from hitl_console.core.rules.arithmetic import decimal_in
from hitl_console.core.rules.files.syntax import CURLY_QUOTES
from hitl_console.core.rules.specs import BLANK, RuleSpec


def write(rules: Iterable[RuleSpec]) -> str:
    return _dump({"rules": [fields_of(spec) for spec in rules]}, flow=False)


def fields_of(spec: RuleSpec) -> dict[str, Any]:
    """Those that differ from their defaults."""
    stages = [
        {name: value for name, value in stage.items() if value not in ("", 1)} or {"min_approvals": 1}
        for stage in spec.stages
    ]
    limits = [
        {name: limit[name] for name in ("sum", "per") if limit[name]}
        | {"max": Decimal(limit["max"]), "window": timedelta(seconds=limit["window"])}
        for limit in spec.limits
    ]
    values = vars(spec) | {"stages": stages, "limits": limits, "spot_check": Decimal(repr(spec.spot_check))}
    return {name: value for name, value in values.items() if value != getattr(BLANK, name)}


def on_one_line(value: Any) -> str:
    if isinstance(value, str) and value.isprintable():
        return value
    return _dump([value], flow=True).strip()[1:-1]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    style: str | None
    if not text.replace("\n", "").isprintable():
        style = '"'
    elif "\n" in text:
        style = '"' if dumper.default_flow_style else "|"
    else:
        # PyYAML quotes `no` and `007` by itself, but not all that newer YAML takes for a number.
        style = "'" if decimal_in(text) is not None or text.startswith(CURLY_QUOTES) else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _number(dumper: _Dumper, number: Decimal) -> yaml.Node:
    text = f"{number:f}"
    return dumper.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in text else 'int'}", text)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(Decimal, _number)
_Dumper.add_representer(timedelta, lambda dumper, span: _text(dumper, duration_text(span)))


def _dump(value: Any, *, flow: bool) -> str:
    return yaml.dump(
        value, Dumper=_Dumper, default_flow_style=flow, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )
