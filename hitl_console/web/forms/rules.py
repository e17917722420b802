"""The form for creating and editing a rule."""

from dataclasses import asdict
from datetime import timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.http import QueryDict
from django.urls import reverse

from hitl_console.base.limits import STAGES
from hitl_console.core.models import Effect, Risk, Rule
from hitl_console.core.rules import specs
from hitl_console.core.rules.limits import MOST_LIMITS
from hitl_console.core.rules.specs import FIELDS_OF, RuleSpec
from hitl_console.web.forms.base import Form, team_choices, text_field
from hitl_console.web.forms.quantities import AmountField, DurationField, ShareField
from hitl_console.web.forms.rows import RowsField, RowsForm

# The page shows these fields only while their effect is chosen.
_SHOWN_FOR = FIELDS_OF | {Effect.DENY: ("feedback",)}
_CODE: dict[str, Any] = {"class": "mono", "spellcheck": "false"}


def _approvals_field() -> forms.IntegerField:
    # A browser silently refuses to send a form whose hidden type="number" input holds something else.
    widget = forms.TextInput({"inputmode": "numeric", "autocomplete": "off"})
    return forms.IntegerField(label="Approvals", initial=1, required=False, widget=widget)


def _offer_teams(field: forms.BoundField, nobody: str, teams: list[tuple[str, str]]) -> None:
    # A rule may name a team that does not exist yet. Saving must not drop it.
    named = {team: team for team in ("", field.initial or "", field.value() or "")}
    field.field.widget.choices = (named | dict(teams) | {"": nobody}).items()


class StageForm(Form):
    team = forms.CharField(label="Next team", required=False, widget=forms.Select)
    min_approvals = _approvals_field()


class LimitForm(Form):
    max = AmountField(label="At most", required=False)
    sum = text_field("Of", placeholder="calls", **_CODE)
    window = DurationField(label="In any", required=False)
    per = text_field("For each", placeholder="one total for all", **_CODE)


class RuleForm(RowsForm):
    """`team` and `min_approvals` are the first stage, and `stages` has those that follow."""

    name = text_field("Name", required=True, placeholder="Large refunds need finance")
    agent = text_field("Agent", "Empty matches every agent.", list="agents")
    tool = text_field("Tool", "Tool or Tool.activity, or empty for all.", list="tools")
    condition = forms.CharField(
        required=False,
        help_text="CEL on args, context, requester.name, requester.teams, on_behalf_of and now, "
        'as in now.getHours("Europe/Berlin") >= 9. Empty matches every call.',
        widget=forms.Textarea({"rows": 2, "placeholder": "args.amount > 500", **_CODE}),
    )
    effect = forms.ChoiceField(
        label="Then",
        initial=Effect.REQUIRE,
        widget=forms.RadioSelect,
        choices=[
            (Effect.REQUIRE, "Require people to approve it"),
            (Effect.DENY, "Deny it"),
            (Effect.ALLOW, "Allow it, if it takes one approval and is below high risk"),
            (Effect.ROUTE, "Route it to a team, if it needs a person and has none"),
        ],
    )
    feedback = text_field("Feedback for the agent", "The model reads this, word for word.")
    team = forms.CharField(required=False, widget=forms.Select)
    min_approvals = _approvals_field()
    stages = RowsField(StageForm, label="Later stages", most=STAGES - 1, first=1)
    expires_in = DurationField(label="Deadline", required=False, help_text="Like 2h. Expiry denies.")
    escalate_to = forms.CharField(label="Escalate to", required=False, widget=forms.Select)
    escalate_after = DurationField(label="Escalate after", required=False, help_text="Like 4h.")
    risk = forms.ChoiceField(
        label="Least risk",
        required=False,
        help_text="It never lowers the call's own.",
        choices=[("", "The call's own"), *Risk.choices],
    )
    use_within = DurationField(
        label="Use within", required=False, help_text="Like 15m. An older approval is void."
    )
    forbid_self_approval = forms.BooleanField(
        label="Whoever started it, or whom it is for, cannot approve", required=False
    )
    limits = RowsField(LimitForm, label="Limits", most=MOST_LIMITS)
    spot_check = ShareField(
        label="Spot checks", required=False, help_text="Like 5% or 1 in 20. So many go to a person anyway."
    )
    enabled = forms.BooleanField(label="Switched on", initial=True, required=False)

    def __init__(self, data: Any, initial: dict[str, Any]) -> None:
        super().__init__(data, initial=initial)
        self._teams = team_choices()
        _offer_teams(self["team"], "No particular team", self._teams)
        _offer_teams(self["escalate_to"], "No escalation", self._teams)

    def prepare_row(self, row: Form) -> None:
        if isinstance(row, StageForm):
            _offer_teams(row["team"], "Same as before", self._teams)

    def clean(self) -> None:
        """Show every mistake at once, but none in the fields that the page hides for the chosen effect."""
        shown = _SHOWN_FOR.get(self.cleaned_data.get("effect", ""), ())
        for name in {name for names in _SHOWN_FOR.values() for name in names} - {*shown}:
            self.cleaned_data.pop(name, None)
            self.errors.pop(name, None)
        unread = {*self.errors, *self.clean_rows()}
        for path, message in specs.mistakes_in(self.spec(), unread).items():
            self.add_error_at(_on_page(path), message.replace("min_approvals must", "It must"))

    def warn(self, warnings: dict[str, str]) -> None:
        self.warnings |= {_on_page(path): warning for path, warning in warnings.items()}

    def spec(self) -> RuleSpec:
        values = {name: value for name, value in self.cleaned_data.items() if value is not None}
        if values.get("stages"):
            first = {name: values.pop(name) for name in ("team", "min_approvals") if name in values}
            values["stages"] = [first, *values["stages"]]
        return RuleSpec(**{"name": "", "effect": "", **values})


def values_of(rule: Rule | RuleSpec) -> dict[str, Any]:
    first, *later = specs.stages_of(rule)
    limits = [
        limit | {"max": Decimal(limit["max"]), "window": timedelta(seconds=limit["window"])}
        for limit in rule.limits
    ]
    return asdict(specs.spec_of(rule)) | first | {"stages": later, "limits": limits}


def prefilled_form(query: QueryDict) -> RuleForm:
    """A new rule's form, with the fields that its address gives. With `try`, it is as if sent."""
    data = query.copy()
    for name, value in (("effect", Effect.REQUIRE), ("min_approvals", "1"), ("enabled", "on")):
        data.setdefault(name, value)
    form = RuleForm(data, {})
    return form if "try" in query else RuleForm(None, {name: form[name].data for name in form.fields})


def trial_address(spec: RuleSpec) -> str:
    """The form for a new rule, filled in and tried."""
    inputs = RuleForm(None, values_of(specs.checked(spec))).inputs()
    given = {name: text for name, text in inputs.items() if text or name == "enabled"}
    return f"{reverse('new_rule')}?{urlencode(given | {'try': 1})}#trial"


def _on_page(path: str) -> str:
    return path.removeprefix("stages.0.")
