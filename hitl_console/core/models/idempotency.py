from django.conf import settings
from django.db import models

from hitl_console.base import clock


class IdempotencyKey(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False)
    key_digest = models.CharField(max_length=64)
    body_digest = models.CharField(max_length=64)
    created_id = models.CharField(max_length=36, default="")
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key_digest"], name="one_use_per_key")]
