"""What a request takes to be approved. Terms from code and rules combine only by tightening.

Gates check their options with this module in programs that never set Django up, so it imports no model.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from django.db import models

from hitl_console.base import limits
from hitl_console.base.errors import invalid_field
from hitl_console.base.values import check_duration, clean_name, normalized
from hitl_console.core.states.requests import StageStatus


class Risk(models.TextChoices):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


@dataclass(frozen=True)
class Demand:
    """That so many people approve, each from any one of `teams`. A request has a stage for each."""

    teams: tuple[str, ...] = ()
    min_approvals: int = 1
    # Its source: a require rule, or with None the code. One source's demands are met in turn.
    rule_id: int | None = None
    turn: int = 0
    escalate_to: str = ""
    escalate_after: timedelta | None = None
    # The team that an admin put in place of `teams`, or "" for any operator.
    reassigned_to: str | None = None

    def tightened(self, newer: "Demand") -> "Demand":
        # A rule that now names another team hands the request over.
        whose = newer if newer.teams not in ((), self.teams) or newer.reassigned_to is not None else self
        escalation = self if self.escalate_to else newer
        return replace(
            whose,
            min_approvals=max(self.min_approvals, newer.min_approvals),
            escalate_to=escalation.escalate_to,
            escalate_after=escalation.escalate_after,
        )


def demanding(team: str = "", min_approvals: int = 1, **more: Any) -> tuple[Demand, ...]:
    """Nothing if any one operator will do, as every request takes that much."""
    is_demand = team or min_approvals > 1 or more.get("escalate_to")
    return (Demand((team,) if team else (), min_approvals, **more),) if is_demand else ()


def demanding_in_turn(stages: Sequence[Mapping[str, Any]], **more: Any) -> tuple[Demand, ...]:
    """`stages` are from `clean_stages`."""
    if len(stages) == 1:
        return demanding(**stages[0], **more)
    return tuple(
        Demand(tuple(filter(None, [stage["team"]])), stage["min_approvals"], turn=turn, **more)
        for turn, stage in enumerate(stages)
    )


def present_teams(demand: Any) -> tuple[str, ...]:
    """Of a demand or a stage."""
    if demand.reassigned_to is not None:
        return tuple(filter(None, [demand.reassigned_to]))
    return tuple(demand.teams or getattr(demand, "routed_to", ()))


class Need(NamedTuple):
    """The demands for the same people in the same turn, as one."""

    teams: tuple[str, ...]
    min_approvals: int
    turn: int = 0
    demands: tuple[Any, ...] = ()

    @property
    def is_met(self) -> bool:
        return {getattr(each, "status", None) for each in self.demands} == {StageStatus.COMPLETE}

    @property
    def voters(self) -> list[int]:
        """Of stages."""
        return list(dict.fromkeys(voter for stage in self.demands for voter in stage.voters or ()))

    def __str__(self) -> str:
        people = "one person" if self.min_approvals == 1 else f"{self.min_approvals} people"
        return f"{people} in {' or '.join(self.teams)}" if self.teams else people


def needs_of(demands: Sequence[Any]) -> list[Need]:
    """What these demands or stages come to, in order, for people to read."""
    named = [each for each in demands if present_teams(each)]
    most = max((each.min_approvals for each in named if not each.turn), default=0)
    alike = defaultdict(list)
    for each in sorted(demands, key=lambda demand: (demand.turn, not present_teams(demand))):
        if present_teams(each) or each.turn or each.min_approvals > most:
            inherited = (team for other in named if other.turn <= each.turn for team in present_teams(other))
            alike[present_teams(each) or tuple(dict.fromkeys(inherited)), each.turn].append(each)
    return [
        Need(teams, max(each.min_approvals for each in group), turn, tuple(group))
        for (teams, turn), group in alike.items()
    ] or [Need((), 1)]


def in_words(needs: Sequence[Need]) -> str:
    """Such as "one person in leads and one person in legal, then 2 people in finance"."""
    return ", then ".join(" and ".join(map(str, group)) for _, group in groupby(needs, attrgetter("turn")))


@dataclass(frozen=True)
class Terms:
    risk: str = Risk.MEDIUM
    demands: tuple[Demand, ...] = ()
    expires_in: timedelta | None = None
    use_within: timedelta | None = None
    forbid_self_approval: bool = False

    def tightened(self, other: "Terms") -> "Terms":
        """Its own demands keep their places. The code may name several teams, and then each is needed."""
        demands: dict[tuple[Any, ...], Demand] = {}
        for new in self.demands + other.demands:
            key = (new.turn, new.rule_id or new.teams)
            demands[key] = demands[key].tightened(new) if key in demands else new
        return Terms(
            risk=max(self.risk, other.risk, key=Risk.values.index),
            demands=tuple(demands.values()),
            expires_in=min(filter(None, (self.expires_in, other.expires_in)), default=None),
            use_within=min(filter(None, (self.use_within, other.use_within)), default=None),
            forbid_self_approval=self.forbid_self_approval or other.forbid_self_approval,
        )

    @property
    def takes_a_route(self) -> bool:
        """A route is only for terms that name no team for their first turn."""
        return not any(each.teams and not each.turn for each in self.demands)

    @property
    def takes_one_plain_approval(self) -> bool:
        """Whether one approval at low or medium risk can be enough.

        Only then may a rule approve, or a person approve in their own run.
        """
        takes_one = all(each.min_approvals == 1 and not each.turn for each in self.demands)
        return takes_one and self.risk != Risk.HIGH and not self.forbid_self_approval


def declared_terms(
    *,
    risk: Any = Risk.MEDIUM,
    team: Any = None,
    min_approvals: Any = 1,
    stages: Any = None,
    expires_in: Any = None,
    use_within: Any = None,
) -> Terms:
    """Terms from options as a developer or a caller gave them."""
    if not isinstance(risk, str) or normalized(risk) not in Risk.values:
        raise invalid_field("risk", f"risk must be 'low', 'medium' or 'high', not {risk!r}.")
    only, in_turn = _clean_stage("", team, min_approvals), clean_stages(stages)
    if in_turn and only != _clean_stage(""):
        raise invalid_field(
            "stages", "stages cannot go with team or min_approvals. Give those in each stage."
        )
    for name, span in (("expires_in", expires_in), ("use_within", use_within)):
        if not isinstance(span, timedelta | None):
            raise invalid_field(name, f"{name} must be a timedelta, not {span!r}.")
        check_duration(span, name)
    return Terms(normalized(risk), demanding_in_turn(in_turn or [only]), expires_in, use_within)


def clean_stages(stages: Any) -> list[dict[str, Any]]:
    """Each with its `team` and `min_approvals`. An error's field is a path, such as `stages.1.team`."""
    if stages is None:
        return []
    if not isinstance(stages, list | tuple) or not all(isinstance(each, Mapping) for each in stages):
        example = '[{"team": "leads"}, {"team": "finance", "min_approvals": 2}]'
        raise invalid_field("stages", f"stages must be a list such as {example}.")
    if len(stages) > limits.STAGES:
        raise invalid_field("stages", f"There can be at most {limits.STAGES} stages.")
    for place, stage in enumerate(stages):
        if unknown := [name for name in stage if name not in ("team", "min_approvals")]:
            message = f"A stage takes team and min_approvals, not {str(unknown[0])[:100]!r}."
            raise invalid_field(f"stages.{place}", message)
    return [_clean_stage(f"stages.{place}.", **stage) for place, stage in enumerate(stages)]


def _clean_stage(path: str, team: Any = None, min_approvals: Any = 1) -> dict[str, Any]:
    if not isinstance(team, str | None):
        raise invalid_field(f"{path}team", f"team must be a team's name, not {team!r}.")
    if type(min_approvals) is not int or not 1 <= min_approvals <= limits.APPROVERS:
        message = f"min_approvals must be a whole number from 1 to {limits.APPROVERS}, not {min_approvals!r}."
        raise invalid_field(f"{path}min_approvals", message)
    return {"team": clean_name(normalized(team or ""), f"{path}team"), "min_approvals": min_approvals}
