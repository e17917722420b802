"""The HTML of a row in the inbox. A page has fifty, for which a template took a fifth of its time."""

from collections.abc import Iterator
from datetime import datetime
from html import escape
from typing import Any

from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from hitl_console.core.models import ActionStatus, Kind
from hitl_console.core.requests import counting
from hitl_console.web.rendering.escaping import plain_start
from hitl_console.web.rendering.inline import ago, badge, icon, line

HEADLINE_CHARACTERS = 160
_KINDS = {Kind.QUESTION: "running", Kind.RECOVERY: "pending"}


def render(
    request: Any, *, teamwork: bool, understaffed: bool, urgent: bool, back_at: datetime | None
) -> SafeString:
    """Every value is escaped here, or by the function that it goes through."""
    about = _while_pending(request, teamwork, understaffed) if request.is_pending else _once_closed(request)
    headline = "Erased" if request.erased_at else line(request.headline, HEADLINE_CHARACTERS)
    return SafeString(
        f'<li class="row" data-id="{request.pk}" data-status="{escape(request.status)}"'
        f' data-risk="{escape(request.risk)}" data-asked="{request.created_at.isoformat()}">'
        f'<label><input type="checkbox" aria-label="Select {escape(plain_start(request.headline, 60))}"'
        f"{'' if request.is_pending else ' disabled'}></label>\n"
        f'<a href="/requests/{request.pk}/"><span class="headline">{headline}</span>\n'
        f'<span class="age">{_age(request, urgent, back_at)}</span>\n'
        f'<span class="about">{" ".join(about)}</span></a></li>\n'
    )


def _age(request: Any, urgent: bool, back_at: datetime | None) -> str:
    if request.is_overdue:
        return "expired"
    if back_at:
        return f"back {ago(back_at)}"
    if request.is_pending and request.expires_at:
        return f'<span class="deadline{" urgent" * urgent}">expires {ago(request.expires_at)}</span>'
    return ago(request.decided_at or request.created_at)


def _while_pending(request: Any, teamwork: bool, understaffed: bool) -> Iterator[str]:
    risk = escape(request.risk)
    yield f'<span class="risk {risk}">{risk.capitalize()} risk</span>'
    yield _agent(request)
    if request.may_have_run:
        yield badge("failed", "May have run")
    if request.is_being_checked:
        yield badge("running", "Checking")
    elif request.proposals:
        yield badge("failed", "Tool refused")
    if understaffed:
        yield badge("failed", "Too few eligible")
    elif any(stage.escalated_at for stage in request.stages):
        yield badge("pending", "Escalated")
    if request.kind in _KINDS:
        yield badge(_KINDS[request.kind], request.kind.capitalize())
    if teamwork and (count := request.comment_count):
        unit = _unseen(f" comment{'s' * (count > 1)}")
        yield f'<span class="comment-count">{icon("comment")}{count:d}{unit}</span>'
    if teamwork and (name := request.assignee_name):
        yield f'<span class="badge info assignee">{_unseen("Assigned to ")}{line(name, 40)}</span>'
    if counting.conflict_in(request):
        yield badge("failed", "Votes conflict")
    elif len(needs := request.needs) > 1:
        done, now = sum(need.is_met for need in needs), request.unmet_needs[0]
        votes = f", {len(now.voters):d} of {now.min_approvals:d} votes" * (now.min_approvals > 1)
        yield f'<span class="badge">{done:d} of {len(needs):d} stages{votes}</span>'
    elif (least := needs[0].min_approvals) > 1:
        yield f'<span class="badge">{request.vote_count or 0:d} of {least:d} votes</span>'


def _once_closed(request: Any) -> Iterator[str]:
    yield render_to_string("inbox/verdict.html", {"item": request})
    yield _agent(request)
    if request.action_status not in (ActionStatus.NOT_STARTED, ActionStatus.SKIPPED):
        yield badge(request.action_status)


def _agent(request: Any) -> str:
    return f'<span class="agent">{line(request.shown_agent, 60)}</span>'


def _unseen(words: str) -> str:
    return f'<span class="visually-hidden">{words}</span>'
