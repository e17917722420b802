"""The base class and helpers of our Django forms.

Forms only parse input and show errors. The service functions that the views call validate the values.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from hitl_console.accounts.models import Team
from hitl_console.base.errors import Conflict, Invalid, invalid_field
from hitl_console.web.forms.repeats import new_form_key


class _BoundField(forms.BoundField):
    @property
    def warning(self) -> str:
        return self.form.warnings.get(self.name, "")  # type: ignore[attr-defined]

    @property
    def aria_describedby(self) -> str:
        ids = [super().aria_describedby, self.warning and f"{self.auto_id}_warning"]
        return " ".join(filter(None, ids))


class Form(forms.Form):
    bound_field_class = _BoundField

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # By field. Shown like errors, but they do not stop a save.
        self.warnings: dict[str, str] = {}

    @contextmanager
    def catch_problems(self) -> Iterator[None]:
        """Show an error raised by a service on the field at fault, so that the user's input is kept."""
        try:
            yield
        except (Conflict, Invalid) as problem:
            self.add_error(
                next((name for name in problem.fields if name in self.fields), None), problem.message
            )


def text_field(
    label: str, help_text: str = "", *, required: bool = False, **attributes: Any
) -> forms.CharField:
    widget = forms.TextInput({"autocomplete": "off", **attributes})
    return forms.CharField(label=label, help_text=help_text, required=required, widget=widget)


def post_data(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


def read_version(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise invalid_field("version", "The form does not say which version you saw. Reload it.") from None


def render_form(request: HttpRequest, template: str, form: forms.Form, **context: Any) -> HttpResponse:
    context |= {"form": form, "form_key": new_form_key()}
    return render(request, f"admin/{template}", context, status=422 if form.errors else 200)


def team_choices() -> list[tuple[str, str]]:
    return [(name, name) for name in Team.objects.values_list("name", flat=True)]
