"""Allow rules for calls that people have approved every time. Nothing is changed."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from django.db.models import F, Q, QuerySet

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base.errors import Invalid
from hitl_console.core.history import query, ranges
from hitl_console.core.history.ranges import Call, Range
from hitl_console.core.models import Effect, Kind, Request, RequestStatus, Rule
from hitl_console.core.models.requests import OBJECTED
from hitl_console.core.models.rules import LASTING
from hitl_console.core.rules import RuleSpec, policy, specs
from hitl_console.core.rules.replay import Replay, reads_redacted

# Of each tool, this many approvals are read, and as many denials and edits.
MOST_READ = 500
# No further tool is looked at after this many requests, or this many tools.
_ENOUGH_READ = 2000
_MOST_TOOLS = 10
_SECONDS = 5
_SPOT_CHECK = 0.05
_NAME_CHARACTERS = 80
_COLUMNS = (
    *("agent", "tool", "activity", "owner", "on_behalf_of", "created_at", "decided_at", "erased_at"),
    *("arguments", "original_arguments", "context", "redact", "source", "kind", "for_requester", "allowable"),
    *("needs_named_rule", "may_have_run"),
)


@dataclass(frozen=True)
class Tool:
    """One agent's tool, as Insights counts it."""

    agent: str
    name: str
    spellings: Collection[tuple[str, str, str]]  # agent, tool and activity, as they are stored
    # When people approved its calls: the latest `MOST_READ`. An index finds each, among any number of others.
    approved_at: list[datetime]


@dataclass(frozen=True)
class Suggestion:
    tool: Tool
    range: Range
    since: datetime  # it tells of the decisions from then on
    spec: RuleSpec
    switched_off: Rule | None  # an allow rule that would approve those calls


class _OutOfTime(Exception):
    pass


class _Reader:
    """Counts the work, and stops it if large arguments or slow conditions make it take too long."""

    def __init__(self) -> None:
        self.rows, self._deadline = 0, time.monotonic() + _SECONDS

    def read(self, requests: QuerySet[Request]) -> Iterator[Request]:
        for request in requests.only(*_COLUMNS)[:MOST_READ].iterator(100):
            if time.monotonic() > self._deadline:
                raise _OutOfTime
            self.rows += 1
            yield request


def suggest(*, actor: Actor, tools: Iterable[Tool], since: datetime) -> list[Suggestion]:
    """For the first few of `tools`. It reads masked values only, as a trial does."""
    actor.require(Role.AUDITOR, "Reading suggested rules")
    rules = list(Rule.objects.filter(LASTING).exclude(effect=Effect.ROUTE).order_by("pk"))
    reader, found = _Reader(), []
    with suppress(_OutOfTime):
        for tool in tools:
            covering = [rule for rule in rules if any(policy.covers(rule, *each) for each in tool.spellings)]
            if not any(_settles_every_call(rule, tool) for rule in covering):
                found.append(_suggest_for(tool, covering, since, reader))
            if reader.rows >= _ENOUGH_READ or len(found) == _MOST_TOOLS:
                break
    return [each for each in found if each]


def _settles_every_call(rule: Rule, tool: Tool) -> bool:
    _, name, activity = next(iter(tool.spellings))
    strictest = Request(tool=name, activity=activity, needs_named_rule=True)
    return rule.enabled and not rule.condition and not policy.is_too_broad(rule, strictest)


def _suggest_for(tool: Tool, rules: list[Rule], since: datetime, reader: _Reader) -> Suggestion | None:
    agents, tools, activities = map(set, zip(*tool.spellings, strict=True))
    calls = Request.objects.filter(
        kind=Kind.APPROVAL, agent__in=agents, tool__in=tools, activity__in=activities
    ).order_by(F("decided_at").desc(nulls_first=True))

    objected = calls.filter(OBJECTED, Q(decided_at__gte=since) | Q(decided_at=None))
    objections = [Call.of(request) for request in reader.read(objected)]
    if len(objections) == MOST_READ:
        # What came before these is unknown, so it must not count in favour either.
        since = objections[-1].decided_at or datetime.max.replace(tzinfo=since.tzinfo)

    approved = calls.filter(
        decided_at__in=[at for at in tool.approved_at if at > since or len(objections) < MOST_READ],
        status=RequestStatus.APPROVED,
        automatic=False,
        allowable=True,
        may_have_run=False,
        erased_at=None,
        # A later round may start from an edit.
        version=1,
        round=0,
    )
    in_force = [rule for rule in rules if rule.enabled]
    left = list(_left_to_people(reader.read(approved), in_force))
    if not (found := ranges.undisputed([Call.of(request) for request in left], objections)):
        return None
    if len(tool.approved_at) == MOST_READ:
        since = max(since, min(tool.approved_at))
    spec = _spec_for(tool, found)
    try:
        specs.checked(spec)
    except Invalid:
        # Such as for a tool with `*` in its name.
        return None
    idle = (rule for rule in rules if rule.effect == Effect.ALLOW and not rule.enabled)
    able = (rule for rule in idle if not any(policy.is_too_broad(rule, each) for each in left))
    same = next((rule for rule in able if rule.condition in ("", spec.condition)), None)
    return Suggestion(tool, found, since, spec, same)


def _left_to_people(requests: Iterable[Request], rules: list[Rule]) -> Iterator[Request]:
    """The tool calls that none of these rules would allow, hold or deny."""
    # Whether a rule matches does not depend on its limits, which would need raw values.
    replay = Replay(Rule(effect=rule.effect, tool=rule.tool, condition=rule.condition) for rule in rules)
    for request in requests:
        if request.is_call and not any(reads_redacted(rule, request) for rule in rules):
            verdict = replay.outcome(request).verdict
            if not verdict.broken and all(policy.is_too_broad(rule, request) for rule in verdict.matched):
                yield request


def _spec_for(tool: Tool, found: Range) -> RuleSpec:
    name = f"Routine {tool.name[:_NAME_CHARACTERS]} of {tool.agent[:_NAME_CHARACTERS]}"
    return RuleSpec(
        name=f"{name}, up to {found.high}" if found.amount else name,
        effect=Effect.ALLOW,
        agent=tool.agent,
        tool=query.exactly(tool.name),
        condition=found.condition,
        limits=[found.daily_limit],
        spot_check=_SPOT_CHECK,
    )
