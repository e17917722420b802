from collections.abc import Iterable
from dataclasses import fields

from django.db import models
from django.db.models import Q

from hitl_console.base.fields import ExactJson
from hitl_console.base.models import OwnMeta
from hitl_console.core.states.requests import StageStatus
from hitl_console.core.terms import Demand, present_teams


class Stage(models.Model):
    """One demand on a request, and how far it has come. `Demand` explains the fields that they share."""

    request = models.ForeignKey(
        "core.Request",
        models.CASCADE,
        related_name="stored_stages",
        related_query_name="stage",
        db_index=False,
    )
    position = models.PositiveIntegerField()
    status = models.CharField(max_length=10, choices=StageStatus, default=StageStatus.OPEN)
    rule_id = models.BigIntegerField(null=True)
    turn = models.PositiveIntegerField(default=0)
    teams = ExactJson(default=list)
    routed_to = ExactJson(default=list)  # what the routes give a stage that has no teams, and inherits none
    reassigned_to = models.TextField(null=True)
    min_approvals = models.PositiveIntegerField(default=1)
    # Ids of the users whose votes count for it. Null in a request from before this was stored.
    voters = ExactJson(null=True)
    escalate_to = models.TextField(default="")
    escalate_after = models.DurationField(null=True)
    escalate_at = models.DateTimeField(null=True)  # set only while that is still to come
    escalated_at = models.DateTimeField(null=True)

    class Meta(OwnMeta):
        app_label = "core"
        indexes = [
            models.Index(
                fields=["escalate_at"], condition=Q(escalate_at__isnull=False), name="stage_escalating"
            )
        ]
        constraints = [
            models.UniqueConstraint(fields=["request", "position"], name="one_stage_per_position"),
            models.CheckConstraint(condition=Q(status__in=StageStatus.values), name="stage_has_state"),
            models.CheckConstraint(condition=Q(min_approvals__gte=1), name="stage_needs_someone"),
            models.CheckConstraint(
                condition=Q(escalate_at=None) | Q(escalated_at=None), name="stage_escalates_once"
            ),
        ]

    @property
    def demand(self) -> Demand:
        return Demand(tuple(self.teams), *(getattr(self, field.name) for field in fields(Demand)[1:]))

    @property
    def escalation_decides(self) -> bool:
        """An escalation stands in only for its own rule's team, or a route's. Otherwise it may only read."""
        return bool(self.teams or self.routed_to) and self.reassigned_to is None

    def deciding_teams(self, opened: Iterable["Stage"] = ()) -> tuple[str, ...]:
        """Any one of them will do. With no team of its own, it takes those of the stages open with it."""
        if self.escalated_at and self.escalation_decides:
            return (*present_teams(self), self.escalate_to)
        inherited = (team for stage in opened for team in stage.deciding_teams())
        return present_teams(self) or tuple(dict.fromkeys(inherited))
