"""Which changes to rules could loosen control, and so wait for a second admin. Doubt waits."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from hitl_console.accounts import consent
from hitl_console.accounts.actors import Actor
from hitl_console.base.values import duration_text, normalized
from hitl_console.core.models import Effect, Rule
from hitl_console.core.rules import conditions, limits
from hitl_console.core.rules.specs import BLANK
from hitl_console.core.terms import Need

# A rule's fields by name. With none, there is no such rule.
Fields = Mapping[str, Any]


def review(actor: Actor, rule_id: int, before: Fields, after: Fields) -> None:
    """A change counts as removing the old rule and adding the new one."""
    if before == after:
        return
    verb, name = "Remove" if not after else "Change" if before else "Add", (before or after)["name"]
    if before and after == {**before, "enabled": not before["enabled"]}:
        verb = "Switch on" if after["enabled"] else "Switch off"
    subject = consent.subject_of("rules", *([rule_id] if before else ["new", normalized(name)]))
    summary = f"{verb} the rule “{name}”"
    consent.review(
        actor,
        consent.Proposed(summary, subject, _shown(before), _shown(after), unseen=[before, after]),
        loosens=_holds_calls(before) or _could_free_calls(after) or _could_starve(rule_id, after),
    )


def any_reads_requester() -> bool:
    in_force = Rule.objects.filter(enabled=True).values_list("condition", "limits")
    return any("requester" in str(expressions) for expressions in in_force)


def _holds_calls(rule: Fields) -> bool:
    """Limits and spot checks send calls to people, even those of a tool that has no gate."""
    if not rule.get("enabled"):
        return False
    return rule["effect"] != Effect.ALLOW or bool(rule["limits"] or rule["spot_check"])


def _could_free_calls(rule: Fields) -> bool:
    """Naming a team can take a request from those who had it, and show it to the author's friends."""
    if not rule.get("enabled") or rule["effect"] == Effect.DENY:
        return False
    return rule["effect"] != Effect.REQUIRE or _names_team(rule)


def _could_starve(rule_id: int, rule: Fields) -> bool:
    """Slow conditions share a time limit. Past it, a deny rule only asks, and a require rule matches."""
    if not (rule.get("enabled") and conditions.costly_parts(rule["condition"])):
        return False
    others = Rule.objects.filter(enabled=True, effect__in=[Effect.DENY, Effect.REQUIRE])
    return any(
        conditions.costly_parts(other["condition"])
        and (other["effect"] == Effect.DENY or _names_team(other))
        # The order of `policy.judge`.
        and (other["effect"] != Effect.DENY, other["id"]) > (rule["effect"] != Effect.DENY, rule_id)
        for other in others.values("id", "effect", "condition", "team", "escalate_to", "stages")
    )


def _names_team(rule: Fields) -> bool:
    return any([rule["team"], rule["escalate_to"], *(stage.get("team") for stage in rule["stages"])])


def _shown(rule: Fields) -> Fields:
    """Without what is left at its default. An empty agent, tool or condition means the most, so it stays."""
    if not rule:
        return {}
    shown = {name: value for name, value in rule.items() if value != getattr(BLANK, name)}
    scope = {name: rule[name] or "(any)" for name in ("agent", "tool", "condition")}
    shown = {name: rule[name] for name in ("name", "effect", "enabled")} | scope | shown
    for at, limit in enumerate(limits.limits_of(shown.pop("limits", [])), 1):
        shown[f"limit {at}"] = str(limit)
    for at, stage in enumerate(shown.pop("stages", []), 1):
        shown[f"stage {at}"] = str(Need(tuple(filter(None, [stage["team"]])), stage["min_approvals"]))
    return {
        name: duration_text(value) if isinstance(value, timedelta) else value for name, value in shown.items()
    }
