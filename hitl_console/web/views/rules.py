"""The Rules pages: rules and standing approvals."""

from dataclasses import replace

from django.contrib import messages
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base.db import transaction
from hitl_console.base.errors import Invalid, NotFound
from hitl_console.core import rules
from hitl_console.core.models import Effect, Rule, RunStatus
from hitl_console.core.models.rules import LASTING
from hitl_console.core.rules import replay, trial
from hitl_console.core.rules.editing import draft_rule
from hitl_console.web.decorators import button, form_page, page
from hitl_console.web.forms.base import post_data, render_form
from hitl_console.web.forms.repeats import already_sent, first_time
from hitl_console.web.forms.rules import RuleForm, prefilled_form, values_of
from hitl_console.web.presenters import rule_rows
from hitl_console.web.presenters.rule_warnings import RuleWarnings
from hitl_console.web.presenters.suggestions import name_suggestions

_PRECEDENCE = [Effect.DENY, Effect.REQUIRE, Effect.ALLOW, Effect.ROUTE]


@page()
def rule_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    if not actor.has(Role.AUDITOR):
        actor.require(Role.OPERATOR, "This page")
    visible = rules.visible_rules(actor).order_by("pk")
    # A failed or cancelled run can be retried, so its standing approvals still matter.
    standing = visible.exclude(LASTING).exclude(run__status=RunStatus.SUCCEEDED)
    lasting = sorted(visible.filter(LASTING), key=lambda rule: _PRECEDENCE.index(Effect(rule.effect)))
    warnings = RuleWarnings()
    context = {
        "rules": [rule_rows.row_of(rule, warnings) for rule in lasting],
        "standing": standing.select_related("created_by")
        .annotate(run_status=F("run__status"), summary=F("given_on__summary"))
        .order_by(F("run__finished_at").desc(nulls_first=True), "-pk"),
    }
    return render(request, "admin/rules.html", context)


@form_page(Role.ADMIN)
def add_rule(request: HttpRequest, actor: Actor) -> HttpResponse:
    if request.method != "POST":
        return _form_page(request, actor, prefilled_form(request.GET), None)
    form = RuleForm(request.POST, {})
    if form.is_valid() and "try" not in request.POST:
        with form.catch_problems():
            with first_time(request, actor) as is_first:
                if not is_first:
                    return already_sent(request, reverse("rules"))
                rule = rules.create_rule(actor=actor, spec=form.spec())
            return _saved(request, rule)
    return _form_page(request, actor, form, None)


@form_page(Role.ADMIN)
def change_rule(request: HttpRequest, actor: Actor, rule_id: int) -> HttpResponse:
    rule = rules.visible_rules(actor).filter(LASTING, pk=rule_id).first()
    if rule is None and "opened_with" not in request.POST:
        raise NotFound("rule")
    form = RuleForm(post_data(request), values_of(rule) if rule else {})
    if rule is None:
        form.add_error(None, "This rule was deleted after you opened it. Save again to make it a new rule.")
    elif form.is_valid() and "try" not in request.POST:
        with form.catch_problems():
            with transaction():
                before = values_of(rules.lock_rule(actor, rule_id))
                changed = rules.change_rule(actor=actor, rule_id=rule_id, spec=form.spec())
                form.require_no_overwrite(before, values_of(changed))
            return _saved(request, changed)
    return _form_page(request, actor, form, rule)


@button(Role.ADMIN)
def switch_rule(request: HttpRequest, actor: Actor, rule_id: int) -> HttpResponse:
    with transaction():
        spec = replace(rules.spec_of(rules.lock_rule(actor, rule_id)), enabled="on" in request.POST)
        rule = rules.change_rule(actor=actor, rule_id=rule_id, spec=spec)
    return _saved(request, rule)


@button(Role.OPERATOR)
def delete_rule(request: HttpRequest, actor: Actor, rule_id: int) -> HttpResponse:
    rules.delete_rule(actor=actor, rule_id=rule_id)
    messages.success(request, "Removed. It applies to no further call.")
    return redirect("rules")


def _form_page(request: HttpRequest, actor: Actor, form: RuleForm, rule: Rule | None) -> HttpResponse:
    tried = None
    if form.is_valid():
        with form.catch_problems():
            tried = trial.try_rule(actor=actor, spec=form.spec(), replacing=rule.pk if rule else None)
            form.warn(RuleWarnings().about(draft_rule(form.spec())))
        try:
            rules.require_free_name(form.spec().name, rule.pk if rule else None)
        except Invalid as taken:
            form.warn(taken.fields)
    elif rule and not form.is_bound:
        form.warn(RuleWarnings().about(rule))
    context = {
        "rule": rule,
        "action": reverse("rule", args=[rule.pk]) if rule else reverse("new_rule"),
        "trial": tried,
        "most_recent": replay.MOST_RECENT,
        "suggestions": name_suggestions(),
    }
    return render_form(request, "rule.html", form, **context)


def _saved(request: HttpRequest, rule: Rule) -> HttpResponse:
    messages.success(request, f"“{rule.name}” is {'in force' if rule.enabled else 'switched off'}.")
    for warning in RuleWarnings().on_saving(rule):
        messages.warning(request, warning)
    return redirect("rules")
