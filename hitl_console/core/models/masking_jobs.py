from django.db import models

from hitl_console.base.models import OwnMeta


class MaskingJob(models.Model):
    """A conversation or an outside request that may still show a credential: see `old_credentials.py`."""

    conversation_id = models.UUIDField(null=True)
    request_id = models.UUIDField(null=True)
    claimed_until = models.DateTimeField(null=True)

    class Meta(OwnMeta):
        app_label = "core"
