"""The form for creating an API token."""

from typing import Any

from django import forms

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.web.forms.base import Form, text_field


class TokenForm(Form):
    label = text_field("Label", required=True, placeholder="What will use it")
    agents = text_field("Only for agents", "Separate names with commas.", placeholder="Any agent")
    role = forms.ChoiceField(label="Can act as", required=False)
    days = forms.TypedChoiceField(
        label="Expires",
        coerce=int,
        initial=90,
        choices=[(7, "In 7 days"), (30, "In 30 days"), (90, "In 90 days"), (365, "In a year"), (0, "Never")],
    )

    def __init__(self, data: Any, actor: Actor) -> None:
        # Default to the least powerful role: most tokens are for agents, which must not be able to approve.
        held = [(role, f"{role.label} only") for role in Role if actor.has(role) and role != Role.ADMIN]
        choices = [*held, ("", "All my roles")]
        super().__init__(data, initial={"role": choices[0][0]})
        self.fields["role"].choices = choices  # type: ignore[attr-defined]
        if not actor.has(Role.REQUESTER):
            del self.fields["agents"]
