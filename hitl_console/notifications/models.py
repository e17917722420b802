from django.db import models
from django.db.models import Q

from hitl_console.accounts.models import User
from hitl_console.audit.models import Event
from hitl_console.base import clock
from hitl_console.base.fields import EncryptedText, ExactJson
from hitl_console.base.models import OwnMeta
from hitl_console.core.models import Request, Risk


class Medium(models.TextChoices):
    CHANNEL = "channel"  # messages for people, through Apprise
    WEBHOOK = "webhook"
    SLACK = "slack"  # messages with buttons, through the Slack app


class Topic(models.TextChoices):
    NEW = "new", "New requests"
    ESCALATED = "escalated", "Escalated requests"
    EXPIRING = "expiring", "Requests about to expire"
    REQUESTS = "requests", "Request events"
    RUNS = "runs", "Run events"
    CHANGED = "changed", "Changed requests"  # never chosen: every Slack message is kept up to date


TOPICS: dict[str, tuple[Topic, ...]] = {
    Medium.CHANNEL: (Topic.NEW, Topic.ESCALATED, Topic.EXPIRING),
    Medium.WEBHOOK: (Topic.REQUESTS, Topic.RUNS),
    Medium.SLACK: (Topic.NEW, Topic.ESCALATED, Topic.EXPIRING),
}


class Destination(models.Model):
    """`secret_*` are read only to send. Pages, events and logs have `name` and `service`."""

    name = models.CharField(max_length=200, unique=True)
    medium = models.CharField(max_length=10, choices=Medium)
    service = models.TextField()
    secret_url = EncryptedText()
    secret_signing_key = EncryptedText(default="")
    # After a rotation, calls are signed with the old key too, until the overlap ends.
    secret_old_signing_key = EncryptedText(default="")
    overlap_ends_at = models.DateTimeField(null=True)
    slack_channel = models.TextField(default="")  # an id, or a name with its #
    topics = ExactJson(default=list)
    # For channels. Empty means every request; "" in the list stands for requests with no team.
    teams = ExactJson(default=list)
    min_risk = models.CharField(max_length=10, choices=Risk, default=Risk.LOW)
    created_at = models.DateTimeField(default=clock.now)

    # The last audit event that was turned into deliveries.
    cursor = models.BigIntegerField()
    # Rises with every claim; a sender's writes are conditional on it.
    turn = models.BigIntegerField(default=0)
    claimed_until = models.DateTimeField(default=clock.now)
    paused_until = models.DateTimeField(default=clock.now)
    failures_in_a_row = models.PositiveIntegerField(default=0)
    last_sent_at = models.DateTimeField(null=True)
    # Why the last test failed. Cleared when anything gets through.
    test_error = models.TextField(default="")
    # Its receiver answered 410 Gone. Nothing is queued or sent until an admin resumes it.
    is_stopped = models.BooleanField(default=False)

    class Meta(OwnMeta):
        app_label = "notifications"
        ordering = ["name"]

    @property
    def topic_labels(self) -> list[str]:
        return [Topic(topic).label for topic in self.topics]

    @property
    def is_in_overlap(self) -> bool:
        return self.overlap_ends_at is not None and clock.now() < self.overlap_ends_at


class SlackApp(models.Model):
    """The console's one Slack app. One worker at a time holds its connection, as `listener`."""

    ONLY = 1

    id = models.PositiveSmallIntegerField(primary_key=True, default=ONLY)
    workspace_id = models.TextField()
    workspace_name = models.TextField()
    bot_id = models.TextField()
    secret_bot_token = EncryptedText()
    secret_app_token = EncryptedText()

    # New with every claim; a listener's writes are conditional on it.
    listener = models.UUIDField(null=True)
    claimed_until = models.DateTimeField(default=clock.now)
    connected = models.BooleanField(default=False)
    failures_in_a_row = models.PositiveIntegerField(default=0)
    error = models.TextField(default="")  # why the last attempt to connect failed

    class Meta(OwnMeta):
        app_label = "notifications"

    @property
    def is_listening(self) -> bool:
        return self.connected and clock.now() < self.claimed_until


class SlackLink(models.Model):
    """Clicks from this Slack account count as this user's."""

    app = models.ForeignKey(SlackApp, models.CASCADE, related_name="links", db_index=False)
    user = models.OneToOneField(User, models.CASCADE, related_name="+")
    slack_id = models.CharField(max_length=64, unique=True)
    slack_name = models.TextField()
    created_at = models.DateTimeField(default=clock.now)

    class Meta(OwnMeta):
        app_label = "notifications"


class SlackLinkAttempt(models.Model):
    """A link that was begun. The Slack fields and the number are set once someone sends the code."""

    app = models.ForeignKey(SlackApp, models.CASCADE, related_name="+", db_index=False)
    user = models.OneToOneField(User, models.CASCADE, related_name="+")
    secret_code = EncryptedText()
    secret_number = EncryptedText(default="")
    slack_id = models.CharField(max_length=64, default="")
    slack_name = models.TextField(default="")
    wrong_numbers = models.PositiveIntegerField(default=0)
    expires_at = models.DateTimeField()

    class Meta(OwnMeta):
        app_label = "notifications"


class SlackMessage(models.Model):
    """Where a request's message is. It is never pruned, since an erasure may come years later."""

    destination = models.ForeignKey(Destination, models.CASCADE, related_name="slack_messages")
    request = models.ForeignKey(
        Request, models.DO_NOTHING, related_name="+", db_constraint=False, db_index=False
    )
    # Slack's ids of the channel and the message. Empty until it is posted.
    channel_id = models.TextField(default="")
    ts = models.TextField(default="")
    digest = models.CharField(max_length=64, default="")  # of what it shows now

    class Meta(OwnMeta):
        app_label = "notifications"
        constraints = [
            models.UniqueConstraint(fields=["request", "destination"], name="one_slack_message_per_request")
        ]


class DeliveryState(models.TextChoices):
    PENDING = "pending"
    SENT = "sent"
    SKIPPED = "skipped"  # its request was closed or went on first, or its Slack message already showed this
    FAILED = "failed"  # given up, until an admin retries it


class Delivery(models.Model):
    """A webhook's event or a channel's request. It only points there, so erasure and redaction hold."""

    destination = models.ForeignKey(Destination, models.CASCADE, related_name="deliveries", db_index=False)
    topic = models.CharField(max_length=10, choices=Topic)
    # No constraints in the database: checking one would lock a row that a decision needs.
    # Beside `request`, `event` is what made it the turn of the channel's people.
    event = models.ForeignKey(
        Event, models.DO_NOTHING, null=True, related_name="+", db_constraint=False, db_index=False
    )
    request = models.ForeignKey(
        Request, models.DO_NOTHING, null=True, related_name="+", db_constraint=False, db_index=False
    )
    # In place of `request` for the topic `changed`, which can come many times for one request.
    slack_message = models.ForeignKey(
        SlackMessage, models.DO_NOTHING, null=True, related_name="+", db_constraint=False, db_index=False
    )
    # Digests of the recipients who already have it, separated by spaces. A retry leaves them out.
    reached = models.TextField(default="")
    state = models.CharField(max_length=10, choices=DeliveryState, default=DeliveryState.PENDING)
    attempts = models.PositiveIntegerField(default=0)
    error = models.TextField(default="")  # of the last attempt that failed
    queued_at = models.DateTimeField(default=clock.now)
    due_at = models.DateTimeField(default=clock.now)
    attempted_at = models.DateTimeField(null=True)

    class Meta(OwnMeta):
        app_label = "notifications"
        indexes = [
            models.Index(fields=["destination", "state", "due_at", "id"], name="delivery_by_state"),
            models.Index(
                fields=["destination", "attempted_at"], condition=~Q(error=""), name="delivery_with_error"
            ),
        ]
        constraints = [
            models.UniqueConstraint(fields=["destination", "request", "topic"], name="one_message_per_topic")
        ]
