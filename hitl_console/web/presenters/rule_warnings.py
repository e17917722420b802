"""What is allowed in a rule, but is unlikely to be what its author meant."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations

from django.template.defaultfilters import pluralize
from django.utils.text import get_text_list

from hitl_console._shared.options import ADMINS_ONLY
from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role, Team
from hitl_console.base.values import normalized
from hitl_console.core import access
from hitl_console.core.models import Effect, Rule
from hitl_console.core.models.rules import LASTING
from hitl_console.core.rules import conditions, policy
from hitl_console.core.rules.specs import stages_of
from hitl_console.web.presenters.suggestions import known_calls

# A stage's teams, and how many of their people must approve.
_Demand = tuple[tuple[str, ...], int]
# These never register their tools.
_CODING_AGENTS = ("claude-code", "codex", "cursor")


class RuleWarnings:
    """Reads people and teams once, however many rules it is asked about."""

    def __init__(self) -> None:
        self._teams = set(Team.objects.values_list("name", flat=True))
        self._operators = [actor for actor in access.potential_deciders() if actor.has(Role.OPERATOR)]

    def about(self, rule: Rule) -> dict[str, str]:
        """Return the warnings for a rule, each under the path of the field that it concerns."""
        found = {"condition": _about_condition(rule.condition)}
        if rule.effect == Effect.ROUTE:
            found["team"] = self._about_team(rule.team)
        if rule.effect == Effect.REQUIRE:
            found |= self._about_stages(rule)
            found["escalate_to"] = self._about_team(rule.escalate_to)
            if rule.escalate_after and rule.expires_in and rule.escalate_after >= rule.expires_in:
                found["escalate_after"] = "It never escalates: the deadline comes first, and expiry denies."
        return {name: warning for name, warning in found.items() if warning}

    def on_saving(self, rule: Rule) -> list[str]:
        if not rule.enabled:
            return []
        found = list(self.about(rule).values())
        is_for_hook = normalized(rule.agent) in _CODING_AGENTS
        if (
            (rule.agent or rule.tool)
            and not is_for_hook
            and not any(policy.covers(rule, *call) for call in self._known_calls)
        ):
            return [
                "It matches no registered tool. Unless the agent runs elsewhere, check the names.",
                *found,
            ]
        return found

    def about_rules_in_force(self) -> list[str]:
        return [
            f"The rule “{rule.name}”: {warning}"
            for rule in Rule.objects.filter(LASTING, enabled=True).order_by("pk")
            for warning in self.about(rule).values()
        ]

    @cached_property
    def _known_calls(self) -> list[tuple[str, str, str]]:
        return known_calls()

    def _about_team(self, team: str) -> str:
        if team == ADMINS_ONLY:
            return ""
        if team and team not in self._teams:
            return f"There is no team {team}, so only admins can decide in its place."
        if team and not any(team in actor.teams for actor in self._operators):
            return f"The team {team} has no active operator, so only admins can decide in its place."
        return ""

    def _about_stages(self, rule: Rule) -> Iterator[tuple[str, str]]:
        stages = stages_of(rule)
        earlier: list[_Demand] = []
        for place, stage in enumerate(stages):
            path = f"stages.{place}." if rule.stages else ""
            # A stage that names no team takes those of the stages before it.
            teams = [each["team"] for each in ([stage] if stage["team"] else stages[:place]) if each["team"]]
            demand = (tuple(teams), stage["min_approvals"])
            if warning := self._about_team(stage["team"]):
                yield f"{path}team", warning
                continue
            # A person votes once, so stages that share people can be short of them together.
            groups = ((*some, demand) for size in range(place + 1) for some in combinations(earlier, size))
            if warning := next(filter(None, (self._about_quorum(rule, group) for group in groups)), ""):
                yield f"{path}min_approvals", warning
            else:
                earlier.append(demand)

    def _about_quorum(self, rule: Rule, demands: tuple[_Demand, ...]) -> str:
        needed = sum(approvals for _, approvals in demands)
        is_for_all = not all(teams for teams, _ in demands)
        named = [] if is_for_all else list(dict.fromkeys(team for teams, _ in demands for team in teams))
        members = [actor for actor in self._operators if not named or _is_in(actor, named)]
        if len(members) >= needed:
            return ""
        stand_ins = [*named, ADMINS_ONLY, rule.escalate_to]
        if not named or sum(_is_in(actor, stand_ins) for actor in self._operators) < needed:
            result = "Until there are more, its requests cannot be approved."
        else:
            result = f"The rest must come from admins{f' or {rule.escalate_to}' if rule.escalate_to else ''}."
        if len(named) > 1:
            who = f"the teams {get_text_list(list(named), 'and')} have"
        else:
            who = f"the team {named[0]} has" if named else "the console has"
        takes = f"{needed} approval{pluralize(needed)}"
        takes = f"Its stages take {takes} from different people" if demands[1:] else f"It takes {takes}"
        return f"{takes}, but {who} only {len(members)} active operator{pluralize(len(members))}. {result}"


def _is_in(actor: Actor, teams: list[str]) -> bool:
    return any(actor.has(Role.ADMIN) if team == ADMINS_ONLY else team in actor.teams for team in teams)


def _about_condition(condition: str) -> str:
    try:
        conditions.check(condition or "true")
    except conditions.ConditionError as error:
        # It was valid when it was saved, but the CEL library may have changed since.
        return str(error)
    return ""
