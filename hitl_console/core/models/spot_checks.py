from django.db import models

from hitl_console.base import clock
from hitl_console.base.models import OwnMeta
from hitl_console.core.models.requests import Request


class SpotCheck(models.Model):
    """This allow rule would have let the request's call through, but drew it for a person to check."""

    request = models.ForeignKey(Request, models.CASCADE, related_name="spot_checks")
    rule_id = models.BigIntegerField(db_index=True)
    fingerprint = models.CharField(max_length=32, null=True)  # of the call as it was made, before any edit
    agreed = models.BooleanField(default=False)  # a person approved it unchanged
    changed_at = models.DateTimeField(default=clock.now)  # when it was drawn, or decided by a person

    class Meta(OwnMeta):
        app_label = "core"
        indexes = [models.Index(fields=["fingerprint", "changed_at"], name="spot_check_by_call")]
