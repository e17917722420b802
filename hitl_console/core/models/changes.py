from django.db import models

from hitl_console.accounts.models import Token
from hitl_console.base.fields import EncryptedJson, EncryptedText
from hitl_console.base.models import OwnMeta


class Change(models.Model):
    """What a request for a second admin would do. The lock on its request guards it."""

    request = models.OneToOneField("core.Request", models.CASCADE, primary_key=True, related_name="+")
    subject = models.TextField()
    # How its author asked for it.
    via = models.CharField(max_length=16)
    token = models.ForeignKey(Token, models.PROTECT, null=True, related_name="+", db_index=False)
    # The function, its arguments and what they came to. Kept only while the request waits.
    raw_call = EncryptedJson(null=True)
    # What its approval made, such as a password link. Kept only until its author has collected it.
    secret_name = models.TextField(default="")
    secret = EncryptedText(null=True)

    class Meta(OwnMeta):
        app_label = "core"
        indexes = [
            models.Index(
                fields=["subject"], condition=models.Q(raw_call__isnull=False), name="change_waiting"
            )
        ]
