"""A rule on the Rules page: what it does in plain sentences, and what is used of its limits."""

from collections.abc import Iterator
from math import ceil
from typing import Any, NamedTuple

from django.template.defaultfilters import pluralize
from django.utils.html import format_html, format_html_join

from hitl_console.base.values import duration_text
from hitl_console.core.models import Effect, Risk, Rule
from hitl_console.core.rules import budgets
from hitl_console.core.rules.limits import spelled
from hitl_console.core.rules.specs import stages_of
from hitl_console.web.presenters.rule_warnings import RuleWarnings
from hitl_console.web.rendering.inline import line
from hitl_console.web.rendering.labels import share_text

_SHORT_CONDITION = 120


class Row(NamedTuple):
    rule: Rule
    sentence: str
    condition: str  # one that is too long for the sentence
    usages: list[dict[str, Any]]
    warnings: list[str]


def row_of(rule: Rule, warnings: RuleWarnings) -> Row:
    is_long = len(rule.condition) > _SHORT_CONDITION or "\n" in rule.condition
    calls = [format_html("calls to <code>{}</code>", line(rule.tool)) if rule.tool else "calls to any tool"]
    if rule.agent:
        calls.append(format_html("by {}", line(rule.agent)))
    if is_long:
        calls.append("that meet the condition below")
    elif rule.condition:
        calls.append(format_html("where <code>{}</code>", line(rule.condition)))
    return Row(
        rule,
        _joined(" ", list(_sentences(rule, _joined(" ", calls)))),
        rule.condition if is_long else "",
        [_usage(each) for each in budgets.usage(rule)],
        list(warnings.about(rule).values()),
    )


def _sentences(rule: Rule, calls: str) -> Iterator[str]:
    if rule.effect == Effect.DENY:
        yield format_html("Denies {}.", calls)
        if rule.feedback:
            yield format_html("The agent is told: “{}”", line(rule.feedback, 100))
    elif rule.effect == Effect.ROUTE:
        yield format_html("Gives {} the {}, if they need a person and name no team.", line(rule.team), calls)
    elif rule.effect == Effect.ALLOW:
        yield format_html(
            "Allows {}{}.", calls, f", within {_count(rule.limits, 'limit')}" * bool(rule.limits)
        )
        if rule.spot_check:
            yield f"A person checks {share_text(rule.spot_check)} of them first."
    else:
        yield format_html("Holds {} for {}.", calls, _joined(", then ", list(map(_stage, stages_of(rule)))))
        yield from _terms(rule)


def _stage(stage: dict[str, Any]) -> str:
    approvals = f"{stage['min_approvals']} approval{pluralize(stage['min_approvals'])}"
    return format_html("{} from {}", approvals, line(stage["team"])) if stage["team"] else approvals


def _terms(rule: Rule) -> Iterator[str]:
    if rule.escalate_after:
        after = duration_text(rule.escalate_after)
        yield format_html("After {}, {} may decide too.", after, line(rule.escalate_to))
    if rule.expires_in:
        yield f"They expire after {duration_text(rule.expires_in)}."
    if rule.risk:
        yield "They are high risk." if rule.risk == Risk.HIGH else f"They are at least {rule.risk} risk."
    if rule.use_within:
        yield f"An approval must be used within {duration_text(rule.use_within)}."
    if rule.forbid_self_approval:
        yield "Nobody may approve their own."


def _usage(usage: budgets.Usage) -> dict[str, Any]:
    most = usage.limit.max
    totals = [
        {"label": label, "used": spelled(used), "percent": ceil(100 * used / most) if used < most else 100}
        for label, used in usage.fullest
    ]
    return {
        "limit": usage.limit,
        "totals": totals,
        "in_use": usage.totals,
        "more": usage.totals > len(totals),
    }


def _count(items: list[Any], noun: str) -> str:
    return f"{len(items)} {noun}s" if len(items) > 1 else f"a {noun}"


def _joined(between: str, parts: list[Any]) -> str:
    return format_html_join(between, "{}", ([part] for part in parts))
