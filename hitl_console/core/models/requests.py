import json
import uuid
from collections.abc import Collection
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce

from hitl_console._shared.options import ADMINS_ONLY
from hitl_console.accounts.models import User
from hitl_console.base import clock, sql
from hitl_console.base.fields import EncryptedJson, EncryptedText, ExactJson, SafeText
from hitl_console.base.models import OwnMeta
from hitl_console.core.models.actions import Action
from hitl_console.core.models.runs import Run
from hitl_console.core.models.stages import Stage
from hitl_console.core.models.votes import Proposal
from hitl_console.core.states.actions import ActionStatus
from hitl_console.core.states.requests import ProposalStatus, RequestStatus, StageStatus
from hitl_console.core.terms import Demand, Need, Risk, Terms, in_words, needs_of, present_teams

# Only a request that ended so can have an action.
GRANTING = (RequestStatus.APPROVED, RequestStatus.ANSWERED)
# No team's name starts with this.
SEVERAL = "\n"
# A person denied or edited it.
OBJECTED = Q(status="denied", automatic=False) | Q(version__gt=1)


class Kind(models.TextChoices):
    APPROVAL = "approval"
    QUESTION = "question"
    RECOVERY = "recovery"


class Source(models.TextChoices):
    GATE = "gate"  # a tool call, held by its gate or by a rule
    CONFIRM = "confirm"
    ASK = "ask"
    EVENT = "event"
    CRASH = "crash"
    EXTERNAL = "external"
    CHANGE = "change"  # an admin's, which waits for a second admin


class Request(models.Model):
    """What is asked, and how it ended. `raw_*` are for workers and rules; all else reads masked fields."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="requests", db_index=False)
    # For the recovery of an action that ran elsewhere: the request that approved that action.
    about = models.ForeignKey("self", models.CASCADE, null=True, related_name="recoveries", db_index=False)
    owner = models.ForeignKey(User, models.PROTECT, related_name="requests")
    on_behalf_of = models.CharField(max_length=200, default="")
    raw_on_behalf_of = EncryptedText(null=True)  # set only if masking changed it
    # Ids of the tokens that sent it, for an agent that runs elsewhere. Only they are told its real text.
    asking_tokens = ExactJson(null=True)
    agent = SafeText()
    # For a call through the MCP gateway. It is only shown: rules and pauses go by `agent`.
    mcp_server = SafeText(default="", db_default="")
    kind = models.CharField(max_length=10, choices=Kind)
    source = models.CharField(max_length=10, choices=Source)
    status = models.CharField(max_length=10, choices=RequestStatus, default=RequestStatus.PENDING)
    version = models.PositiveIntegerField(default=1)

    # In a run: `key` is the request's position, and `round` counts earlier requests at that position.
    # `digest` identifies what was asked. `step_key` is the step that acts on the decision.
    # A digest is encrypted because it could confirm a guess at a redacted value.
    key = models.TextField(default="")
    round = models.PositiveIntegerField(default=0)
    digest = EncryptedText(default="")
    step_key = models.TextField(default="")
    # If a tool asks partway through its call, this identifies that call.
    call_digest = EncryptedText(null=True)
    # Digest of the asking function's source. If that changes after a refusal, the function is not entered
    # again.
    code_digest = models.CharField(max_length=64, default="")

    tool = SafeText(default="")
    activity = SafeText(default="")
    summary = SafeText()
    preview = SafeText(default="")
    reason = SafeText(default="")  # why it was held
    explanation = SafeText(default="")  # the model's own words
    arguments = ExactJson(default=dict)
    original_arguments = ExactJson(null=True)  # set by the first edit
    context = ExactJson(default=dict)
    schema = ExactJson(null=True)
    transcript = ExactJson(default=list)  # the conversation of an agent that runs elsewhere
    raw_arguments = EncryptedJson(default=dict)
    # What the tool's own validators make of the arguments, where that differs. Rules judge both.
    raw_parsed = EncryptedJson(null=True)
    raw_context = EncryptedJson(default=dict)
    # The unmasked summary, preview and schema. Each is here only if masking changed it.
    # Only the schema can include the call's own redacted values.
    raw_texts = EncryptedJson(default=dict)
    # Ids of the users who have revealed the concealed values.
    revealed_to = ExactJson(default=list)
    summary_template = EncryptedText(default="")
    # After an edit: the summary and preview as the agent wrote them, and the arguments that they describe.
    before_edit = EncryptedJson(null=True)
    editable = ExactJson(default=list)  # names of the arguments that an edit may change
    redact = ExactJson(default=list)
    # The paths of the arguments that the model left out, and that are shown with their defaults.
    left_out = ExactJson(default=list)
    # True from an edit until a worker has checked the new arguments.
    stale = models.BooleanField(default=False)
    # A keyed digest of the call as it now stands, to find others like it: see core/requests/precedent.py.
    fingerprint = models.CharField(max_length=32, null=True)

    # Evidence, proposals and comments have tables of their own. These say whether to read those.
    evidence_version = models.PositiveIntegerField(null=True)  # the version that its evidence was made for
    conceals_evidence = models.BooleanField(default=False, db_default=False)
    has_proposals = models.BooleanField(default=False, db_default=False)
    comment_count = models.PositiveIntegerField(default=0, db_default=0)
    assignee = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)

    risk = models.CharField(max_length=10, choices=Risk, default=Risk.MEDIUM)
    # Whose operators see it: see `audience_of`. It follows from the stages, and spares every list a join.
    audience = models.TextField(default="")
    forbid_self_approval = models.BooleanField(default=False, db_default=False)
    use_within = models.DurationField(null=True)  # counted from the vote that completed the approval
    for_requester = models.BooleanField(default=False)
    # True if the database was restored from a copy in which this call, or its run, was unfinished.
    may_have_run = models.BooleanField(default=False, db_default=False)
    rules = ExactJson(default=list)  # [{"id", "name", "effect", "error"}] that applied: see policy.entry_for
    # Whether the code's own terms, before any rule or edit added to them, let a rule approve the call. For
    # trying rules. Null in requests from before this was stored.
    allowable = models.BooleanField(null=True)
    # Nobody has said what its tool does, so a rule for many tools cannot have meant it.
    needs_named_rule = models.BooleanField(default=False, db_default=False)

    decided_by = SafeText(default="")  # people's names, or a rule's
    automatic = models.BooleanField(default=False)  # a rule decided
    feedback = SafeText(default="")
    answer = ExactJson(null=True)
    raw_feedback = EncryptedText(default="")
    raw_answer = EncryptedJson(null=True)
    closed_because = SafeText(default="")  # why it was cancelled

    trace = ExactJson(null=True)  # its span: see core/tracing/rows.py

    created_at = models.DateTimeField(default=clock.now)
    expires_at = models.DateTimeField(null=True)
    decided_at = models.DateTimeField(null=True)
    erased_at = models.DateTimeField(null=True)

    class Meta(OwnMeta):
        app_label = "core"
        indexes = [
            models.Index(fields=["created_at", "id"], name="request_by_age"),
            # The order of History: see core/history/query.py.
            models.Index(Coalesce("decided_at", "created_at"), "id", "audience", name="request_by_date"),
            models.Index("audience", Coalesce("decided_at", "created_at"), "id", name="request_by_audience"),
            models.Index(
                fields=["audience"], condition=Q(audience__startswith=SEVERAL), name="request_for_several"
            ),
            models.Index(
                fields=["tool", "activity", "decided_at"], condition=OBJECTED, name="request_objected"
            ),
            # Includes the columns of the access check, so that other teams' requests are skipped without
            # reading their rows.
            models.Index(
                fields=["status", "created_at", "id", "audience", "owner", "for_requester", "risk"],
                name="request_by_status",
            ),
            models.Index(
                fields=["decided_at"], condition=Q(decided_at__isnull=False), name="request_by_decision"
            ),
            models.Index(
                fields=["expires_at"],
                condition=Q(decided_at=None, expires_at__isnull=False),
                name="request_expiring",
            ),
            models.Index(fields=["owner", "tool"], condition=Q(may_have_run=True), name="request_in_doubt"),
            models.Index(fields=["about"], condition=Q(about__isnull=False), name="request_recoveries"),
            models.Index(
                fields=["assignee", "status", "created_at"],
                condition=Q(assignee__isnull=False),
                name="request_by_assignee",
            ),
            models.Index(
                fields=["tool", "activity", "decided_at"],
                condition=Q(decided_at__isnull=False),
                name="request_by_tool",
            ),
            models.Index(
                fields=["fingerprint", "decided_at"],
                condition=Q(decided_at__isnull=False),
                name="request_by_call",
            ),
            models.Index(fields=["fingerprint"], condition=Q(decided_at=None), name="request_waiting_call"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["run", "key", "round"], name="one_request_per_round"),
            models.CheckConstraint(
                condition=Q(status="pending", decided_at=None)
                | (~Q(status="pending") & Q(decided_at__isnull=False)),
                name="request_decided_when_closed",
            ),
            models.CheckConstraint(
                condition=Q(status__in=["pending", "expired", "cancelled"])
                | Q(kind="approval", status__in=["approved", "denied"])
                | Q(kind="question", status="answered")
                | Q(kind="recovery", status__in=["approved", "answered"]),
                name="request_ends_as_its_kind_can",
            ),
        ]

    @property
    def beneficiary(self) -> str:
        return self.raw_on_behalf_of or self.on_behalf_of

    @property
    def has_masks(self) -> bool:
        """Whether rules see anything that people do not."""
        real = (self.raw_arguments, self.raw_context, self.beneficiary)
        return real != (self.arguments, self.context, self.on_behalf_of)

    @property
    def is_pending(self) -> bool:
        return self.status == RequestStatus.PENDING

    # Each of these three is read when first used. `core/parts.py` reads them for many requests at once.
    @cached_property
    def stages(self) -> list[Stage]:
        return sql.select(Stage, request_id=self.pk, order_by="position")

    @cached_property
    def action(self) -> Action | None:
        return sql.first(Action, request_id=self.pk) if self.status in GRANTING else None

    @cached_property
    def proposals(self) -> list[Proposal]:
        return sql.select(Proposal, request_id=self.pk, join="user") if self.has_proposals else []

    def refresh_from_db(self, using: Any = None, fields: Any = None, from_queryset: Any = None) -> None:
        for name in () if fields else ("stages", "action", "proposals"):
            self.__dict__.pop(name, None)
        super().refresh_from_db(using, fields, from_queryset)

    @property
    def action_status(self) -> str:
        return self.action.status if self.action else ActionStatus.NOT_STARTED

    @property
    def is_unused(self) -> bool:
        """Whether it would still let an action start."""
        return self.action is not None and self.action.status == ActionStatus.NOT_STARTED

    @property
    def is_void(self) -> bool:
        """Whether it was cancelled or its decision dropped, so that the run must ask again."""
        if self.action:
            return self.action.status == ActionStatus.SKIPPED or bool(self.action.void_because)
        return self.status == RequestStatus.CANCELLED

    @property
    def void_because(self) -> str:
        return self.action.void_because if self.action else self.closed_because

    @property
    def is_call(self) -> bool:
        """Whether it is about a tool call. Rules apply only to those."""
        return self.source in (Source.GATE, Source.EXTERNAL)

    @property
    def is_change(self) -> bool:
        return self.run_id is None and self.source == Source.CHANGE

    @property
    def waiting_proposal(self) -> Proposal | None:
        return next((each for each in self.proposals if each.status == ProposalStatus.WAITING), None)

    @property
    def is_being_checked(self) -> bool:
        return self.waiting_proposal is not None

    @property
    def is_overdue(self) -> bool:
        """Whether the deadline has passed. A proposal made in time holds it off until it is checked."""
        is_late = self.expires_at is not None and self.expires_at <= clock.now()
        return self.is_pending and is_late and not self.is_being_checked

    @property
    def use_by(self) -> datetime | None:
        return self.action.use_by if self.action else None

    @property
    def is_too_old_to_use(self) -> bool:
        return self.use_by is not None and self.use_by <= clock.now()

    @property
    def has_stale_evidence(self) -> bool:
        return self.evidence_version not in (None, self.version)

    @property
    def shown_agent(self) -> str:
        return f"{self.mcp_server} (MCP)" if self.mcp_server else self.agent

    @property
    def call_name(self) -> str:
        return f"{self.tool}.{self.activity}" if self.activity else self.tool

    @property
    def terms(self) -> Terms:
        demands = tuple(stage.demand for stage in self.stages)
        return Terms(
            risk=self.risk,
            # The stage of a request that nothing made a demand on gives way to the first that comes.
            demands=() if demands == (Demand(),) else demands,
            expires_in=self.expires_at - self.created_at if self.expires_at else None,
            use_within=self.use_within,
            forbid_self_approval=self.forbid_self_approval,
        )

    @property
    def opened_stages(self) -> list[Stage]:
        return [stage for stage in self.stages if stage.status != StageStatus.WAITING]

    def deciding_teams(self, stage: Stage) -> tuple[str, ...]:
        """Of any stage, with those that will be open by its turn."""
        opened = (
            each for each in self.stages if each.status != StageStatus.WAITING or each.turn < stage.turn
        )
        return stage.deciding_teams(
            each for each in opened if each.rule_id != stage.rule_id or each.turn <= stage.turn
        )

    @property
    def has_stage_for_anyone(self) -> bool:
        """Among those that have opened."""
        return not all(map(self.deciding_teams, self.opened_stages))

    @property
    def teams(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(team for stage in self.stages for team in present_teams(stage)))

    @property
    def needs(self) -> list[Need]:
        return needs_of(self.stages)

    @property
    def takes(self) -> str:
        return in_words(self.needs)

    @property
    def held_because(self) -> list[str]:
        """Why allow rules sent it to a person."""
        return list(dict.fromkeys(rule["because"] for rule in self.rules if "because" in rule))

    @property
    def routed_to(self) -> list[str]:
        """The teams that a route gave it, unless an admin has handed it on."""
        routed = (stage.routed_to for stage in self.stages if stage.reassigned_to is None)
        return [team for team in next(filter(None, routed), ()) if team != ADMINS_ONLY]

    @property
    def unmet_needs(self) -> list[Need]:
        """All of them, if none is unmet."""
        return [need for need in self.needs if not need.is_met] or self.needs

    @property
    def team(self) -> str:
        """With `min_approvals`, what it waits for first."""
        return ADMINS_ONLY if ADMINS_ONLY in self.teams else next(iter(self.unmet_needs[0].teams), "")

    @property
    def min_approvals(self) -> int:
        return self.unmet_needs[0].min_approvals

    @property
    def takes_several(self) -> bool:
        return len(self.stages) > 1 or self.stages[0].min_approvals > 1

    @property
    def is_for_admins(self) -> bool:
        """So is a question to the requester that names no team, apart from the requester."""
        return ADMINS_ONLY in self.teams or (self.for_requester and not self.teams)

    @property
    def seen_by(self) -> list[str]:
        return teams_in(self.audience)


def audience_of(teams: Collection[str]) -> str:
    """A team's name, or "" for every operator. Several are quoted, each on a line that a query can find."""
    return "".join(teams) if len(teams) == 1 else SEVERAL + "".join(f"{json.dumps(each)}\n" for each in teams)


def teams_in(audience: str) -> list[str]:
    if audience.startswith(SEVERAL):
        return [json.loads(line) for line in audience.strip().split("\n")]
    return [audience]


class Rejoining(models.Model):
    """While this exists, the same call from outside gets this request, and does not make a new one."""

    request = models.OneToOneField(Request, models.CASCADE, primary_key=True, related_name="+")
    # `key` is of the masked call, and only finds candidates. It is empty in rows from before version 0.5.
    key = models.CharField(max_length=64, db_index=True)
    digest = EncryptedText()

    class Meta(OwnMeta):
        app_label = "core"
