import uuid
from collections.abc import Sequence
from typing import Any

from django.db import models
from django.db.models import Q

from hitl_console.accounts.models import User
from hitl_console.base import clock
from hitl_console.base.fields import EncryptedJson, EncryptedText, ExactJson, SafeText
from hitl_console.base.models import OwnMeta
from hitl_console.core.states.runs import ACTIVE, RunStatus


class Run(models.Model):
    """`raw_*` and `secrets` are for workers. Everything that shows a run reads the masked fields."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    agent = models.CharField(max_length=100)
    owner = models.ForeignKey(User, models.PROTECT, related_name="runs")
    on_behalf_of = models.CharField(max_length=200, default="")
    raw_on_behalf_of = EncryptedText(null=True)  # set only if masking changed it
    conversation_id = models.UUIDField(default=uuid.uuid4, db_index=True)
    # Ids of the earlier runs that this one remembers. Null means all of its conversation that had succeeded
    # when it started: a list in each turn would make a conversation's size grow with its length squared.
    history = ExactJson(default=list, null=True)
    status = models.CharField(max_length=10, choices=RunStatus, default=RunStatus.QUEUED)

    # Keyed digests, by which a customer's runs and a chat's thread are found: see core/runs/customers.py.
    customer_key = models.CharField(max_length=64, null=True)
    thread_key = models.CharField(max_length=64, null=True)
    message_id = EncryptedText(null=True)  # as the chat's client named it

    # For turns that are unfinished at the same time: see core/overlaps.py.
    overlaps = models.BooleanField(default=False, db_default=False)  # it came while another was unfinished
    is_followed = models.BooleanField(default=False, db_default=False)  # another came while it was
    is_behind = models.BooleanField(default=False, db_default=False)  # queued until no earlier one is at work
    # Set when a worker first takes a turn that overlaps. `beside` has the turns that were unfinished then.
    # For each, it has the positions of its requests, and whether each still waited.
    began_at = models.DateTimeField(null=True)
    beside = ExactJson(null=True)
    # The attempt whose turn it is to write to the developer's conversation store.
    storing_attempt = models.PositiveIntegerField(null=True)

    input = SafeText()
    context = ExactJson(default=dict)
    output = SafeText(null=True)
    output_cut_short = models.BooleanField(default=False, db_default=False)  # by the model's token limit
    error = SafeText(null=True)
    raw_input = EncryptedText()
    raw_context = EncryptedJson(default=dict)
    raw_output = EncryptedText(null=True)
    secrets = EncryptedJson(default=list)
    # What else is masked in this run: see core/run_secrets.py.
    secret_marks = EncryptedJson(null=True)
    credentials = EncryptedJson(null=True)

    # Rises with every claim and reclaim; a worker's writes are conditional on it.
    attempt = models.PositiveIntegerField(default=0)
    lease_expires_at = models.DateTimeField(null=True)
    recoveries = models.PositiveIntegerField(default=0)
    outages = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(default=clock.now)
    # True until a worker first takes it. Other queued runs go first, as someone may have just approved them.
    is_new = models.BooleanField(default=False)
    # When the newest code that has had the run was first seen.
    newest_code_at = models.DateTimeField(null=True)
    # The names of the workers that could not replay it, and until when to wait for a worker that can.
    declined_by = models.TextField(default="")
    declined_until = models.DateTimeField(null=True)
    # True if the database was restored from a copy in which this run was unfinished.
    may_have_run = models.BooleanField(default=False, db_default=False)
    # What went wrong in the last attempt, while the run is queued for another. It is masked.
    setback = SafeText(default="")
    trace = ExactJson(null=True)  # its open spans: see core/tracing/rows.py

    created_at = models.DateTimeField(default=clock.now)
    finished_at = models.DateTimeField(null=True)
    # After either of these the journal is gone, so the run cannot be retried.
    pruned_at = models.DateTimeField(null=True)
    erased_at = models.DateTimeField(null=True)

    class Meta(OwnMeta):
        app_label = "core"
        indexes = [
            models.Index(fields=["created_at", "id"], name="run_by_age"),
            models.Index(fields=["status", "created_at"], name="run_by_status"),
            models.Index(fields=["is_new", "due_at"], condition=Q(status="queued"), name="run_queue"),
            models.Index(
                fields=["declined_until"], condition=Q(declined_until__isnull=False), name="run_declined"
            ),
            models.Index(
                fields=["lease_expires_at"], condition=Q(lease_expires_at__isnull=False), name="run_leased"
            ),
            models.Index(fields=["on_behalf_of", "created_at", "id"], name="run_by_customer"),
            models.Index(
                fields=["customer_key", "owner"],
                condition=Q(raw_on_behalf_of__isnull=False),
                name="run_by_masked_customer",
            ),
            models.Index(fields=["thread_key"], condition=Q(thread_key__isnull=False), name="run_by_thread"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["conversation_id"],
                condition=Q(finished_at=None, overlaps=False),
                name="one_active_run_per_conversation",
            ),
            models.CheckConstraint(
                condition=Q(status__in=ACTIVE, finished_at=None)
                | (~Q(status__in=ACTIVE) & Q(finished_at__isnull=False)),
                name="run_finished_when_ended",
            ),
            models.CheckConstraint(condition=Q(status__in=RunStatus.values), name="run_has_state"),
        ]

    @property
    def beneficiary(self) -> str:
        return self.raw_on_behalf_of or self.on_behalf_of

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def has_overlap(self) -> bool:
        return self.overlaps or self.is_followed

    @property
    def remembered_turns(self) -> Q:
        """Matches the earlier runs that the agent is told of."""
        if self.history is not None:
            return Q(pk__in=self.history)
        return Q(
            ~Q(pk__in=list(self.beside or ())),
            conversation_id=self.conversation_id,
            status=RunStatus.SUCCEEDED,
            created_at__lt=self.created_at,
            finished_at__lt=self.began_at or self.created_at,
        )

    def remembers(self, earlier: "Run") -> bool:
        """The same check as `remembered_turns`, for a loaded run of the same conversation."""
        if self.history is not None:
            return str(earlier.pk) in self.history
        if earlier.created_at >= self.created_at or str(earlier.pk) in (self.beside or ()):
            return False
        began_at = self.began_at or self.created_at
        ended_before = earlier.finished_at is not None and earlier.finished_at < began_at
        return earlier.status == RunStatus.SUCCEEDED and ended_before


class StepState(models.TextChoices):
    # The start marker. A later attempt that finds a step in this state knows that a crash cut it off.
    STARTED = "started"
    PAUSED = "paused"  # started, then stopped cleanly to wait
    DONE = "done"


class Step(models.Model):
    """One entry of a run's journal. `value` is raw and for workers; `shown` is its masked description."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="steps", db_index=False)
    key = models.TextField()
    # model, tool, step or task; or, for replay alone, shape, memory or note
    kind = models.CharField(max_length=10)
    name = SafeText()
    digest = EncryptedText(default="")
    state = models.CharField(max_length=10, choices=StepState)
    attempt = models.PositiveIntegerField()
    value = EncryptedJson(null=True)
    # True for a failure that ended the run before anything was approved. Retrying the run runs this step
    # again.
    retriable = models.BooleanField(default=False)
    # Any of: text, arguments, failed, not_run. A model turn's tokens and cost are in `Usage`.
    shown = ExactJson(default=dict)
    # When the attempt that last wrote the step took it up, so it never spans time that the run was parked.
    started_at = models.DateTimeField(default=clock.now)
    finished_at = models.DateTimeField(null=True)

    # Its `Usage` and its `Detail`, to be stored with it.
    along: Sequence[Any] = ()

    class Meta(OwnMeta):
        app_label = "core"
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="one_step_per_position")]
