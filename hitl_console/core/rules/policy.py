"""What the rules say about one call. Deny beats require beats allow. A route says only who decides."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any
from uuid import UUID

from hitl_console.accounts.actors import teams_of
from hitl_console.accounts.models import User
from hitl_console.base import clock, sql
from hitl_console.base.values import normalized
from hitl_console.core.models import Effect, Request, Risk, Rule, Run, Source
from hitl_console.core.rules import conditions
from hitl_console.core.rules.conditions import Facts
from hitl_console.core.rules.explaining import FalseBecause
from hitl_console.core.terms import Terms, demanding_in_turn


@dataclass
class Verdict:
    matched: list[Rule] = field(default_factory=list)
    broken: list[tuple[Rule, str]] = field(default_factory=list)
    facts: Facts = field(default_factory=Facts)
    # Why allow rules did not match, where their conditions say.
    misses: list[str] = field(default_factory=list)

    def note(self, rule: Rule, answer: bool | FalseBecause) -> bool:
        if isinstance(answer, FalseBecause) and rule.effect == Effect.ALLOW:
            self.misses.append(answer.reason)
        return bool(answer)

    def having(self, effect: str) -> list[Rule]:
        return [rule for rule in self.matched if rule.effect == effect]

    def only(self, effect: str) -> "Verdict":
        broken = [each for each in self.broken if each[0].effect == effect]
        return replace(self, matched=self.having(effect), broken=broken)

    @property
    def denied_by(self) -> Rule | None:
        return next(iter(self.having(Effect.DENY)), None)

    @property
    def needs_person(self) -> bool:
        return bool(self.broken or self.having(Effect.REQUIRE))

    @property
    def needs_request(self) -> bool:
        """Whether even a call with no gate gets a request: to be held, denied, counted or drawn."""
        is_watched = any(rule.limits or rule.spot_check for rule in self.matched)
        return self.needs_person or self.denied_by is not None or is_watched

    @property
    def limiting(self) -> list[Rule]:
        """The allow rules whose limits and spot checks bind, even if they cannot be evaluated."""
        return self._matched_or_broken(Effect.ALLOW)

    @property
    def tightening(self) -> list[Rule]:
        """A require rule that cannot be evaluated counts as matched."""
        return self._matched_or_broken(Effect.REQUIRE)

    def _matched_or_broken(self, effect: str) -> list[Rule]:
        return self.having(effect) + [rule for rule, _ in self.broken if rule.effect == effect]

    def tighten(self, terms: Terms) -> Terms:
        for rule in self.tightening:
            terms = terms.tightened(terms_of(rule, rule.pk))
        return terms

    def with_errors_only_from(self, request: Request) -> "Verdict":
        """Keep the errors that its masked values give too. Another could quote a secret, in any form."""
        rules = [rule for rule, _ in self.broken]
        on_masked = judge(rules, request.arguments, masked(self.facts, request)).broken
        hidden = "Its error is not shown, as it could quote a redacted value."
        return replace(
            self, broken=[each if each in on_masked else (each[0], hidden) for each in self.broken]
        )

    def applied(self, decider: Rule | None = None) -> list[dict[str, Any]]:
        """The rules to store on the request: the one that decided it, or those that sent it to a person."""
        entries = (
            [(decider, "")] if decider else [(rule, "") for rule in self.having(Effect.REQUIRE)] + self.broken
        )
        return [entry_for(rule, error) for rule, error in entries]


def entry_for(rule: Rule, error: str = "", **more: Any) -> dict[str, Any]:
    """For a request's `rules`. An allow rule that sends the call to a person says why in `because`."""
    return {"id": rule.pk, "name": rule.name, "effect": rule.effect, "error": error, **more}


def covers(rule: Rule, agent: str, tool: str, activity: str) -> bool:
    if rule.session:
        return False  # Names are not enough: see `sessions.approvals_for`.
    if rule.run_id:
        return rule.tool == f"{tool}.{activity}"
    tools = ("", normalized(tool), normalized(f"{tool}.{activity}"))
    return normalized(rule.agent) in ("", normalized(agent)) and normalized(rule.tool) in tools


def is_too_broad(rule: Rule, request: Request) -> bool:
    """Whether this is an allow rule that covers the call and yet cannot approve it."""
    is_named = normalized(rule.tool) == normalized(request.call_name)
    return rule.effect == Effect.ALLOW and request.needs_named_rule and not is_named


def approving(
    request: Request, verdict: Verdict, allowable: bool | None, otherwise: Callable[[], list[Rule]] = list
) -> list[Rule]:
    """The matched rules that may approve the call, before their limits. With none, those of `otherwise`."""
    if verdict.denied_by or request.may_have_run or allowable is False:
        return []
    matched = [] if verdict.needs_person else verdict.having(Effect.ALLOW)
    return [rule for rule in matched if not is_too_broad(rule, request)] or otherwise()


def rules_in_force(run_id: UUID | None) -> sql.Query[Rule]:
    return sql.query(Rule, enabled=True, run_id=[None, run_id], session=None, order_by="id")


def rules_for(
    agent: str, tool: str, activity: str, run_id: UUID | None, in_force: list[Rule] | None = None
) -> list[Rule]:
    """All but routes. `in_force` is the result of `rules_in_force`, for a caller that has read it already."""
    live = sql.read(rules_in_force(run_id))[0] if in_force is None else in_force
    return [rule for rule in live if rule.effect != Effect.ROUTE and covers(rule, agent, tool, activity)]


def needs_requester(rules: Iterable[Rule]) -> bool:
    return any("requester" in f"{rule.condition} {rule.limits}" for rule in rules)


def requester_of(user_id: int) -> dict[str, Any]:
    [user], teams = sql.read(sql.query(User, id=user_id, only="username"), teams_of(user_id))
    return {"name": user.username, "teams": sorted(team.name for team in teams)}


def facts_of(row: Run | Request, rules: Iterable[Rule], now: datetime | None = None) -> Facts:
    requester = requester_of(row.owner_id) if needs_requester(rules) else {}
    return Facts(row.raw_context, requester, row.beneficiary, now or clock.now())


def masked(facts: Facts, request: Request) -> Facts:
    return replace(facts, context=request.context, on_behalf_of=request.on_behalf_of)


def judge(
    rules: Iterable[Rule], args: dict[str, Any], facts: Facts, parsed: dict[str, Any] | None = None
) -> Verdict:
    """Match the rules against the arguments, and against `parsed` if given.

    `parsed` is the arguments after the tool's validators. The stricter result counts. A rule for which time
    runs out is broken, and so sends the call to a person.
    """
    given, verdict = list(rules), Verdict(facts=facts)
    deadline = time.monotonic() + conditions.TOTAL_SECONDS
    # Quick rules go first, so that a slow one cannot use up the time of a plain denial.
    for rule in sorted(
        given, key=lambda each: (conditions.costly_parts(each.condition) > 0, each.effect != Effect.DENY)
    ):
        readings = [args] if parsed is None else [args, parsed]
        try:
            answers = (conditions.answer_of(rule.condition, each, facts, deadline) for each in readings)
            if _is_match(rule, (verdict.note(rule, answer) for answer in answers)):
                verdict.matched.append(rule)
        except conditions.ConditionError as error:
            verdict.broken.append((rule, str(error)))
    places = {id(rule): place for place, rule in enumerate(given)}
    verdict.matched.sort(key=lambda rule: places[id(rule)])
    verdict.broken.sort(key=lambda entry: places[id(entry[0])])
    return verdict


def _is_match(rule: Rule, results: Iterable[bool]) -> bool:
    if rule.effect in (Effect.DENY, Effect.REQUIRE):
        return any(results)
    if rule.effect == Effect.ALLOW and not (rule.limits or rule.spot_check):
        return all(results)
    # These both give and take: a match lets some through, and a miss escapes a limit or a team.
    if len(found := set(results)) > 1:
        raise conditions.ConditionError("It matches only one of the call as made and as the tool reads it.")
    return found.pop()


def judge_request(
    request: Request,
    args: dict[str, Any],
    parsed: dict[str, Any] | None = None,
    *,
    in_force: list[Rule] | None = None,
) -> Verdict:
    rules = rules_for(request.agent, request.tool, request.activity, request.run_id, in_force)
    return judge(rules, args, facts_of(request, rules), parsed) if rules else Verdict()


def judge_again(request: Request, in_force: list[Rule] | None = None) -> Verdict:
    """What the rules now say about the call that this request would let run, or let run again."""
    if request.is_call:
        parsed = None if request.stale else request.raw_parsed
        return judge_request(request, request.raw_arguments, parsed, in_force=in_force)
    if request.source != Source.CRASH or request.run_id is None:
        return Verdict()
    gates = sql.select(
        Request, run_id=request.run_id, step_key=request.step_key, source=Source.GATE, order_by="round"
    )
    # A deny rule stops the retry when it starts. It must not settle what became of the first try.
    return judge_again(gates[-1], in_force).only(Effect.REQUIRE) if gates else Verdict()


def denial_feedback(rule: Rule) -> str:
    return rule.feedback or f"The rule {rule.name!r} forbids this call."


def terms_of(rule: Rule, rule_id: int) -> Terms:
    return Terms(
        risk=rule.risk or Risk.LOW,
        demands=demanding_in_turn(
            rule.stages or [{"team": rule.team, "min_approvals": rule.min_approvals}],
            rule_id=rule_id,
            escalate_to=rule.escalate_to,
            escalate_after=rule.escalate_after,
        ),
        expires_in=rule.expires_in,
        use_within=rule.use_within,
        forbid_self_approval=rule.forbid_self_approval,
    )
