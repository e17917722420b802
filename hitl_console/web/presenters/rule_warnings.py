"""What is allowed in a rule, but is unlikely to be what its author meant."""

from django.template.defaultfilters import pluralize

from hitl_console.accounts.models import Role, Team
from hitl_console.core import access
from hitl_console.core.models import Effect, Rule
from hitl_console.core.rules import RuleSpec, conditions


class RuleWarnings:
    """Reads people and teams once, however many rules it is asked about."""

    def __init__(self) -> None:
        self._teams = set(Team.objects.values_list("name", flat=True))
        self._operators = [actor for actor in access.potential_deciders() if actor.has(Role.OPERATOR)]

    def about(self, rule: Rule | RuleSpec) -> dict[str, str]:
        """Return the warnings for a rule, each under the name of the field that it concerns."""
        found = {"condition": _about_condition(rule.condition)}
        if rule.effect == Effect.REQUIRE:
            found["team"] = self._about_team(rule.team)
            found["min_approvals"] = "" if found["team"] else self._about_quorum(rule)
            found["escalate_to"] = self._about_team(rule.escalate_to)
            if rule.escalate_after and rule.expires_in and rule.escalate_after >= rule.expires_in:
                found["escalate_after"] = "It never escalates: the deadline comes first, and expiry denies."
        return {name: warning for name, warning in found.items() if warning}

    def about_rules_in_force(self) -> list[str]:
        return [
            f"The rule “{rule.name}”: {warning}"
            for rule in Rule.objects.filter(run=None, enabled=True).order_by("pk")
            for warning in self.about(rule).values()
        ]

    def _about_team(self, team: str) -> str:
        if team and team not in self._teams:
            return f"There is no team {team}, so only admins can decide in its place."
        if team and not any(team in actor.teams for actor in self._operators):
            return f"The team {team} has no active operator, so only admins can decide in its place."
        return ""

    def _about_quorum(self, rule: Rule | RuleSpec) -> str:
        members = [actor for actor in self._operators if not rule.team or rule.team in actor.teams]
        if len(members) >= rule.min_approvals:
            return ""
        helpers = [
            actor
            for actor in self._operators
            if actor not in members and (actor.has(Role.ADMIN) or rule.escalate_to in actor.teams)
        ]
        if len(members) + len(helpers) < rule.min_approvals:
            result = "Until there are more, its requests cannot be approved."
        else:
            result = f"The rest must come from admins{f' or {rule.escalate_to}' if rule.escalate_to else ''}."
        who = f"the team {rule.team}" if rule.team else "the console"
        return (
            f"It takes {rule.min_approvals} approval{pluralize(rule.min_approvals)}, but {who} has only "
            f"{len(members)} active operator{pluralize(len(members))}. {result}"
        )


def _about_condition(condition: str) -> str:
    try:
        conditions.check(condition or "true")
    except conditions.ConditionError as error:
        # It was valid when it was saved, but the CEL library may have changed since.
        return str(error)
    return ""
