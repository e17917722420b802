"""The People pages: users and teams. Auditors can read them, and admins can change them."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.db.models import Prefetch
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from hitl_console.accounts import factors, policy, users
from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role, Team, User
from hitl_console.base.db import transaction
from hitl_console.web.decorators import button, form_page, page
from hitl_console.web.forms.base import post_data, render_form
from hitl_console.web.forms.people import ChangeUserForm, TeamForm, UserForm
from hitl_console.web.forms.repeats import already_sent, first_time
from hitl_console.web.presenters.rule_warnings import RuleWarnings
from hitl_console.web.presenters.team_uses import uses_by_team


@page(Role.AUDITOR)
def people(request: HttpRequest, actor: Actor) -> HttpResponse:
    return _people_page(request, TeamForm())


def _people_page(request: HttpRequest, form: TeamForm) -> HttpResponse:
    everyone = User.objects.order_by("-is_active", "username")
    teams = Team.objects.prefetch_related(Prefetch("members", everyone))
    uses = uses_by_team() if any(not team.members.all() for team in teams) else {}
    context = {
        "people": everyone.prefetch_related("teams"),
        "mapped_fields": policy.mapped_fields(),
        "everyone_needs_a_factor": settings.HITL_REQUIRE_SECOND_FACTOR,
        # Only an empty team can be removed.
        "teams": [(team, "" if team.members.all() else uses.get(team.name, "")) for team in teams],
    }
    return render_form(request, "people.html", form, **context)


@form_page(Role.ADMIN)
def add_user(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = UserForm(post_data(request), initial={"roles": [Role.OPERATOR]})
    if form.is_valid():
        with form.catch_problems():
            with first_time(request, actor) as is_first:
                if not is_first:
                    advice = "For a new password link, open the person."
                    return already_sent(request, reverse("people"), advice)
                person = users.add_user(actor=actor, **form.cleaned_data)
            if actor.may_approve_high_risk:
                messages.success(request, f"Added {person.username}.")
                return _link_page(request, actor, person)
            next_step = "To give them a password link, confirm it is you under Signing in."
            messages.success(request, f"Added {person.username}. {next_step}")
            return redirect("person", person.pk)
    return render_form(request, "person.html", form)


@form_page(Role.ADMIN)
def change_user(request: HttpRequest, actor: Actor, user_id: int) -> HttpResponse:
    person = users.get_user(user_id)
    form = ChangeUserForm(post_data(request), person=person, initial=_values_of(person))
    if form.is_valid():
        known_warnings = RuleWarnings().about_rules_in_force()
        with form.catch_problems():
            with transaction():
                before = _values_of(users.lock_user(user_id))
                changed = users.change_user(actor=actor, user_id=user_id, **form.cleaned_data)
                form.require_no_overwrite(before, _values_of(changed))
            messages.success(request, f"Saved {changed.username}.")
            if changed.pk == actor.user_id and Role.ADMIN not in changed.roles:
                return redirect("/")
            for warning in RuleWarnings().about_rules_in_force():
                if warning not in known_warnings:
                    messages.warning(request, warning)
            return redirect("people")
    context = {
        "person": person,
        "is_managed": policy.is_managed(person),
        "factors": [factors.NAMES[factor.type] for factor in factors.factors_of(person)],
        "everyone_needs_a_factor": settings.HITL_REQUIRE_SECOND_FACTOR,
    }
    return render_form(request, "person.html", form, **context)


def _values_of(person: User) -> dict[str, Any]:
    values = {name: getattr(person, name) for name in ("email", "roles", "is_active")}
    return {**values, "teams": [team.name for team in person.teams.all()]}


@button(Role.ADMIN)
def make_link(request: HttpRequest, actor: Actor, user_id: int) -> HttpResponse:
    person = users.get_user(user_id)
    with first_time(request, actor) as is_first:
        if not is_first:
            advice = "A link is shown only once. If you did not copy it, make another."
            return already_sent(request, reverse("person", args=[user_id]), advice)
        return _link_page(request, actor, person)


def _link_page(request: HttpRequest, actor: Actor, person: User) -> HttpResponse:
    if not actor.may_approve_high_risk:
        messages.info(request, f"A password link for {person.username} takes a recent sign-in.")
        return redirect("person", person.pk)
    link = users.issue_password_link(actor=actor, user_id=person.pk)
    return render(request, "admin/password_link.html", {"person": person, "link": link})


@button(Role.ADMIN)
def unlink(request: HttpRequest, actor: Actor, user_id: int) -> HttpResponse:
    users.unlink_provider(actor=actor, user_id=user_id)
    messages.success(request, "Unlinked. The next single sign-on with this email address links them again.")
    return redirect("person", user_id)


@button(Role.ADMIN)
def require_factor(request: HttpRequest, actor: Actor, user_id: int) -> HttpResponse:
    required = request.POST.get("required") != "no"
    if required or actor.may_approve_high_risk:
        person = factors.set_required(actor=actor, user_id=user_id, required=required)
        now = "must now have" if required else "may now do without"
        messages.success(request, f"{person.username} {now} a second factor.")
    else:
        messages.info(request, "Making a second factor optional takes a recent sign-in.")
    return redirect("person", user_id)


@button(Role.ADMIN)
def reset_factor(request: HttpRequest, actor: Actor, user_id: int) -> HttpResponse:
    if actor.may_approve_high_risk:
        person = factors.reset(actor=actor, user_id=user_id)
        messages.success(
            request, f"{person.username} has no second factor now, and is signed out everywhere."
        )
    else:
        messages.info(request, "Resetting a second factor takes a recent sign-in.")
    return redirect("person", user_id)


@button(Role.ADMIN)
def add_team(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = TeamForm(request.POST)
    if form.is_valid():
        with form.catch_problems():
            with first_time(request, actor) as is_first:
                if not is_first:
                    return already_sent(request, reverse("people"))
                team = users.ensure_team(actor=actor, name=form.cleaned_data["team"])
            messages.success(request, f"The team {team.name} is ready. Open a person to add them to it.")
            return redirect("people")
    return _people_page(request, form)


@button(Role.ADMIN)
def delete_team(request: HttpRequest, actor: Actor, team_id: int) -> HttpResponse:
    team = users.delete_team(actor=actor, team_id=team_id)
    messages.success(request, "The team is removed.")
    if uses := uses_by_team().get(team.name):
        warning = f"Only admins can now decide in place of {team.name}, which is still named by {uses}."
        messages.warning(request, warning)
    return redirect("people")
