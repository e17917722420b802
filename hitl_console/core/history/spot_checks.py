"""How the spot checks of each allow rule came out."""

from dataclasses import dataclass

from django.db.models import Count, Q, QuerySet

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.core.history.query import CHECKS
from hitl_console.core.models import Request, Rule


@dataclass(frozen=True)
class Checks:
    rule: Rule
    counts: dict[str, int]  # by the names in `CHECKS`

    @property
    def decided(self) -> int:
        return self.counts["agreed"] + self.counts["disagreed"]

    @property
    def percent_disagreed(self) -> int:
        """0 means no disagreement at all."""
        disagreed = self.counts["disagreed"]
        return disagreed and max(1, round(100 * disagreed / self.decided))


def by_rule(actor: Actor, requests: QuerySet[Request]) -> list[Checks]:
    """The most disputed first. An operator gets only the rules that drew one of these requests."""
    drawn = requests.filter(spot_checks__isnull=False).values("spot_checks__rule_id")
    counted = drawn.annotate(**{name: Count("pk", filter=outcome) for name, outcome in CHECKS.items()})
    counts = {row.pop("spot_checks__rule_id"): row for row in counted}
    listed = Q(pk__in=counts) | (Q(spot_check__gt=0, enabled=True) if actor.has(Role.AUDITOR) else Q())
    found = [
        Checks(rule, counts.get(rule.pk) or dict.fromkeys(CHECKS, 0)) for rule in Rule.objects.filter(listed)
    ]
    return sorted(found, key=lambda checks: (-checks.percent_disagreed, checks.rule.name))
