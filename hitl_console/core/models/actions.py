from django.db import models
from django.db.models import Q

from hitl_console.base.fields import EncryptedText, ExactJson, SafeText
from hitl_console.base.models import OwnMeta
from hitl_console.core.states.actions import ENDED, ActionStatus


class Action(models.Model):
    """What an approval lets start. The lock on its request guards it."""

    request = models.OneToOneField(
        "core.Request",
        models.CASCADE,
        primary_key=True,
        related_name="stored_action",
        related_query_name="action",
    )
    status = models.CharField(max_length=12, choices=ActionStatus, default=ActionStatus.NOT_STARTED)
    use_by = models.DateTimeField(null=True)
    void_because = SafeText(default="")  # why its approval will not be used (again), or it has no result
    result = SafeText(null=True)

    # The rest is for an action that runs elsewhere.
    raw_result = EncryptedText(null=True)  # set only if masking changed it
    claim = models.TextField(default="")  # a digest by which its starter may repeat the start
    released_claims = ExactJson(null=True)  # digests of the claims whose starts were taken back
    ran_with = ExactJson(null=True)  # masked, and set only if it ran other arguments than were approved
    report_by = models.DateTimeField(null=True)  # cleared only by its own report

    class Meta(OwnMeta):
        app_label = "core"
        indexes = [
            models.Index(fields=["status", "report_by"], name="action_by_status"),
            models.Index(
                fields=["use_by"],
                condition=Q(status="not_started", use_by__isnull=False),
                name="action_going_stale",
            ),
        ]
        constraints = [
            models.CheckConstraint(condition=Q(status__in=ActionStatus.values), name="action_has_state"),
            models.CheckConstraint(
                condition=Q(result=None) | Q(status__in=ENDED), name="action_result_once_ended"
            ),
        ]
