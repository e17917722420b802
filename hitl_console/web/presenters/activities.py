"""What will happen to a call of an activity, from its gate and the rules that are on.

It keeps the order of `ToolCall` and `open_request`, which decide real calls: deny, require, the gate, allow.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import product
from typing import Any

from hitl_console.base.values import normalized
from hitl_console.core.models import Effect, Request, Risk, Rule
from hitl_console.core.rules import policy
from hitl_console.core.terms import Terms, demanding_in_turn, in_words, needs_of
from hitl_console.web.rendering.labels import duration

RUNS, ALLOWED, HELD, DENIED = "Runs at once", "Allowed", "Needs approval", "Denied"
_TONES = {RUNS: "", ALLOWED: "allow", HELD: "require", DENIED: "deny"}
_PER_CALL = "function"
_TERM_NAMES = {"risk": "risk", "team": "team", "min_approvals": "approvals", "stages": "stages"}


@dataclass(frozen=True)
class Case:
    """One thing that can happen to a call. Of an activity's cases, the first that applies decides."""

    outcome: str
    # The rules that bring it about. If the only one has a condition, the case applies only when that holds.
    rules: Sequence[Rule] = ()
    # Any other limit on when it applies.
    proviso: str = ""
    terms: str = ""

    @property
    def tone(self) -> str:
        return _TONES[self.outcome]

    @property
    def condition(self) -> str:
        return self.rules[0].condition if self.rules else ""

    @property
    def is_certain(self) -> bool:
        return not (self.condition or self.proviso)


@dataclass(frozen=True)
class Activity:
    name: str
    cases: list[Case]
    # The gate's options that do not bear on who decides.
    options: str
    # Allow rules that cover the activity but can never approve it.
    powerless: list[Rule]


class RuleIndex:
    """Finds the rules that cover an activity, without trying each rule on each activity."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        """A standing approval must have its run's agent as `run_agent`."""
        self._named: defaultdict[tuple[str, str], list[Rule]] = defaultdict(list)
        for rule in rules:
            agent = getattr(rule, "run_agent", None) or rule.agent
            self._named[normalized(agent), normalized(rule.tool)].append(rule)

    def covering(self, agent: str, tool: str, activity: str) -> list[Rule]:
        names = product({"", normalized(agent)}, {"", normalized(tool), normalized(f"{tool}.{activity}")})
        candidates = sorted(
            (rule for name in names for rule in self._named.get(name, ())), key=lambda r: r.pk
        )
        return [rule for rule in candidates if rule.session or policy.covers(rule, agent, tool, activity)]


def describe_activity(
    agent: str, published: dict[str, Any], enabled_rules: RuleIndex, *, needs_named_rule: bool = False
) -> Activity:
    """`published` is an entry of `Agent.activities`. The rules include standing approvals."""
    tool, activity, gate = published["tool"], published["activity"], published["gate"]
    call = Request(tool=tool, activity=activity, needs_named_rule=needs_named_rule)
    rules = enabled_rules.covering(agent, tool, activity)
    covering = _Covering(gate, [rule for rule in rules if not policy.is_too_broad(rule, call)])
    name, cases = ".".join(filter(None, [tool, activity])), []
    for case in covering.cases():
        cases.append(case)
        if case.is_certain:
            break
    if cases[-1].outcome == DENIED:
        return Activity(name, cases[-1:], "", [])
    options = [words for option, value in (gate or {}).items() if (words := _describe_option(option, value))]
    return Activity(name, cases, ", ".join(options), covering.powerless_rules())


class _Covering:
    """An activity's gate, and the rules that cover it."""

    def __init__(self, gate: dict[str, Any] | None, rules: list[Rule]) -> None:
        self._gate = gate or {}
        self._when = False if gate is None else gate.get("when", True)
        self._standing = [rule for rule in rules if rule.is_standing]
        self._routes = [rule for rule in rules if rule.effect == Effect.ROUTE]
        self._rules = [rule for rule in rules if not rule.is_standing and rule.effect != Effect.ROUTE]
        self._always_required = [rule for rule in self._having(Effect.REQUIRE) if not rule.condition]
        self._terms = policy.Verdict(self._always_required).tighten(_fixed_terms(self._gate))

    def cases(self) -> Iterator[Case]:
        for rule in self._having(Effect.DENY):
            yield Case(DENIED, [rule])
        for rule in self._having(Effect.REQUIRE):
            if rule.condition:
                yield Case(HELD, [rule], terms=self._describe(policy.Verdict([rule]).tighten(self._terms)))
        terms = self._describe(self._terms)
        if self._always_required:
            yield Case(HELD, self._always_required, terms=terms)
        passing = list(self._passing_cases())
        if passing and any(rule.condition for rule in self._rules):
            yield Case(HELD, proviso="if a rule’s condition cannot be evaluated")
        for rule in self._having(Effect.ALLOW) if passing else ():
            causes = ["would pass a limit"] * bool(rule.limits) + ["is drawn for a spot check"] * bool(
                rule.spot_check
            )
            if causes:
                yield Case(HELD, [rule], proviso=f"if the call {' or '.join(causes)}", terms=terms)
        yield from passing
        yield Case(HELD, terms=terms)

    def powerless_rules(self) -> list[Rule]:
        is_held = self._always_required or (self._when and not self._terms.takes_one_plain_approval)
        # Where the gate does not ask, a limit or a spot check still holds calls.
        may_hold = self._when is not True and not self._always_required
        allowing = self._having(Effect.ALLOW) if is_held else []
        return [rule for rule in allowing if not (may_hold and (rule.limits or rule.spot_check))]

    def _passing_cases(self) -> Iterator[Case]:
        """The ways in which a call gets through without a person."""
        if self._when is not True:
            yield Case(RUNS, proviso="if its own code does not ask for approval" if self._when else "")
        if not self._terms.takes_one_plain_approval:
            return
        may_tighten = _PER_CALL in map(self._gate.get, ("risk", "min_approvals", "stages"))
        unless = "unless the call is high risk or takes several approvals" if may_tighten else ""
        for rule in self._having(Effect.ALLOW):
            yield Case(ALLOWED, [rule], proviso=unless)
        runs = {rule.run_id for rule in self._standing if rule.run_id}
        sessions = {rule.session for rule in self._standing if rule.session}
        for count, noun in ((len(runs), "run"), (len(sessions), "coding session")):
            if count:
                where = f"in {count:,} {noun}{'s' * (count != 1)} with a standing approval"
                yield Case(ALLOWED, proviso=", ".join(filter(None, [where, unless])))

    def _having(self, effect: str) -> list[Rule]:
        """Those with no condition come first, as they make the others moot."""
        return sorted(
            (rule for rule in self._rules if rule.effect == effect), key=lambda r: bool(r.condition)
        )

    def _describe(self, terms: Terms) -> str:
        per_call = [words for name, words in _TERM_NAMES.items() if self._gate.get(name) == _PER_CALL]
        needs = needs_of(terms.demands)
        parts = [
            "risk" not in per_call and f"{terms.risk} risk",
            len(needs) > 1 and in_words(needs),
            len(needs) == 1 and needs[0].teams and f"team {' or '.join(needs[0].teams)}",
            len(needs) == 1 and needs[0].min_approvals > 1 and f"{needs[0].min_approvals} approvals",
            self._routes
            and not needs[0].teams
            and f"routes to {_either(rule.team for rule in self._routes)}",
            per_call and f"{' and '.join(per_call)} set for each call",
            terms.expires_in and f"expires in {duration(terms.expires_in)}",
            terms.use_within and f"to be used within {duration(terms.use_within)}",
            terms.forbid_self_approval and "no self-approval",
            *(
                f"opens to {each.escalate_to} after {duration(each.escalate_after)}"
                for each in terms.demands
                if each.escalate_after
            ),
        ]
        return ", ".join(str(part) for part in parts if part)


def _either(teams: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(teams))


def _fixed_terms(gate: dict[str, Any]) -> Terms:
    """The gate's terms. One that is set for each call counts as the least that it can be."""
    fixed = {name: value for name, value in gate.items() if value not in (_PER_CALL, None)}
    only = {"team": normalized(fixed.get("team", "")), "min_approvals": fixed.get("min_approvals", 1)}
    return Terms(
        risk=Risk.LOW if gate.get("risk") == _PER_CALL else normalized(fixed.get("risk", Risk.MEDIUM)),
        demands=demanding_in_turn(fixed.get("stages") or [only]),
        expires_in=timedelta(seconds=fixed["expires_in"]) if "expires_in" in fixed else None,
        use_within=timedelta(seconds=fixed["use_within"]) if "use_within" in fixed else None,
    )


def _describe_option(option: str, value: Any) -> str:
    match option, value:
        case "preview", _ if value:
            return "shows a preview"
        case "editable", False | []:
            return "not editable"
        case "editable", list():
            return f"only {', '.join(value)} editable"
        case "redact", [_, *_]:
            return f"redacts {', '.join(value)}"
        case "idempotent", True:
            return "idempotent"
    return ""
