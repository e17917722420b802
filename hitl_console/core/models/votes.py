"""What people add to a request."""

import uuid

from django.db import models
from django.db.models import Q
from django.dispatch import Signal

from hitl_console.accounts.models import User
from hitl_console.base import clock
from hitl_console.base.fields import EncryptedJson, EncryptedText, SafeText
from hitl_console.base.models import OwnMeta
from hitl_console.core.states.requests import ProposalStatus

# Sent with `requests`, in the transaction in which a restore voids their votes.
votes_voided = Signal()


class Vote(models.Model):
    request = models.ForeignKey("core.Request", models.CASCADE, related_name="votes")
    user = models.ForeignKey(User, models.PROTECT, related_name="votes")
    action = models.CharField(max_length=12)
    version = models.PositiveIntegerField()
    via = models.CharField(max_length=16)
    may_approve_high_risk = models.BooleanField(db_column="attentive")
    feedback = SafeText(default="")
    raw_feedback = EncryptedText(null=True)  # set only if masking changed it
    note = SafeText(default="")
    void = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=clock.now)

    class Meta(OwnMeta):
        app_label = "core"
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["request", "user"], condition=Q(void=False), name="one_vote_per_person"
            )
        ]


class Proposal(models.Model):
    """An edit or an answer that waits for the tool's own check, or failed it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    request = models.ForeignKey(
        "core.Request",
        models.CASCADE,
        related_name="stored_proposals",
        related_query_name="proposal",
        db_index=False,
    )
    user = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    via = models.CharField(max_length=16)
    may_approve_high_risk = models.BooleanField()
    status = models.CharField(max_length=10, choices=ProposalStatus, default=ProposalStatus.WAITING)
    raw_decision = EncryptedJson()
    raw_value = EncryptedJson()  # the arguments or the answer, for the tool to check
    raw_typed = EncryptedJson()  # the form as it was filled in, to give it back after a refusal
    raw_errors = EncryptedJson(null=True)

    class Meta(OwnMeta):
        app_label = "core"
        constraints = [
            models.UniqueConstraint(fields=["request", "user"], name="one_proposal_per_person"),
            models.UniqueConstraint(
                fields=["request"], condition=Q(status="waiting"), name="one_proposal_at_a_time"
            ),
            models.CheckConstraint(
                condition=Q(status="waiting", raw_errors=None)
                | Q(status="refused", raw_errors__isnull=False),
                name="proposal_has_errors_when_refused",
            ),
        ]


class Comment(models.Model):
    request = models.ForeignKey("core.Request", models.CASCADE, related_name="comments")
    user = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)
    via = models.CharField(max_length=16)
    text = SafeText()
    created_at = models.DateTimeField(default=clock.now)

    class Meta(OwnMeta):
        app_label = "core"
        ordering = ["id"]
