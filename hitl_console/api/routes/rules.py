"""Routes for managing rules and standing approvals."""

from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.api.common.auth import ApiRequest
from hitl_console.api.common.idempotency import IdempotencyKey, create_idempotently
from hitl_console.api.common.inputs import Input, Seconds, duration, example
from hitl_console.api.common.outputs import serialize
from hitl_console.api.common.pagination import Page, Paging, get_page
from hitl_console.base.db import transaction
from hitl_console.base.errors import NotFound
from hitl_console.core import models, rules
from hitl_console.core.models import Effect, Risk
from hitl_console.core.models.rules import Reach
from hitl_console.core.rules.specs import BLANK, DURATIONS

router = Router(tags=["Rules"])

_EFFECTS: dict[str, Any] = {"enum": Effect.values}


class RuleStage(Input):
    team: str | None = Field(None, description="Null takes the teams of the stages before it.")
    min_approvals: int | None = 1


class Limit(Input):
    sum: str | None = Field(None, description="CEL, such as `args.amount`. Null counts calls.")
    per: str | None = Field(None, description="CEL, such as `context.customer`. Null keeps one total.")
    # A float alone would round a whole number of over 15 digits.
    max: float | int
    window: Seconds


class RuleChange(Input):
    """A field that is left out stays as it is; null resets it."""

    model_config = example(enabled=False)

    name: str = ""
    effect: str = Field("allow", json_schema_extra=_EFFECTS)
    agent: str | None = Field(None, description="Null matches every agent.")
    tool: str | None = Field(None, description="`Tool` or `Tool.activity`. Null matches every tool.")
    condition: str | None = Field(
        None, description="CEL, on `args`, `context`, `requester`, `on_behalf_of` and `now`."
    )
    enabled: bool | None = True
    feedback: str | None = Field(None, description="What a deny rule tells the model.")
    team: str | None = None
    min_approvals: int | None = 1
    stages: list[RuleStage] | None = Field(None, description="In place of `team` and `min_approvals`.")
    expires_in: Seconds | None = None
    escalate_to: str | None = None
    escalate_after: Seconds | None = None
    risk: str | None = Field(None, description="`low`, `medium` or `high`. It only raises a call's risk.")
    use_within: Seconds | None = None
    forbid_self_approval: bool | None = False
    limits: list[Limit] | None = None
    spot_check: float | None = Field(0, description="The share of its calls that go to a person anyway.")

    def apply_to(self, spec: rules.RuleSpec) -> rules.RuleSpec:
        changes = {name: getattr(self, name) for name in self.model_fields_set}
        for name, value in changes.items():
            if name in DURATIONS:
                changes[name] = duration(value)
            elif value is None:
                changes[name] = getattr(BLANK, name)
            elif isinstance(value, list):
                changes[name] = [each.to_kwargs() for each in value]
        return replace(spec, **changes)


class NewRule(RuleChange):
    """A require rule takes the fields from `team` to `forbid_self_approval`, an allow rule takes `limits`
    and `spot_check`, and a route needs `team`."""

    model_config = example(
        name="Large refunds", effect="require", tool="refund", condition="args.amount > 500", min_approvals=2
    )

    name: str
    effect: str = Field(json_schema_extra=_EFFECTS)


def _in_session(description: str) -> Any:
    """Left out of other rules, so that a program can send back one that it has read."""
    return Field(None, description=description, exclude_if=lambda value: value is None)


class Rule(BaseModel):
    id: int
    name: str
    effect: Effect
    agent: str | None
    tool: str | None
    condition: str | None
    enabled: bool
    feedback: str | None
    team: str | None
    min_approvals: int
    stages: list[RuleStage]
    expires_in: float | None
    escalate_to: str | None
    escalate_after: float | None
    risk: Risk | None
    use_within: float | None
    forbid_self_approval: bool
    limits: list[Limit]
    spot_check: float
    run_id: UUID | None = Field(description="Set for a standing approval, which holds for that run only.")
    for_session: Reach | None = _in_session("What a standing approval in a coding session covers.")
    request_id: UUID | None = _in_session("The request on which that was given.")
    ends_at: datetime | None = _in_session("When that ends, unless its session ends first.")
    created_at: datetime


class Session(Input):
    model_config = example(agent="claude-code", session="5f0c2a9e")

    agent: str | None = Field(None, description="As in its requests.")
    session: str = Field(description="What its requests sent as `context.session`.")


class RulePage(Page):
    items: list[Rule]


@router.get("/rules", response=RulePage)
def list_rules(request: ApiRequest, query: Query[Paging]) -> RulePage:
    """Admins and auditors see all; an operator, the standing approvals of the runs and requests they see."""
    found, next_cursor = get_page(_visible(request.auth), query)
    return RulePage(items=[_serialize_rule(row) for row in found], next_cursor=next_cursor)


@router.post("/rules", response={201: Rule})
def create_rule(
    request: ApiRequest, response: HttpResponse, body: NewRule, key: IdempotencyKey = None
) -> Rule:
    def create() -> models.Rule:
        return rules.create_rule(actor=request.auth, spec=body.apply_to(BLANK))

    return _serialize_rule(create_idempotently(request, response, key, create, _find))


@router.get("/rules/{rule_id}", response=Rule)
def get_rule(request: ApiRequest, rule_id: int) -> Rule:
    return _serialize_rule(_find(request.auth, rule_id))


@router.put("/rules/{rule_id}", response=Rule)
def replace_rule(request: ApiRequest, rule_id: int, body: NewRule) -> Rule:
    return _serialize_rule(rules.change_rule(actor=request.auth, rule_id=rule_id, spec=body.apply_to(BLANK)))


@router.patch("/rules/{rule_id}", response=Rule)
def change_rule(request: ApiRequest, rule_id: int, body: RuleChange) -> Rule:
    request.auth.require(Role.ADMIN, "Changing a rule")
    with transaction():
        # Lock the rule before reading it, or two changes to different fields could undo each other.
        before = rules.spec_of(rules.lock_rule(request.auth, rule_id))
        return _serialize_rule(
            rules.change_rule(actor=request.auth, rule_id=rule_id, spec=body.apply_to(before))
        )


@router.delete("/rules/{rule_id}", response={204: None})
def delete_rule(request: ApiRequest, rule_id: int) -> None:
    """Also revokes a standing approval, which an operator may do."""
    rules.delete_rule(actor=request.auth, rule_id=rule_id)


@router.post("/sessions/end", response={204: None})
def end_session(request: ApiRequest, body: Session) -> None:
    """Say that one of your own coding sessions is over. That ends its standing approvals, if it has any."""
    rules.end_session(actor=request.auth, **body.to_kwargs())


def _visible(actor: Actor) -> QuerySet[models.Rule]:
    if not actor.has(Role.OPERATOR):
        actor.require(Role.AUDITOR, "Reading rules")
    return rules.visible_rules(actor)


def _find(actor: Actor, rule_id: int) -> models.Rule:
    if row := _visible(actor).filter(pk=rule_id).first():
        return row
    raise NotFound("rule")


def _serialize_rule(row: models.Rule) -> Rule:
    texts = ("agent", "tool", "condition", "feedback", "team", "escalate_to", "risk")
    spans = {name: getattr(row, name) for name in DURATIONS}
    return serialize(
        Rule,
        row,
        **{name: getattr(row, name) or None for name in texts},
        **{name: span.total_seconds() if span else None for name, span in spans.items()},
        for_session=row.reach,
        request_id=row.given_on_id,
        stages=[RuleStage(**stage | {"team": stage["team"] or None}) for stage in row.stages],
        limits=[_serialize_limit(**limit) for limit in row.limits],
    )


def _serialize_limit(sum: str, per: str, max: str, window: int) -> Limit:
    return Limit(sum=sum or None, per=per or None, max=float(max) if "." in max else int(max), window=window)
