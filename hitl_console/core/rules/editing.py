"""Making, changing and removing rules and standing approvals."""

import secrets
from copy import copy
from dataclasses import asdict
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from hitl_console.accounts import consent
from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.audit import log
from hitl_console.base import clock, sql
from hitl_console.base.db import transaction
from hitl_console.base.errors import Invalid, NotFound, invalid_field
from hitl_console.base.values import clean_name, digest, normalized
from hitl_console.core import access, shared_runs
from hitl_console.core.models import Effect, Request, Rule, Source
from hitl_console.core.models.rules import requirement_changed
from hitl_console.core.rules import budgets, loosening, sessions
from hitl_console.core.rules.specs import RuleSpec, checked, described, spec_of


def visible_rules(actor: Actor) -> QuerySet[Rule]:
    """Auditors and admins see all; an operator, the standing approvals of the runs and requests they see."""
    unexpired = Rule.objects.exclude(ends_at__lte=clock.now())
    if actor.has(Role.AUDITOR):
        return unexpired
    if not actor.has(Role.OPERATOR):
        return Rule.objects.none()
    given_on = access.visible_requests(actor).filter(pk=OuterRef("given_on"))
    return shared_runs.standing_approvals(actor) | unexpired.filter(Exists(given_on))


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
        if rule.is_standing:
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
        if not rule.is_standing:
            actor.require(Role.ADMIN, "Removing a rule")
            loosening.review(actor, rule.pk, asdict(spec_of(rule)), {})
        _delete(actor, rule)


def end_session(*, actor: Actor, session: str, agent: str = "") -> None:
    """A coding agent says that its session is over, which ends that session's standing approvals."""
    actor.require(Role.REQUESTER, "Ending a session")
    agent = actor.acting_as(clean_name(agent, "agent"), default=actor.name)
    with transaction():
        revoke(actor, Rule.objects.filter(session=sessions.key_of(actor.user_id, agent, session)))


def revoke(actor: Actor, standing: QuerySet[Rule]) -> None:
    """Inside a transaction."""
    for rule in standing.select_for_update().order_by("pk"):
        _delete(actor, rule)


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
    _grant(actor, request, run=request.run)


def grant_for_session(actor: Actor, request: Request, reach: str) -> None:
    """The same, for the rest of the request's coding session."""
    if reach not in (offered := sessions.reaches_offered(request)):
        message = (
            "A deny or require rule could not be evaluated, so only this exact call can be allowed."
            if offered
            else "Only a call with a `session` in its context, below high risk, that takes one approval "
            "and that no rule holds, can be allowed for the rest of its session."
        )
        raise Invalid("cannot_stand", message)
    _grant(actor, request, **sessions.bounds(request, reach))


def _grant(actor: Actor, request: Request, **bounds: Any) -> None:
    rule = Rule.objects.create(
        name=f"Standing approval by {actor.name}",
        effect=Effect.ALLOW,
        agent=request.agent,
        tool=request.call_name,
        created_by_id=actor.user_id,
        **bounds,
    )
    _record("rule.created", actor, rule, {"after": _described(rule)})


def lock_rules() -> None:
    """Inside a transaction. Changes of rules take turns, as no row's lock guards a name that is still free.

    Calls never wait for this. On SQLite, all transactions take turns.
    """
    sql.lock_digest(digest("rules"))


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


def _delete(actor: Actor, rule: Rule) -> None:
    _record("rule.deleted", actor, rule, {"before": _described(rule)})
    _follow_route(rule)
    rule.delete()


def _follow_route(rule: Rule) -> None:
    if rule.effect == Effect.ROUTE:
        requirement_changed.send(Rule, rule=copy(rule))


def _described(rule: Rule) -> dict[str, Any]:
    bounds = {"for_session": rule.reach, "ends_at": rule.ends_at.isoformat()} if rule.ends_at else {}
    return described(spec_of(rule)) | bounds


def _record(kind: str, actor: Actor, rule: Rule, data: dict[str, Any]) -> None:
    data = {"rule": rule.pk, "name": rule.name, **data}
    log.record(
        kind,
        actor,
        data,
        run_id=rule.run_id,
        request_id=rule.given_on_id,
        agent=rule.agent,
        tool=rule.tool,
        outcome=rule.effect,
    )
