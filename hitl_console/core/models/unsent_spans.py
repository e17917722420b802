from django.db import models

from hitl_console.base.fields import ExactJson
from hitl_console.base.models import OwnMeta


class UnsentSpan(models.Model):
    """The span of a run or a wait that ended in a process that sends none, such as a command.

    A worker sends it: see core/tracing/rows.py.
    """

    span = ExactJson()
    ended_at = models.BigIntegerField()

    class Meta(OwnMeta):
        app_label = "core"
