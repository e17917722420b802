from django.db import models

from hitl_console.base.models import OwnMeta


class Budget(models.Model):
    """What is used of one limit, for one value of its `per`. Its lock is what keeps racing calls in order."""

    key = models.CharField(max_length=64, primary_key=True)  # a keyed digest of the limit and that value
    limit_key = models.CharField(max_length=64, db_index=True)
    # The sum of its spends, as an exact fraction. Neither a float nor SQLite's decimals would be exact.
    used = models.TextField(default="0")
    roughly_used = models.FloatField(default=0)  # only to list the fullest first
    latest_request_id = models.UUIDField(null=True)  # whose masked values name it on a page

    class Meta(OwnMeta):
        app_label = "core"


class Spend(models.Model):
    """What one call took from one budget. A foreign key could delete it without a change to the sum."""

    budget_key = models.CharField(max_length=64)
    request_id = models.UUIDField()
    amount = models.TextField()
    counts_until = models.DateTimeField(db_index=True)

    class Meta(OwnMeta):
        app_label = "core"
        indexes = [models.Index(fields=["budget_key", "counts_until"], name="spend_by_budget")]
        constraints = [
            models.UniqueConstraint(fields=["request_id", "budget_key"], name="one_spend_per_call")
        ]
