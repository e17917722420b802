from django.db import models

from hitl_console.base.fields import EncryptedJson
from hitl_console.base.models import OwnMeta
from hitl_console.core.models.runs import Run


class DetailKind(models.TextChoices):
    PROMPT = "prompt"
    TRACEBACK = "traceback"


class Detail(models.Model):
    """A model turn's prompt, or a failure's traceback. It is raw, and masked each time that it is read."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="details", db_index=False)
    key = models.TextField()  # the step's, or blank for the run's own failure
    kind = models.CharField(max_length=10, choices=DetailKind)
    content = EncryptedJson()

    class Meta(OwnMeta):
        app_label = "core"
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="one_detail_per_step")]
