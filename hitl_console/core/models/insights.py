from django.db import models

from hitl_console.base.fields import ExactJson
from hitl_console.base.models import OwnMeta


class DaySummary(models.Model):
    """What Insights needs of the approvals decided on one day: see core/history/day_summaries.py.

    It is only a copy, and is made again if it is deleted.
    """

    day = models.DateField(primary_key=True)  # in UTC
    # How many requests of any kind had been decided on that day. If that changes, the copy is out of date.
    decided = models.PositiveIntegerField()
    calls = ExactJson()  # [[agent, tool, activity]]
    rows = models.BinaryField()
    # Ids of the approvals that are left out, because their edit had not been checked.
    unsettled = ExactJson()
    # The day's audiences, and each row's position among them. Null in a summary that an older release made.
    audiences = ExactJson(null=True)
    audience_of_row = models.BinaryField(null=True)

    class Meta(OwnMeta):
        app_label = "core"


class UsageSummary(models.Model):
    """The model turns of one day, added up: see core/history/usage.py. It too is only a copy."""

    day = models.DateField(primary_key=True)  # in UTC
    by_agent = ExactJson()
    by_audience = ExactJson()
    # Set if some of the day's runs had not ended. Operators' pages look those up one by one.
    renew_at = models.DateTimeField(null=True)

    class Meta(OwnMeta):
        app_label = "core"
