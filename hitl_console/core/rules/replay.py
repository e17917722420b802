"""What a set of rules would have made of past calls, taken in the order in which they came.

It sees masked values only. On raw ones, a few conditions would spell out a secret.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction
from functools import cache, reduce
from typing import Any

from hitl_console._shared.options import ADMINS_ONLY
from hitl_console.base.values import dump_json
from hitl_console.core import masking
from hitl_console.core.models import Effect, Request, Risk, Rule, Source
from hitl_console.core.rules import policy, routing
from hitl_console.core.rules.conditions import ConditionError, Facts
from hitl_console.core.rules.limits import Limit, limits_of
from hitl_console.core.terms import Terms, in_words, needs_of

MOST_RECENT = 5000
_UNUSED = ("schema", "preview", "explanation", "transcript", "raw_texts", "raw_parsed")
_RAW = ("raw_arguments", "raw_context", "raw_on_behalf_of")
# As a `per`, this can use a redacted value: it tells only which calls had the same one.
_PLAIN_VALUE = re.compile(r"(args|context)\.\w+|on_behalf_of")


def past_calls(rules: Iterable[Rule]) -> Iterator[Request]:
    """The most recent ones, oldest first."""
    calls = Request.objects.filter(source__in=[Source.GATE, Source.EXTERNAL], erased_at=None)
    recent = Request.objects.filter(pk__in=calls.order_by("-created_at").values("pk")[:MOST_RECENT])
    unused = _UNUSED if any(rule.limits for rule in rules) else (*_UNUSED, *_RAW)
    return recent.defer(*unused).order_by("created_at").iterator(100)


def as_asked(request: Request) -> dict[str, Any]:
    return request.arguments if request.original_arguments is None else request.original_arguments


def is_allowable(request: Request) -> bool | None:
    """Whether the code's own terms let a rule approve the call, or None if that cannot be known.

    The request's terms cannot say: they include those of edits, and of rules that may be gone by now.
    """
    if request.allowable is not None:
        return request.allowable
    if request.terms.takes_one_plain_approval:
        return True
    # An edit may have raised the risk or the quorum. In those versions, a rule raised only the quorum.
    edited = request.original_arguments is not None
    return None if edited or (request.rules and request.risk != Risk.HIGH) else False


def reads_redacted(rule: Rule, request: Request) -> bool:
    values = [*as_asked(request).items(), *request.context.items(), ("on_behalf_of", request.on_behalf_of)]
    masked = {*request.redact, *(name for name, value in values if masking.has_mask(value))}
    limits = limits_of(rule.limits)
    pers = (limit.per for limit in limits if not _PLAIN_VALUE.fullmatch(limit.per))
    text = " ".join([rule.condition, *(limit.sum for limit in limits), *pers])
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) for name in masked)


@dataclass(frozen=True)
class Outcome:
    verdict: policy.Verdict
    routes: policy.Verdict
    is_allowed: bool = False
    over_limit: list[Rule] = field(default_factory=list)
    uncounted: list[tuple[Rule, str]] = field(default_factory=list)  # the errors of limits

    def __str__(self) -> str:
        """The same for two outcomes that treat the call alike."""
        faults = [*self.verdict.broken, *self.uncounted, *([] if self.routes.matched else self.routes.broken)]
        causes = [f"“{rule.name}” cannot be evaluated: {error}" for rule, error in faults]
        is_moot = self.verdict.denied_by or self.is_allowed or not causes
        return self._result() if is_moot else f"{self._result()} ({'; '.join(causes)})"

    def _result(self) -> str:
        teams = " or ".join(routing.Route(self.routes).teams).replace(ADMINS_ONLY, "admins")
        # A draft has no id, and terms go by one.
        numbered = (policy.terms_of(rule, place) for place, rule in enumerate(self.verdict.tightening, 1))
        terms = reduce(Terms.tightened, numbered, Terms(Risk.LOW))
        route = f", routed to {teams}" if teams and terms.takes_a_route else ""
        if self.verdict.denied_by:
            return "denied"
        if self.is_allowed:
            return "allowed"
        if self.over_limit:
            return f"held by a limit{route}"
        if not self.verdict.needs_person:
            return f"left to its gate{route}"
        risk = "" if terms.risk == Risk.LOW else f", at {terms.risk} risk"
        return f"held for {in_words(needs_of(terms.demands))}{risk}{route}"


class Replay:
    """Give it the calls oldest first, as its limits count what it has allowed."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules = list(rules)
        self._requester_of = cache(policy.requester_of)
        self._used: dict[tuple[Any, ...], Fraction] = defaultdict(Fraction)
        self._spends: dict[tuple[Any, ...], deque[tuple[datetime, Fraction]]] = defaultdict(deque)

    def rules_on(self, call: Request) -> list[Rule]:
        return [rule for rule in self._rules if policy.covers(rule, call.agent, call.tool, call.activity)]

    def outcome(self, call: Request) -> Outcome:
        rules = self.rules_on(call)
        requester = self._requester_of(call.owner_id) if policy.needs_requester(rules) else {}
        facts = Facts(call.context, requester, call.on_behalf_of, call.created_at)
        verdict = policy.judge([each for each in rules if each.effect != Effect.ROUTE], as_asked(call), facts)
        routes = policy.judge(routing.routes_among(rules, call), as_asked(call), facts)
        if not policy.approving(call, verdict, is_allowable(call)):
            return Outcome(verdict, routes)
        over_limit, charges, uncounted = [], [], []
        for rule in verdict.limiting:
            for limit in limits_of(rule.limits):
                try:
                    key, amount = (
                        (id(rule), limit, _holder(limit, call, facts)),
                        limit.amount_of(as_asked(call), facts),
                    )
                except ConditionError as error:
                    uncounted.append((rule, str(error)))
                    over_limit.append(rule)
                    continue
                charges.append((key, amount, facts.now + limit.window))
                over_limit += [rule] * (self._used_at(key, facts.now) + amount > limit.max)
        for key, amount, until in [] if over_limit else charges:
            self._used[key] += amount
            self._spends[key].append((until, amount))
        return Outcome(verdict, routes, not over_limit, over_limit, uncounted)

    def _used_at(self, key: tuple[Any, ...], now: datetime) -> Fraction:
        while self._spends[key] and self._spends[key][0][0] <= now:
            self._used[key] -= self._spends[key].popleft()[1]
        return self._used[key]


def _holder(limit: Limit, call: Request, facts: Facts) -> str:
    args = as_asked(call)
    if _PLAIN_VALUE.fullmatch(limit.per):
        facts = Facts(call.raw_context, on_behalf_of=call.beneficiary)
        unedited = (name for name in args if call.arguments.get(name) == args[name])
        args = args | {name: call.raw_arguments.get(name) for name in unedited}
    return dump_json(limit.holder_of(args, facts))
