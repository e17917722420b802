from django.db import models
from django.dispatch import Signal

from hitl_console.accounts.models import User
from hitl_console.base import clock
from hitl_console.base.fields import EncryptedText, ExactJson, SafeText
from hitl_console.base.models import OwnMeta
from hitl_console.core.models.runs import Run

# Sent with `rule`, in the transaction that makes or changes a require rule that is on, or that
# makes, changes or removes a route.
requirement_changed = Signal()


class Effect(models.TextChoices):
    ALLOW = "allow"
    REQUIRE = "require"
    DENY = "deny"
    ROUTE = "route"


class Reach(models.TextChoices):
    """What a standing approval covers in its coding session."""

    CALL = "call"
    TOOL = "tool"


# Matches admins' rules, and no standing approval.
LASTING = models.Q(run=None, session=None)


class Rule(models.Model):
    """Empty `agent`, `tool` or `condition` matches everything. `tool` is `Tool` or `Tool.activity`."""

    name = SafeText()
    key = SafeText(null=True, unique=True)  # the name, normalized. A standing approval has none
    effect = models.CharField(max_length=10, choices=Effect)
    enabled = models.BooleanField(default=True)
    agent = SafeText(default="")
    tool = SafeText(default="")
    condition = SafeText(default="")

    feedback = SafeText(default="")  # what a deny rule tells the model
    team = models.CharField(max_length=200, default="")
    min_approvals = models.PositiveIntegerField(default=1)
    stages = ExactJson(default=list)  # [{"team", "min_approvals"}], in place of those two
    expires_in = models.DurationField(null=True)
    escalate_to = models.CharField(max_length=200, default="")
    escalate_after = models.DurationField(null=True)
    risk = models.CharField(max_length=10, default="", db_default="")  # the least that a call then has
    use_within = models.DurationField(null=True)
    forbid_self_approval = models.BooleanField(default=False, db_default=False)

    limits = ExactJson(default=list)  # [{"sum", "per", "max", "window"}]: see core/rules/limits.py
    # The key of its budgets' digests, so that nobody can test guesses at a redacted `per`.
    budget_secret = EncryptedText(default="")
    spot_check = models.FloatField(default=0)

    # A standing approval holds either for one run,
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="standing_approvals")
    # or for one coding session. The rest are keyed digests and their bounds: see core/rules/sessions.py.
    session = models.CharField(max_length=64, null=True, db_index=True)
    reach = models.CharField(max_length=4, choices=Reach, null=True)
    covered = models.CharField(max_length=64, null=True)
    unevaluated = ExactJson(null=True)  # the rules that its giver saw fail on the call
    given_on = models.ForeignKey("core.Request", models.CASCADE, null=True, related_name="standing_approvals")
    ends_at = models.DateTimeField(null=True)
    created_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    # When a require rule or a route last changed, until a worker has taken it to every request that waits.
    unapplied_since = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=clock.now)

    class Meta(OwnMeta):
        app_label = "core"

    @property
    def is_standing(self) -> bool:
        return bool(self.run_id or self.session)
