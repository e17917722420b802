"""Counting what allow rules let through, against their limits.

Each budget is one row with a running sum, so a check costs the same however many calls came before. A call
adds a spend to it. Whoever next locks the budget takes out the spends that no longer count.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef
from django.utils.crypto import salted_hmac

from hitl_console.base import clock, sql
from hitl_console.base.db import after_commit, before_commit, transaction
from hitl_console.base.values import digest, dump_json, leaves
from hitl_console.core.models import ActionStatus, Budget, Request, Rule, Spend
from hitl_console.core.rules import conditions, policy
from hitl_console.core.rules.conditions import ConditionError, Facts
from hitl_console.core.rules.limits import Limit, limits_of, spelled

_BATCH = 500
_FULLEST = 5
_GIVEN_BACK = datetime.fromtimestamp(0, UTC)
_CALL = (
    "owner created_at decided_at on_behalf_of raw_on_behalf_of context raw_context "
    "arguments raw_arguments raw_parsed"
)


@dataclass(frozen=True)
class _Charge:
    rule: Rule
    limit: Limit
    key: str
    amount: Fraction
    request: Request


@dataclass(frozen=True)
class _Fault:
    message: str


class Charges:
    """What a call would take from the limits of every allow rule that matches it.

    Making one locks those budgets until the transaction ends. `refusals` are entries for the request's
    `rules`, and if there are none, `take` may follow. `again` is for a call that may have taken some before.
    """

    def __init__(self, request: Request, verdict: policy.Verdict, *, again: bool = False) -> None:
        self.refusals: list[dict[str, Any]] = []
        self._charges: list[_Charge] = []
        for rule in verdict.limiting:
            for limit in limits_of(rule.limits):
                try:
                    self._charges.append(_charge(rule, limit, request, verdict.facts))
                except ConditionError as error:
                    self._refuse(rule, f"It cannot be counted against the limit of {limit}: {error}")
        self._taken: list[tuple[Spend, Limit]] = []
        if again and self._charges:
            self._set_aside_taken(request)
        self._budgets = _lock(self._charges)
        for charge in self._charges:
            used = Fraction(self._budgets[charge.key].used)
            if used + charge.amount > charge.limit.max:
                figures = f"{spelled(used)} is used, and this call would add {spelled(charge.amount)}"
                self._refuse(charge.rule, f"It would pass the limit of {charge.limit}: {figures}.")

    def take(self) -> None:
        _add(self._charges, self._budgets)
        # Otherwise an agent could save approvals up, and use two windows' worth in a moment.
        for spend, limit in self._taken:
            spend.counts_until = clock.now() + limit.window
            sql.update(spend, "counts_until")

    def _refuse(self, rule: Rule, because: str) -> None:
        self.refusals.append(policy.entry_for(rule, because=because))

    def _set_aside_taken(self, request: Request) -> None:
        spends = sql.select(Spend, request_id=request.pk, counts_until__gt=clock.now())
        by_key = {spend.budget_key: spend for spend in spends}
        self._taken = [(by_key[each.key], each.limit) for each in self._charges if each.key in by_key]
        self._charges = [each for each in self._charges if each.key not in by_key]


def give_back(request: Request) -> None:
    """For an approval whose action will never start. It locks no budget, so it can follow any other lock."""
    if request.automatic:
        spends = Spend.objects.filter(request_id=request.pk, counts_until__gt=clock.now())
        spends.update(counts_until=_GIVEN_BACK)


def drop_lapsed() -> None:
    """So that no call has many to take out, and a customer who has left keeps no row."""
    lapsed = sql.select(Spend, counts_until__lte=clock.now(), only="budget_key", limit=_BATCH)
    for key in {spend.budget_key for spend in lapsed}:
        with transaction():
            _open({each.key: each for each in sql.select(Budget, key=key, lock=True)})


@dataclass(frozen=True)
class Usage:
    limit: Limit
    totals: int  # how many values of `per` have used something
    fullest: list[tuple[str, Fraction]]


def usage(rule: Rule) -> list[Usage]:
    found, now = [], clock.now()
    for limit in limits_of(rule.limits):
        counting = Spend.objects.filter(budget_key=OuterRef("key"), counts_until__gt=now)
        in_use = Budget.objects.filter(Exists(counting), limit_key=_limit_key(rule, limit))
        fullest = []
        for budget in in_use.order_by("-roughly_used")[:_FULLEST]:
            lapsed = sql.select(Spend, budget_key=budget.key, counts_until__lte=now)
            used = Fraction(budget.used) - sum(Fraction(each.amount) for each in lapsed)
            fullest.append((_label(rule, limit, budget), used))
        found.append(Usage(limit, in_use.count(), fullest))
    return found


def count_past_calls(rule: Rule, limits_before: list[dict[str, Any]]) -> None:
    """In the transaction that changes the rule: a new limit starts with what the rule has let through."""
    known = {_limit_key(rule, limit) for limit in limits_of(limits_before)}
    new = [(rule, limit) for limit in limits_of(rule.limits) if _limit_key(rule, limit) not in known]
    _count_past_calls(new)
    # Once more, as until the commit calls still go by the rule as it was.
    for each in new:
        after_commit(_count_past_calls, each)


def _count_past_calls(new: list[tuple[Rule, Limit]]) -> None:
    for rule, limit in new:
        budgets = Budget.objects.filter(limit_key=_limit_key(rule, limit))
        counted = Spend.objects.filter(request_id=OuterRef("pk"), budget_key__in=budgets.values("key"))
        passed = Request.objects.filter(
            ~Exists(counted),
            automatic=True,
            decided_at__gt=clock.now() - limit.window,
            rules__contains=f'{{"id":{rule.pk},',
            action__status__in=set(ActionStatus) - {ActionStatus.SKIPPED},
        )
        ids = list(passed.values_list("pk", flat=True))
        for at in range(0, len(ids), _BATCH):
            _count(rule, limit, ids[at : at + _BATCH])


def _count(rule: Rule, limit: Limit, ids: list[UUID]) -> None:
    charges = []
    for call in sql.select(Request, id=ids, only=_CALL):
        with suppress(ConditionError):
            charges.append(_charge(rule, limit, call, policy.facts_of(call, [rule], call.created_at)))
    with transaction():
        budgets = _lock(charges)
        taken = {each.request_id for each in sql.select(Spend, request_id=ids, budget_key=list(budgets))}
        _add([each for each in charges if each.request.pk not in taken], budgets, as_decided=True)


def _charge(rule: Rule, limit: Limit, request: Request, facts: Facts) -> _Charge:
    """Of the call as made and as the tool reads it, the larger amount counts, for the tool's `per`."""
    readings = [request.raw_arguments, *filter(None, [request.raw_parsed])]
    amounts = [_tried(limit.amount_of, args, facts) for args in readings]
    holder = _tried(limit.holder_of, readings[-1], facts)
    fault = next((each for each in (*amounts, holder) if isinstance(each, _Fault)), None)
    if request.has_masks:
        # Pages show amounts and errors, so neither may come from a redacted value.
        masked = (request.arguments, policy.masked(facts, request))
        if (shown := _tried(limit.amount_of, *masked)) != amounts[0]:
            raise ConditionError(f"{limit.sum} depends on a redacted value.")
        if fault and fault != shown and fault != _tried(limit.holder_of, *masked):
            raise ConditionError("The error is not shown, as it could quote a redacted value.")
    if fault:
        raise ConditionError(fault.message)
    named = dump_json([_limit_key(rule, limit), holder])
    key = salted_hmac("budget", named, rule.budget_secret, algorithm="sha256").hexdigest()
    return _Charge(rule, limit, key, max(amounts), request)


def _tried(measure: Callable[[dict[str, Any], Facts], Any], args: dict[str, Any], facts: Facts) -> Any:
    try:
        return measure(args, facts)
    except ConditionError as error:
        return _Fault(str(error))


def _limit_key(rule: Rule, limit: Limit) -> str:
    """Not of its `max`, so that changing that keeps what is used."""
    return digest([rule.pk, limit.sum, limit.per, limit.window.total_seconds()])


def _lock(charges: list[_Charge]) -> dict[str, Budget]:
    """In the order of their keys, so that no two calls wait for each other."""
    wanted = {each.key: Budget(key=each.key, limit_key=_limit_key(each.rule, each.limit)) for each in charges}
    if not wanted:
        return {}
    sql.insert([wanted[key] for key in sorted(wanted)], unique=["key"], or_update=["limit_key"])
    return _open({each.key: each for each in sql.select(Budget, key=list(wanted))})


def _open(budgets: dict[str, Budget]) -> dict[str, Budget]:
    """Take the lapsed spends out of these locked budgets."""
    for budget in budgets.values():
        before_commit(_drop_empty, budget)
    while lapsed := sql.select(Spend, budget_key=list(budgets), counts_until__lte=clock.now(), limit=_BATCH):
        sql.delete(lapsed)
        _change(budgets, [(spend.budget_key, -Fraction(spend.amount)) for spend in lapsed])
    return budgets


def _drop_empty(budgets: list[Budget]) -> None:
    latest = {budget.key: budget for budget in budgets}
    if empty := [budget for budget in latest.values() if budget.used == "0"]:
        sql.delete(empty)


def _add(charges: list[_Charge], budgets: Mapping[str, Budget], *, as_decided: bool = False) -> None:
    charges = [charge for charge in charges if charge.amount]
    for charge in charges:
        budgets[charge.key].latest_request_id = charge.request.pk
        until = ((as_decided and charge.request.decided_at) or clock.now()) + charge.limit.window
        spend = Spend(
            budget_key=charge.key, request_id=charge.request.pk, amount=str(charge.amount), counts_until=until
        )
        sql.insert([spend])
    _change(budgets, [(charge.key, charge.amount) for charge in charges])


def _change(budgets: Mapping[str, Budget], amounts: list[tuple[str, Fraction]]) -> None:
    for key, amount in amounts:
        budgets[key].used = str(Fraction(budgets[key].used) + amount)
    for key in dict(amounts):
        budgets[key].roughly_used = float(Fraction(budgets[key].used))
        sql.update(budgets[key], "used", "roughly_used", "latest_request_id")


def _label(rule: Rule, limit: Limit, budget: Budget) -> str:
    """The value of `per`, as people see it in the latest call."""
    if not limit.per:
        return ""
    [call] = sql.select(Request, id=budget.latest_request_id, only=_CALL)
    facts = policy.masked(policy.facts_of(call, [rule], call.created_at), call)
    try:
        value = conditions.value_of(limit.per, call.arguments, facts)
    except ConditionError:
        return "(not shown)"
    return ", ".join(leaves(value)) or str(value)
