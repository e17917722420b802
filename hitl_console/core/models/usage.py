from django.db import models

from hitl_console.base import clock
from hitl_console.base.fields import SafeText
from hitl_console.base.models import OwnMeta
from hitl_console.core.models.runs import Run


class Usage(models.Model):
    """What one model turn took. It has no content, so it outlasts erasure and pruning."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="usage", db_index=False)
    key = models.TextField()  # the step's
    agent = models.CharField(max_length=100)
    model = SafeText(default="")  # blank in turns from before version 0.9
    at = models.DateTimeField(default=clock.now)
    # Null if the provider did not say.
    input_tokens = models.PositiveBigIntegerField(null=True)
    output_tokens = models.PositiveBigIntegerField(null=True)
    # In US dollars, at the list price of the day. Null if the price list does not know the model.
    cost = models.DecimalField(max_digits=15, decimal_places=9, null=True)

    class Meta(OwnMeta):
        app_label = "core"
        indexes = [models.Index(fields=["at"], name="usage_by_age")]
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="one_usage_per_turn")]
