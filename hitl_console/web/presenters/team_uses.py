"""What names a team, for the warning before and after it is removed."""

from collections import defaultdict

from django.template.defaultfilters import pluralize
from django.utils.text import get_text_list

from hitl_console.core.models import Agent, RequestStatus, Rule, Stage
from hitl_console.core.models.rules import LASTING
from hitl_console.core.rules.specs import stages_of
from hitl_console.core.terms import present_teams
from hitl_console.notifications.models import Destination


def uses_by_team() -> dict[str, str]:
    """For each team, a list in words, such as `the rule “Large refunds” and 2 waiting requests`."""
    uses = defaultdict(list)
    for rule in Rule.objects.filter(LASTING).order_by("pk"):
        for team in {rule.escalate_to, *(stage["team"] for stage in stages_of(rule))}:
            uses[team].append(f"the rule “{rule.name}”")
    for name, team in Agent.objects.order_by("name").values_list("name", "team"):
        uses[team].append(f"the agent “{name}”")
    for name, teams in Destination.objects.values_list("name", "teams"):
        for team in set(teams):
            uses[team].append(f"the channel “{name}”")
    pending = Stage.objects.filter(request__status=RequestStatus.PENDING)
    waiting = defaultdict(set)
    columns = ("request", "teams", "routed_to", "reassigned_to", "escalate_to")
    for stage in pending.values_list(*columns, named=True):
        for team in (*present_teams(stage), stage.escalate_to):
            waiting[team].add(stage.request)
    for team, ids in waiting.items():
        uses[team].append(f"{len(ids):,} waiting request{pluralize(len(ids))}")
    return {team: str(get_text_list(its_uses, "and")) for team, its_uses in uses.items() if team}
