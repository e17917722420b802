"""API tokens. Everyone makes their own; auditors see everyone's, and admins can revoke them."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from hitl_console.accounts import tokens
from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role, Token
from hitl_console.base.errors import Problem
from hitl_console.web.decorators import button, form_page
from hitl_console.web.forms.base import post_data, render_form
from hitl_console.web.forms.repeats import already_sent, first_time
from hitl_console.web.forms.tokens import TokenForm


@form_page()
def token_list(request: Any, actor: Actor) -> HttpResponse:
    form, secret = TokenForm(post_data(request), actor), ""
    if form.is_valid():
        with form.catch_problems(), first_time(request, actor) as is_first:
            if not is_first:
                advice = "A token is shown only once. If you did not copy it, revoke it and create another."
                return already_sent(request, reverse("tokens"), advice)
            secret = tokens.create_token(
                actor=actor,
                user=request.user,
                label=form.cleaned_data["label"],
                roles=filter(None, [form.cleaned_data["role"]]),
                agents=names.split(",") if (names := form.data.get("agents")) else (),
                expires_in=timedelta(days=form.cleaned_data["days"]) or None,
            )
            form = TokenForm(None, actor)
    listed = Token.objects.select_related("user").order_by(F("revoked_at").desc(nulls_first=True), "-pk")
    others = listed.exclude(user=request.user) if actor.has(Role.AUDITOR) else []
    own = listed.filter(user=request.user)
    return render_form(
        request, "tokens.html", form, secret=secret, own=_with_reasons(own), others=_with_reasons(others)
    )


def _with_reasons(listed: Iterable[Token]) -> list[tuple[Token, Problem | None]]:
    """Each token, and why it is stopped if it would otherwise work."""
    return [
        (token, tokens.why_stopped(token) if token.is_live and token.user.is_active else None)
        for token in listed
    ]


@button()
def revoke(request: HttpRequest, actor: Actor, token_id: int) -> HttpResponse:
    tokens.revoke_token(actor=actor, token_id=token_id)
    messages.success(request, "The token is revoked.")
    return redirect("tokens")
