"""Making, changing and removing rules and standing approvals."""

import secrets
from copy import copy
from dataclasses import asdict
from typing import Any

from django.db.models import QuerySet

from hitl_console.accounts import consent
from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.audit import log
from hitl_console.base import clock
from hitl_console.base.db import connection, transaction
from hitl_console.base.errors import Invalid, NotFound, invalid_field
from hitl_console.base.values import normalized
from hitl_console.core import shared_runs
from hitl_console.core.models import Effect, Request, Rule, Source
from hitl_console.core.models.rules import requirement_changed
from hitl_console.core.rules import budgets, loosening
from hitl_console.core.rules.specs import RuleSpec, checked, described, spec_of

# With an xid, base/stalls.py can end a frozen holder. The number spells "hitlrule".
_LOCK_RULES = "SELECT txid_current(), pg_advisory_xact_lock(7523672661624712293)"


def visible_rules(actor: Actor) -> QuerySet[Rule]:
    """Auditors and admins see all; an operator, the standing approvals of the runs they see."""
    if actor.has(Role.AUDITOR):
        return Rule.objects.all()
    if not actor.has(Role.OPERATOR):
        return Rule.objects.none()
    return shared_runs.standing_approvals(actor)


def draft_rule(spec: RuleSpec) -> Rule:
    """The checked rule, not yet saved."""
    return Rule(**asdict(checked(spec)))


@consent.guarded("create_rule")
def create_rule(*, actor: Actor, spec: RuleSpec) -> Rule:
    actor.require(Role.ADMIN, "Making a rule")
    rule = draft_rule(spec)
    rule.created_by_id = actor.user_id
    with transaction():
        lock_rules()
        _save(rule)
        loosening.review(actor, rule.pk, {}, asdict(spec_of(rule)))
        _record("rule.created", actor, rule, {"after": _described(rule)})
    return rule


@consent.guarded("change_rule")
def change_rule(*, actor: Actor, rule_id: int, spec: RuleSpec) -> Rule:
    actor.require(Role.ADMIN, "Changing a rule")
    with transaction():
        rule = lock_rule(actor, rule_id)
        if rule.run_id:
            raise Invalid("standing_approval", "A standing approval cannot be changed, only revoked.")
        before, was = _described(rule), asdict(spec_of(rule))
        _follow_route(rule)
        for name, value in asdict(checked(spec)).items():
            setattr(rule, name, value)
        _save(rule)
        loosening.review(actor, rule.pk, was, asdict(spec_of(rule)))
        budgets.count_past_calls(rule, before["limits"])
        _record("rule.changed", actor, rule, {"before": before, "after": _described(rule)})
    return rule


@consent.guarded("delete_rule")
def delete_rule(*, actor: Actor, rule_id: int) -> None:
    """Any operator who sees a standing approval may revoke it, as that only makes people decide again."""
    if not actor.has(Role.OPERATOR):
        raise actor.lacks(Role.ADMIN, "Removing a rule")
    with transaction():
        rule = lock_rule(actor, rule_id)
        if not rule.run_id:
            actor.require(Role.ADMIN, "Removing a rule")
            loosening.review(actor, rule.pk, asdict(spec_of(rule)), {})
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


def lock_rules() -> None:
    """Inside a transaction. Changes of rules take turns, as no row's lock guards a name that is still free.

    Calls never wait for this. On SQLite, all transactions take turns.
    """
    if connection().vendor == "postgresql":
        connection().read([(_LOCK_RULES, [])])


def lock_rule(actor: Actor, rule_id: int) -> Rule:
    """Inside a transaction. Take this before reading a rule in order to change it."""
    lock_rules()
    if rule := visible_rules(actor).select_for_update(of=["self"]).filter(pk=rule_id).first():
        return rule
    raise NotFound("rule")


def require_free_name(name: str, rule_id: int | None) -> None:
    other = Rule.objects.filter(key=normalized(name)).first()
    if other and other.pk != rule_id:
        raise invalid_field(
            "name", f"Another rule is called “{other.name}”. Choose a new name.", "name_taken"
        )


def _save(rule: Rule) -> None:
    require_free_name(rule.name, rule.pk)
    rule.key = normalized(rule.name)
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


def _described(rule: Rule) -> dict[str, Any]:
    return described(spec_of(rule))


def _record(kind: str, actor: Actor, rule: Rule, data: dict[str, Any]) -> None:
    data = {"rule": rule.pk, "name": rule.name, **data}
    log.record(kind, actor, data, run_id=rule.run_id, agent=rule.agent, tool=rule.tool, outcome=rule.effect)
