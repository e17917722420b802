"""Approving or denying several requests at once: a review step, then the decision."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import UUID

from django.db.models import Q
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.template.loader import render_to_string

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base import clock
from hitl_console.base.errors import NotFound, Problem, invalid_field
from hitl_console.base.values import digest
from hitl_console.core import access, evidence, parts
from hitl_console.core.inbox import listing, orders
from hitl_console.core.models import Kind, Request, Risk
from hitl_console.core.requests import bulk, closing, counting, progress, proposals
from hitl_console.core.requests.warnings import RequestWarning, warnings_for
from hitl_console.web import filtering
from hitl_console.web.decorators import button
from hitl_console.web.forms.base import read_version
from hitl_console.web.pagination import PAGE_ROWS
from hitl_console.web.presenters import bulk_table, inbox_list, request_detail
from hitl_console.web.templatetags import ui

_MAX_IN_BULK = 200


@dataclass
class _Line:
    """One request in a bulk decision. `obstacle` says why it cannot be included, if it cannot."""

    id: UUID
    item: Request | None
    obstacle: str = ""
    warnings: list[RequestWarning] = field(default_factory=list)

    @property
    def still_needed(self) -> str:
        return progress.still_needed(self.item) if self.item else ""


@button(Role.OPERATOR)
def review_many(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Review the requests with these ids, or one page of all that are `matching` some filters."""
    data, action = request.POST, request.POST.get("action", "")
    ids, later = _page_of_matches(actor, data) if "matching" in data else (_ids(data), "")
    # Drafts are kept in the browser, so the page says which requests have one.
    lines = _lines(actor, ids, action, filtering.parse_uuids(data.getlist("drafted")))
    ready = [line.item for line in lines if line.item and not line.obstacle]
    context = {
        "action": action,
        "tables": bulk_table.make_tables(ready, {line.id: line.warnings for line in lines}),
        "ready": len(ready),
        "left_out": [line for line in lines if line.obstacle],
        "reasons": request_detail.recent_reasons(actor),
        "ids": ids,
        # What was typed for one selection must not come back in another.
        "selection": digest(sorted(map(str, ids)))[:16],
        "page": data.get("page"),
        "next": later,
    }
    return render(request, "inbox/bulk_review.html", context)


@button(Role.OPERATOR)
def decide_many(request: HttpRequest, actor: Actor) -> HttpResponse:
    data, action = request.POST, request.POST.get("action", "")
    feedback, note = data.get("feedback", ""), data.get("note", "")
    lines = _lines(actor, _ids(data), action)
    ready = {line.id: line for line in lines if not line.obstacle}
    seen = [(each, read_version(data.get(f"version-{each}", "0"))) for each in ready]
    results = bulk.decide_many(actor=actor, seen=seen, action=action, feedback=feedback, note=note)
    for request_id, result in results.items():
        line = ready[request_id]
        if isinstance(result, Problem):
            line.obstacle, line.warnings = result.message, result.extra.get("warnings", [])
        else:
            line.item = result
    context = {
        # What was not decided comes first, where it is seen.
        "lines": sorted(lines, key=lambda line: not line.obstacle),
        "done": sum(not line.obstacle for line in lines),
        "unseen": len(filtering.parse_uuids(data.getlist("unseen"))),
    }
    return render(request, "inbox/bulk_result.html", context)


def _ids(data: QueryDict) -> list[UUID]:
    ids = list(dict.fromkeys(each for text in data.getlist("id") for each in filtering.parse_uuids([text])))
    if len(ids) > _MAX_IN_BULK:
        raise invalid_field("id", f"Tick at most {_MAX_IN_BULK} requests, or select all that match.")
    return ids


def _page_of_matches(actor: Actor, data: QueryDict) -> tuple[list[UUID], str]:
    """The ids of one page, and the cursor of the next. The order stays as it was when they were selected."""
    try:
        as_of = min(datetime.fromisoformat(data.get("as_of", "")).astimezone(UTC), clock.now())
    except (ValueError, OverflowError):
        raise invalid_field("as_of", "This selection is damaged. Select the requests again.") from None
    filters = filtering.read_filters(QueryDict(data.get("matching")), inbox_list.FILTERS)
    unticked = filtering.parse_uuids(data.get("except", "").split(","))
    wanted = inbox_list.read_filter(actor, filters).narrowed(Q(created_at__lte=as_of) & ~Q(pk__in=unticked))
    order = inbox_list.read_order(filters, wanted, as_of)
    start = orders.Place.from_cursor(data.get("after"), order)
    places = listing.find(wanted, order, limit=PAGE_ROWS + 1, start=start)
    later = places[PAGE_ROWS - 1].to_cursor() if len(places) > PAGE_ROWS else ""
    return [UUID(place.position.id) for place in places[:PAGE_ROWS]], later


def _lines(actor: Actor, ids: Sequence[UUID], action: str, drafted: Collection[UUID] = ()) -> list[_Line]:
    bulk.check_action(action)
    found = access.visible_requests(actor).select_related("owner").in_bulk(ids)
    warnings = warnings_for(actor, [item for item in parts.load(found.values()) if item.is_pending])
    lines = [_Line(each, found.get(each), warnings=warnings.get(each, [])) for each in ids]
    for line in lines:
        line.obstacle = _obstacle(actor, line, action, has_draft=line.id in drafted)
    return lines


def _obstacle(actor: Actor, line: _Line, action: str, *, has_draft: bool) -> str:
    if (item := line.item) is None:
        return NotFound("request").message
    try:
        closing.require_pending(item)
    except Problem as problem:
        return problem.message
    if item.kind != Kind.APPROVAL:
        return f"A {item.kind} is answered on its own."
    if item.is_change:
        return bulk.IS_CHANGE
    if action == "approve" and item.risk == Risk.HIGH:
        return "High risk is approved one request at a time."
    if refusal := access.refusal(actor, item, action):
        return refusal.message
    if has_draft:
        return "You have an unsent edit, note or denial for it. Open it and decide there."
    if action == "deny":
        return ""
    if item.takes_several and (
        useless := counting.why_useless(item, counting.count(item, action), actor, action)
    ):
        return useless.message
    return bulk.WARNED if line.warnings else _needs_a_look(actor, item)


def _needs_a_look(actor: Actor, item: Request) -> str:
    if item.is_being_checked:
        return "An edit of it is being checked."
    if proposals.refused(item, actor):
        return "The tool refused your edit of it. Open it and decide there."
    shown = [ui.text(item.summary), ui.text(item.preview), ui.value(item.call_name), ui.data(item.arguments)]
    if not _is_whole("".join(shown)):
        return "Part of it is too long to show here. Open it and read it first."
    if not _shows_evidence_whole(evidence.items_of(item)):
        return "Its evidence cannot be shown whole here. Open it and read it first."
    return ""


def _shows_evidence_whole(items: Sequence[evidence.Item]) -> bool:
    if not all(map(bulk_table.fits_a_cell, items)):
        return False
    return not items or _is_whole(render_to_string("inbox/evidence_items.html", {"items": items}))


def _is_whole(html: str) -> bool:
    """Check the rendered HTML, so that this always agrees with what the page truncates or flags."""
    return 'class="cut"' not in html and 'class="codepoint"' not in html
