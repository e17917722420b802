"""Trying rules on past calls, as their agents first made them. Nothing is changed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.core import parts
from hitl_console.core.models import Effect, Request, RequestStatus, Rule
from hitl_console.core.models.rules import LASTING
from hitl_console.core.rules import policy
from hitl_console.core.rules.editing import draft_rule
from hitl_console.core.rules.replay import Outcome, Replay, is_allowable, past_calls, reads_redacted
from hitl_console.core.rules.specs import RuleSpec


@dataclass
class Trial:
    effect: str
    tried: int = 0  # past calls of the rule's agent and tool
    matched: int = 0
    decided: int = 0  # of those matched: approved, denied, routed, or for a require rule, sent to people
    held: int = 0  # sent to people: by a require rule, or because the condition cannot be evaluated
    unsure: int = 0  # of those decided: their code may ask for more than an allow rule can give
    redacted: int = 0  # not tried, as a condition that bears on the result names a masked value
    spot_checked: int = 0  # about so many of those decided would go to a person anyway
    # Each list has the latest first.
    over_limit: list[Request] = field(default_factory=list)  # matched, but held by a limit of any rule
    moved: list[Request] = field(default_factory=list)  # those that a route would have given its team
    disagreements: list[Request] = field(default_factory=list)
    errors: list[tuple[Request, str]] = field(default_factory=list)


def try_rule(*, actor: Actor, spec: RuleSpec, replacing: int | None = None) -> Trial:
    """The draft is tried beside today's other rules."""
    actor.require(Role.ADMIN, "Trying a rule")
    rule = draft_rule(spec)
    rules, trial = [rule, *_rivals_of(rule, replacing)], Trial(rule.effect)
    replay = Replay(rules)
    for call in past_calls(rules):
        is_covered = policy.covers(rule, call.agent, call.tool, call.activity)
        # No other rule can overrule a denial.
        bearing = [rule] if rule.effect == Effect.DENY else replay.rules_on(call)
        if any(reads_redacted(each, call) for each in bearing):
            trial.redacted += is_covered
        elif is_covered:
            _tally(trial, rule, call, replay.outcome(call))
        elif any(each.limits for each in replay.rules_on(call)):
            # It uses up a limit that this rule's calls may share.
            replay.outcome(call)
    trial.spot_checked = round(trial.decided * rule.spot_check)
    trial.moved = [call for call in parts.load(trial.moved) if _would_move(rule, call)]
    for found in (trial.over_limit, trial.moved, trial.disagreements, trial.errors):
        found.reverse()
    return trial


@dataclass
class Comparison:
    tried: int = 0
    redacted: int = 0  # not tried, as a rule reads a masked value
    differences: list[tuple[Request, str, str]] = field(
        default_factory=list
    )  # with each outcome, latest first


def compare(actor: Actor, before: Sequence[Rule], after: Sequence[Rule]) -> Comparison:
    """The past calls that two whole sets of rules treat differently. The rules need not be saved."""
    actor.require(Role.ADMIN, "Trying rules")
    old, new = (Replay(rule for rule in rules if rule.enabled) for rules in (before, after))
    comparison = Comparison()
    for call in past_calls([*before, *after]):
        if any(reads_redacted(rule, call) for rule in (*old.rules_on(call), *new.rules_on(call))):
            comparison.redacted += 1
            continue
        comparison.tried += 1
        if (was := str(old.outcome(call))) != (would_be := str(new.outcome(call))):
            comparison.differences.append((call, was, would_be))
    comparison.differences.reverse()
    return comparison


def _rivals_of(rule: Rule, replacing: int | None) -> list[Rule]:
    """The rules in force that could overrule this one. Even an allow rule can, if its condition fails."""
    effects = {Effect.ALLOW: [Effect.DENY, Effect.REQUIRE, Effect.ALLOW], Effect.ROUTE: []}
    in_force = Rule.objects.filter(
        LASTING, enabled=True, effect__in=effects.get(Effect(rule.effect), [Effect.DENY])
    )
    return [other for other in in_force.order_by("pk") if other.pk != replacing]


def _tally(trial: Trial, rule: Rule, call: Request, outcome: Outcome) -> None:
    verdict = outcome.routes if rule.effect == Effect.ROUTE else outcome.verdict
    trial.tried += 1
    for error in (error for each, error in verdict.broken if each is rule):
        trial.errors.append((call, error))
        trial.held += rule.effect != Effect.ROUTE and not verdict.denied_by
    if not any(each is rule for each in verdict.matched):
        return
    trial.matched += 1
    trial.moved += [call] * (rule.effect == Effect.ROUTE and not call.automatic)
    trial.over_limit += [call] * bool(outcome.over_limit)
    is_overruled = rule.effect == Effect.REQUIRE and verdict.denied_by
    allows = outcome.is_allowed and not policy.is_too_broad(rule, call)
    if allows if rule.effect == Effect.ALLOW else not is_overruled:
        trial.decided += 1
        trial.held += rule.effect == Effect.REQUIRE
        trial.unsure += rule.effect == Effect.ALLOW and is_allowable(call) is None
        trial.disagreements += [call] * _people_disagreed(rule, call)


def _would_move(route: Rule, call: Request) -> bool:
    names_team = any(stage.teams and not stage.turn for stage in call.stages)
    return not names_team and not any(route.team in stage.routed_to for stage in call.stages)


def _people_disagreed(rule: Rule, request: Request) -> bool:
    """An edit counts against an allow rule: the call as asked was not what people wanted."""
    if request.automatic:
        return False
    edited = request.original_arguments is not None
    if rule.effect == Effect.ALLOW:
        return request.status == RequestStatus.DENIED or edited
    return rule.effect == Effect.DENY and request.status == RequestStatus.APPROVED and not edited
