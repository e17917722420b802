"""Making the stored rules match those of a file, by name. Standing approvals play no part."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hitl_console.accounts.actors import Actor
from hitl_console.base.db import transaction
from hitl_console.base.values import normalized
from hitl_console.core.models import Rule
from hitl_console.core.models.rules import LASTING
from hitl_console.core.rules import editing
from hitl_console.core.rules.specs import RuleSpec, checked, spec_of


@dataclass
class Plan:
    added: list[RuleSpec] = field(default_factory=list)
    changed: list[tuple[Rule, RuleSpec]] = field(default_factory=list)
    removed: list[Rule] = field(default_factory=list)
    unchanged: list[Rule] = field(default_factory=list)
    unlisted: list[Rule] = field(default_factory=list)  # they stay, though the file lacks them

    @property
    def new_specs(self) -> list[RuleSpec]:
        return [*self.added, *(spec for _, spec in self.changed)]


def stored_rules() -> list[Rule]:
    return list(Rule.objects.filter(LASTING).order_by("pk"))


def plan_for(stated: Sequence[RuleSpec], *, prune: bool) -> Plan:
    plan, stored = Plan(), {rule.key: rule for rule in stored_rules()}
    for spec in map(checked, stated):
        rule = stored.pop(normalized(spec.name), None)
        if rule is None:
            plan.added.append(spec)
        elif spec == spec_of(rule):
            plan.unchanged.append(rule)
        else:
            plan.changed.append((rule, spec))
    for rule in stored.values():
        if not prune:
            plan.unlisted.append(rule)
        elif renamed := next((spec for spec in plan.added if _takes_over(spec, rule)), None):
            plan.added.remove(renamed)
            plan.changed.append((rule, renamed))
        else:
            plan.removed.append(rule)
    return plan


def _takes_over(spec: RuleSpec, rule: Rule) -> bool:
    """Whether it is this rule under a new name. Its limits must not start afresh."""
    is_alike = spec.condition == rule.condition or any(limit in rule.limits for limit in spec.limits)
    return (
        bool(spec.limits and rule.limits) and is_alike and (spec.agent, spec.tool) == (rule.agent, rule.tool)
    )


def apply(*, actor: Actor, stated: Sequence[RuleSpec], prune: bool) -> Plan:
    """All or nothing. The plan's rules are as they were before."""
    with transaction():
        editing.lock_rules()
        plan = plan_for(stated, prune=prune)
        for rule in plan.removed:
            editing.delete_rule(actor=actor, rule_id=rule.pk)
        for rule, spec in plan.changed:
            editing.change_rule(actor=actor, rule_id=rule.pk, spec=spec)
        for spec in plan.added:
            editing.create_rule(actor=actor, spec=spec)
    return plan
