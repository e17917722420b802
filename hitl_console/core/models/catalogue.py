from django.db import models

from hitl_console.accounts.models import User
from hitl_console.base.fields import ExactJson, SafeText
from hitl_console.base.models import OwnMeta


class Agent(models.Model):
    """What a worker last published about an agent. The web process never imports agent code."""

    name = models.CharField(max_length=100, primary_key=True)
    description = SafeText(default="")
    # [{"tool", "activity", "gate": None or {option: value or "function"}}]
    activities = ExactJson(default=list)
    # Why the activities could not be listed. Like a worker's load errors, it is for admins only.
    listing_error = SafeText(default="")
    # True if the factory looked at the run's context or beneficiary, so real runs may get other activities.
    varies_by_run = models.BooleanField(default=False)
    team = SafeText(default="")  # who decides its requests, if neither they nor a route rule name anyone
    scripted = models.BooleanField(default=False)
    published_at = models.DateTimeField()

    class Meta(OwnMeta):
        app_label = "core"


class WorkerState(models.TextChoices):
    """Whether a live worker can take a run, or why not."""

    READY = "ready"
    BUSY = "busy", "All slots busy"
    NO_REDIS = "no_redis", "Cannot reach Redis"
    STOPPING = "stopping", "Shutting down"


class Worker(models.Model):
    name = models.CharField(max_length=200, primary_key=True)
    agents = ExactJson(default=list)
    load_errors = ExactJson(default=list)
    concurrency = models.PositiveIntegerField()
    started_at = models.DateTimeField()
    alive_until = models.DateTimeField()
    state = models.CharField(max_length=10, choices=WorkerState, default=WorkerState.READY)
    # Under `up --reload`: it has only the agents that a newer worker could not load.
    is_superseded = models.BooleanField(default=False, db_default=False)

    class Meta(OwnMeta):
        app_label = "core"


class OutsideTool(models.Model):
    """A tool that an agent which runs elsewhere has asked about. A question has no tool."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)
    agent = SafeText()
    tool = SafeText()
    activity = SafeText()
    # A day and not a time, so that requests do not queue to write this row.
    last_asked_on = models.DateField()
    needs_named_rule = models.BooleanField(default=False, db_default=False)  # as its latest request did

    class Meta(OwnMeta):
        app_label = "core"
        constraints = [
            models.UniqueConstraint(fields=["owner", "agent", "tool", "activity"], name="one_outside_tool")
        ]


class Pause(models.Model):
    """An admin has stopped this agent. `name` is `agent` normalized, as outside agents' names are matched."""

    name = SafeText(primary_key=True)
    agent = SafeText()
    by = SafeText()
    since = models.DateTimeField()

    class Meta(OwnMeta):
        app_label = "core"


class CodeVersion(models.Model):
    """When a worker first had this version of the agents. A restart does not make old code new."""

    digest = models.CharField(max_length=64, primary_key=True)
    first_seen = models.DateTimeField()

    class Meta(OwnMeta):
        app_label = "core"
