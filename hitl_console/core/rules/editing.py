"""Making, changing and removing rules and standing approvals."""

import secrets
from copy import copy
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.audit import log
from hitl_console.base import clock
from hitl_console.base.db import transaction
from hitl_console.base.errors import Invalid, NotFound, invalid_field
from hitl_console.base.values import check_duration, clean_name, clean_text, normalized
from hitl_console.core import access
from hitl_console.core.models import Effect, Request, Risk, Rule, Source
from hitl_console.core.models.rules import requirement_changed
from hitl_console.core.rules import budgets, conditions, limits
from hitl_console.core.terms import clean_stages, declared_terms

# What a require rule can add to a request's terms.
TERM_FIELDS = (
    *("team", "min_approvals", "stages", "expires_in", "escalate_to", "escalate_after"),
    *("risk", "use_within", "forbid_self_approval"),
)
# Each of these fields goes only with the effects that list it.
FIELDS_OF: dict[str, tuple[str, ...]] = {
    Effect.ALLOW: ("limits", "spot_check"),
    Effect.REQUIRE: TERM_FIELDS,
    Effect.ROUTE: ("team",),
    Effect.DENY: (),
}


@dataclass(frozen=True)
class RuleSpec:
    """A rule as an admin states it."""

    name: str
    effect: str
    agent: str = ""
    tool: str = ""
    condition: str = ""
    enabled: bool = True
    feedback: str = ""
    team: str = ""
    min_approvals: int = 1
    expires_in: timedelta | None = None
    escalate_to: str = ""
    escalate_after: timedelta | None = None
    risk: str = ""
    use_within: timedelta | None = None
    forbid_self_approval: bool = False
    stages: list[dict[str, Any]] = field(default_factory=list)
    limits: list[dict[str, Any]] = field(default_factory=list)
    spot_check: float = 0.0


def spec_of(rule: Rule) -> RuleSpec:
    return RuleSpec(**{each.name: getattr(rule, each.name) for each in fields(RuleSpec)})


def visible_rules(actor: Actor) -> QuerySet[Rule]:
    """Auditors and admins see all; an operator, the standing approvals of the runs they see."""
    if actor.has(Role.AUDITOR):
        return Rule.objects.all()
    if not actor.has(Role.OPERATOR):
        return Rule.objects.none()
    return Rule.objects.filter(Q(run__in=access.visible_runs(actor)))


def draft_rule(spec: RuleSpec) -> Rule:
    """The checked rule, not yet saved."""
    return Rule(**asdict(_clean(spec)))


def create_rule(*, actor: Actor, spec: RuleSpec) -> Rule:
    actor.require(Role.ADMIN, "Making a rule")
    rule = draft_rule(spec)
    rule.created_by_id = actor.user_id
    with transaction():
        _save(rule)
        _record("rule.created", actor, rule, {"after": _described(rule)})
    return rule


def change_rule(*, actor: Actor, rule_id: int, spec: RuleSpec) -> Rule:
    actor.require(Role.ADMIN, "Changing a rule")
    with transaction():
        rule = lock_rule(actor, rule_id)
        if rule.run_id:
            raise Invalid("standing_approval", "A standing approval cannot be changed, only revoked.")
        before = _described(rule)
        _follow_route(rule)
        for name, value in asdict(_clean(spec)).items():
            setattr(rule, name, value)
        _save(rule)
        budgets.count_past_calls(rule, before["limits"])
        _record("rule.changed", actor, rule, {"before": before, "after": _described(rule)})
    return rule


def delete_rule(*, actor: Actor, rule_id: int) -> None:
    """Any operator who sees a standing approval may revoke it, as that only makes people decide again."""
    if not actor.has(Role.OPERATOR):
        raise actor.lacks(Role.ADMIN, "Removing a rule")
    with transaction():
        rule = lock_rule(actor, rule_id)
        if not rule.run_id:
            actor.require(Role.ADMIN, "Removing a rule")
        _record("rule.deleted", actor, rule, {"before": _described(rule)})
        _follow_route(rule)
        rule.delete()


def can_stand(request: Request) -> bool:
    """Whether a standing approval could cover calls like this one."""
    held_by_rule = bool(request.rules)
    return request.source == Source.GATE and request.terms.takes_one_plain_approval and not held_by_rule


def grant_standing_approval(actor: Actor, request: Request) -> None:
    """Called by `decide`, which has checked that the actor may approve the request."""
    if not can_stand(request):
        raise Invalid(
            "cannot_stand",
            "Only a tool call below high risk that takes one approval, and that no rule holds, "
            "can be approved for the rest of its run.",
        )
    rule = Rule.objects.create(
        name=f"Standing approval by {actor.name}",
        effect=Effect.ALLOW,
        agent=request.agent,
        tool=request.call_name,
        run=request.run,
        created_by_id=actor.user_id,
    )
    _record("rule.created", actor, rule, {"after": _described(rule)})


def lock_rule(actor: Actor, rule_id: int) -> Rule:
    """Inside a transaction. Take this before reading a rule in order to change it."""
    if rule := visible_rules(actor).select_for_update(of=["self"]).filter(pk=rule_id).first():
        return rule
    raise NotFound("rule")


def _save(rule: Rule) -> None:
    rule.key = normalized(rule.name)
    if Rule.objects.filter(key=rule.key).exclude(pk=rule.pk).exists():
        raise invalid_field("name", f"Another rule is called {rule.name!r}.", "name_taken")
    if rule.limits and not rule.budget_secret:
        rule.budget_secret = secrets.token_hex()
    binds = rule.enabled and rule.effect == Effect.REQUIRE
    rule.unapplied_since = clock.now() if binds else None
    rule.save()
    if binds:
        requirement_changed.send(Rule, rule=rule)
    _follow_route(rule)


def _follow_route(rule: Rule) -> None:
    if rule.effect == Effect.ROUTE:
        requirement_changed.send(Rule, rule=copy(rule))


def _clean(spec: RuleSpec) -> RuleSpec:
    terms = declared_terms(
        risk=spec.risk.strip() or Risk.LOW,
        team=spec.team,
        min_approvals=spec.min_approvals,
        stages=spec.stages,
        expires_in=spec.expires_in,
        use_within=spec.use_within,
    )
    check_duration(spec.escalate_after, "escalate_after")
    clean = replace(
        spec,
        name=clean_name(spec.name, "name", required=True),
        effect=normalized(spec.effect),
        agent=clean_name(spec.agent, "agent"),
        tool=clean_name(spec.tool, "tool"),
        condition=clean_text(spec.condition, "condition", limit=conditions.CHARACTERS),
        feedback=clean_text(spec.feedback, "feedback"),
        team=normalized(spec.team),
        expires_in=terms.expires_in,
        escalate_to=clean_name(normalized(spec.escalate_to), "escalate_to"),
        risk=normalized(spec.risk),
        use_within=terms.use_within,
        stages=clean_stages(spec.stages),
        limits=limits.clean(spec.limits),
    )
    if clean.effect not in Effect.values:
        raise invalid_field("effect", "The effect must be allow, require, deny or route.")
    for name in ("agent", "tool"):
        if "*" in getattr(clean, name):
            raise invalid_field(
                name, f"Rules have no wildcards. Leave the {name} empty to match every {name}."
            )
    if bool(clean.escalate_to) != bool(clean.escalate_after):
        raise invalid_field("escalate_to", "An escalation needs both a team and a time.")
    if not 0 <= clean.spot_check <= 1:
        raise invalid_field(
            "spot_check", "spot_check is a share from 0 to 1, such as 0.05 for one in twenty."
        )
    if clean.effect == Effect.ROUTE and not clean.team:
        raise invalid_field("team", "A route needs a team.")
    for effect, whose in ((Effect.REQUIRE, "a require"), (Effect.ALLOW, "an allow")):
        foreign = (name for name in FIELDS_OF[effect] if name not in FIELDS_OF[clean.effect])
        if given := [name for name in foreign if getattr(clean, name) != getattr(RuleSpec("", ""), name)]:
            raise invalid_field("effect", f"Only {whose} rule takes {', '.join(given)}.")
    try:
        if clean.condition:
            conditions.check(clean.condition)
    except conditions.ConditionError as error:
        raise invalid_field("condition", str(error), "invalid_condition") from None
    return clean


def _described(rule: Rule) -> dict[str, Any]:
    return {
        name: value.total_seconds() if isinstance(value, timedelta) else value
        for name, value in asdict(spec_of(rule)).items()
    }


def _record(kind: str, actor: Actor, rule: Rule, data: dict[str, Any]) -> None:
    data = {"rule": rule.pk, "name": rule.name, **data}
    log.record(kind, actor, data, run_id=rule.run_id, agent=rule.agent, tool=rule.tool, outcome=rule.effect)
