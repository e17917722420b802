"""Opening a request: its content, its terms, and what the rules say of it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from django.db.models import Q

from hitl_console import hints
from hitl_console.accounts.actors import SYSTEM, Actor, actor_for
from hitl_console.base import limits, sql
from hitl_console.base.db import transaction
from hitl_console.base.errors import Invalid
from hitl_console.core import access, content
from hitl_console.core.drafts import Draft
from hitl_console.core.events import record
from hitl_console.core.evidence import Item, caption_of
from hitl_console.core.locks import Lease, lock_leased_run
from hitl_console.core.models import ActionStatus, Effect, Kind, Request, RequestStatus, Risk, Rule, Source
from hitl_console.core.requests import closing, precedent, repeats, stages
from hitl_console.core.rules import budgets, policy, routing, sessions, spot_checks
from hitl_console.core.terms import Terms
from hitl_console.core.tracing import rows as tracing
from hitl_console.core.tracing.spans import Span

_REASON_CHARACTERS = 500


def open_in_run(
    lease: Lease,
    draft: Draft,
    *,
    key: str,
    digest: str,
    step_key: str,
    call_digest: str | None = None,
    inside: Mapping[str, Span] | None = None,
) -> Request | None:
    """None if another turn has asked the same. `inside` has the asking calls' spans, innermost first."""
    with transaction():
        run = lock_leased_run(lease)
        keys = list(run.requests.values_list("key", flat=True))
        if len(keys) >= limits.REQUESTS_PER_RUN:
            raise Invalid(
                "too_many_requests", f"The run reached the limit of {limits.REQUESTS_PER_RUN} requests."
            )
        if key not in keys and repeats.is_repeat(run, draft, digest, call_digest):
            return None
        request = Request(
            run=run,
            owner_id=run.owner_id,
            on_behalf_of=run.beneficiary,
            agent=run.agent,
            raw_context=run.raw_context,
            key=key,
            round=keys.count(key),
            digest=digest,
            step_key=step_key,
            call_digest=call_digest,
            code_digest=draft.code_digest,
        )
        if request.round:
            # Asking again does not undo an admin's reassignment.
            earlier = run.requests.only("pk").get(key=key, round=request.round - 1).stages
            kept = tuple(stage.demand for stage in earlier if stage.reassigned_to is not None)
            draft = replace(draft, terms=draft.terms.tightened(Terms(Risk.LOW, kept)))
        tracing.begin_wait_in_run(request, run, inside or {})
        open_request(request, draft, SYSTEM)
        hints.run_changed(run.pk)
    return request


def open_request(
    request: Request, draft: Draft, author: Actor, trace_headers: Mapping[str, str] | None = None
) -> None:
    """Fill a new request from the draft and put it to the rules, which may decide it at once."""
    request.kind, request.source, request.for_requester = draft.kind, draft.source, draft.for_requester
    request.tool, request.activity = draft.tool, draft.activity
    request.raw_arguments, request.redact = draft.arguments, list(draft.redact)
    request.editable, request.left_out = _editable_names(draft), list(draft.left_out)
    items = content.fill(request, draft)
    request.fingerprint = precedent.fingerprint_of(request)

    request.raw_parsed, request.may_have_run = draft.parsed, _is_in_doubt(request)

    in_force, agents = sql.read(policy.rules_in_force(request.run_id), routing.agent_of(request))
    verdict, route = policy.judge_again(request, in_force), routing.route_of(request, in_force, agents)
    terms = verdict.tighten(draft.terms)
    # Only a person can say what became of an action, however long that takes.
    terms = replace(terms, expires_in=None) if request.kind == Kind.RECOVERY else terms
    stages.set_terms(request, terms, route.teams)
    request.allowable = draft.allowable and (draft.is_only_for_rules or draft.terms.takes_one_plain_approval)
    rule, applied = _judge(request, verdict)
    request.rules = applied + content.route_faults(request, route)
    if not (rule or request.rules or verdict.matched):
        request.reason = _why_not_allowed(request, verdict) or request.reason
    if request.run is None:
        tracing.begin_wait_outside(request, trace_headers)
    sql.insert([request])
    request._state.adding = False
    stages.save(request)
    record("request.created", author, request, description(request, items), outcome=request.kind)
    if rule:
        _decide_by_rule(request, rule)


def _judge(request: Request, verdict: policy.Verdict) -> tuple[Rule | None, list[dict[str, Any]]]:
    """The rule that decides the request, if any, and the rules for it to show."""
    if not (rule := allowing_rule(request, verdict)):
        applied = content.applied_rules(request, verdict, verdict.denied_by)
        return verdict.denied_by, applied or _too_broad(request, verdict)
    allowing = verdict.limiting
    charges = budgets.Charges(request, verdict)
    if holding := charges.refusals or spot_checks.draw(request, allowing):
        return None, content.shown_rules(request, holding)
    charges.take()
    counting = [each for each in allowing if each.limits and each is not rule]
    return rule, content.shown_rules(request, [policy.entry_for(each) for each in (rule, *counting)])


def _why_not_allowed(request: Request, verdict: policy.Verdict) -> str:
    """For a call from outside, whose own reason says only who asked."""
    if request.source != Source.EXTERNAL or not (verdict.misses or sessions.session_of(request)):
        return ""
    # A condition could quote a masked value, in any form.
    if request.has_masks or not verdict.misses:
        return "No rule allowed it."
    return content.shown(request, f"No rule allowed it: {verdict.misses[0][:_REASON_CHARACTERS]}.")


def _too_broad(request: Request, verdict: policy.Verdict) -> list[dict[str, Any]]:
    """The entries of the rules that would have allowed the call, had they named its tool."""
    if request.may_have_run or not request.allowable:
        return []
    because = f"This tool may be destructive, so only a rule that names {request.call_name} can allow it."
    broad = (rule for rule in verdict.matched if policy.is_too_broad(rule, request))
    return content.shown_rules(
        request, [policy.entry_for(each, because=because, too_broad=True) for each in broad]
    )


def allowing_rule(request: Request, verdict: policy.Verdict) -> Rule | None:
    for_session = partial(sessions.approvals_for, request, verdict)
    for rule in policy.approving(request, verdict, request.allowable, otherwise=for_session):
        # A standing approval covers only requests that the person who gave it could approve alone.
        giver = actor_for(rule.created_by, "rule") if rule.is_standing and rule.created_by else None
        teams = map(request.deciding_teams, request.stages)
        if giver is None or not any(access.refusal(giver, request, "approve", each) for each in teams):
            return rule
    return None


def _decide_by_rule(request: Request, rule: Rule) -> None:
    request.automatic, request.decided_by = True, f"rule: {rule.name}"
    if rule.effect == Effect.DENY:
        content.set_feedback(request, policy.denial_feedback(rule))
    status = RequestStatus.DENIED if rule.effect == Effect.DENY else RequestStatus.APPROVED
    closing.close(
        request, status, Actor(request.decided_by, "rule"), {"rule": rule.pk, "feedback": request.feedback}
    )


def _editable_names(draft: Draft) -> list[str]:
    if isinstance(draft.editable, bool):
        names = [*(draft.schema or {}).get("properties", {}), *draft.arguments] if draft.editable else []
    else:
        names = list(draft.editable)
    redact = set(draft.redact)
    return [name for name in dict.fromkeys(names) if name not in redact]


def _is_in_doubt(request: Request) -> bool:
    """Whether this new request repeats a call that a restore of the database left in doubt.

    For a call from outside, the doubt lasts until a person has let it start.
    """
    if request.run or request.source != Source.EXTERNAL:
        return bool(request.run and request.run.may_have_run)
    # There is seldom any, and this takes a fraction of the time to ask.
    if not sql.first(Request, may_have_run=True, owner_id=request.owner_id, only="id", limit=1):
        return False
    same_call = Q(fingerprint=request.fingerprint) | Q(original_arguments=request.arguments)
    doubted = Request.objects.filter(same_call, may_have_run=True, owner=request.owner_id, tool=request.tool)
    latest = doubted.filter(run=None, activity=request.activity).only("status").order_by("created_at").last()
    return latest is not None and latest.action_status in (ActionStatus.NOT_STARTED, ActionStatus.SKIPPED)


def description(request: Request, items: list[Item]) -> dict[str, Any]:
    """What an event holds of the request."""
    return {
        "summary": request.summary,
        "arguments": request.arguments,
        "preview": request.preview,
        **({"evidence": [caption_of(item) for item in items]} if items else {}),
        "reason": request.reason,
        "context": request.context,
        "on_behalf_of": request.on_behalf_of,
        "editable": request.editable,
        "redact": request.redact,
        **stages.terms_for_event(request),
        **({"may_have_run": True} if request.may_have_run else {}),
        # With these, masking a choice later leaves a redaction event, which notifications follow.
        **({"choices": request.schema["enum"]} if "enum" in (request.schema or {}) else {}),
    }
