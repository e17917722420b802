"""The History pages: the decisions, the event log, their exports, one entry and one request's story."""

from collections.abc import AsyncIterator, Iterator
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from asgiref.sync import sync_to_async
from django.db.models import Q
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import render

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.audit import export, formats, query, sealing, verifications
from hitl_console.base import clock
from hitl_console.base.db import release_connection
from hitl_console.base.errors import NotFound
from hitl_console.core import access, shared_runs
from hitl_console.core.access import sees_notes
from hitl_console.core.history import export as decisions_export
from hitl_console.core.history.query import matching
from hitl_console.core.history.records import records_of
from hitl_console.core.models import ActionStatus
from hitl_console.core.requests.assignments import TEAMWORK_EVENTS
from hitl_console.web.decorators import form_page, page
from hitl_console.web.forms.base import render_form
from hitl_console.web.forms.history import DecisionsForm, EventsForm, HistoryForm
from hitl_console.web.pagination import PAGE_ROWS, get_page
from hitl_console.web.presenters.audit_entries import Entry, build_entries
from hitl_console.web.presenters.decision_rows import DecisionRow
from hitl_console.web.presenters.suggestions import history_suggestions

_NOT_LISTED = ("preview", "schema", "context", "raw_arguments", "raw_context", "raw_texts", "before_edit")


@page(Role.OPERATOR, Role.AUDITOR)
def decisions(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = DecisionsForm(request.GET)
    found: dict[str, Any] = {}
    if form.is_valid():
        with form.catch_problems():
            matches = matching(actor, form.decision_filter())
            rows = matches.rows.defer(*_NOT_LISTED).prefetch_related("owner")
            listed = get_page(rows, request.path, request.GET.dict(), newest_first=True, by="date")
            found["rows"] = [DecisionRow(record) for record in records_of(listed.rows)]
            found["newer"], found["older"] = listed.earlier, listed.later
            found["total"], found["has_more"] = matches.total()
    return _render_list(request, actor, "decisions.html", form, **found)


@page(Role.AUDITOR)
def events(request: HttpRequest, actor: Actor) -> HttpResponse:
    def link(before: int | None) -> str:
        wanted = {**request.GET.dict(), "before": before}
        kept = {name: value for name, value in wanted.items() if value}
        return f"{request.path}?{urlencode(kept)}".rstrip("?")

    form = EventsForm(request.GET)
    found: dict[str, Any] = {}
    if form.is_valid():
        with form.catch_problems():
            wanted, cursor = form.event_filter(), form.cleaned_data["before"]
            listed, older = query.page(wanted, limit=PAGE_ROWS, cursor=cursor, newest_first=True)
            found = {"rows": [Entry(event) for event in listed], "older": older and link(older)}
            if cursor is not None:
                found["newer"] = link(query.cursor_of_newer_page(wanted, limit=PAGE_ROWS, cursor=cursor))
    return _render_list(request, actor, "events.html", form, **found)


@page(Role.OPERATOR, Role.AUDITOR)
def download_decisions(request: HttpRequest, actor: Actor, format: str) -> HttpResponseBase:
    form = DecisionsForm(request.GET)
    if form.is_valid():
        with form.catch_problems():
            matches = matching(actor, form.decision_filter())
            return _download("decisions", format, decisions_export.export(actor, matches, format))
    return _render_list(request, actor, "decisions.html", form)


@page(Role.AUDITOR)
def download_events(request: HttpRequest, actor: Actor, format: str) -> HttpResponseBase:
    form = EventsForm(request.GET)
    if form.is_valid():
        with form.catch_problems():
            return _download("history", format, export.export(query.scan(form.event_filter()), format))
    return _render_list(request, actor, "events.html", form)


@form_page(Role.AUDITOR)
def verification(request: HttpRequest, actor: Actor) -> HttpResponse:
    if request.method == "POST":
        verifications.start(actor)
    return render(request, "admin/parts/verification.html", {"verified": verifications.status()})


def _render_list(
    request: HttpRequest, actor: Actor, template: str, form: HistoryForm, **found: Any
) -> HttpResponse:
    chosen = {name: value for name in form.fields if (value := request.GET.get(name))}
    return render_form(
        request,
        template,
        form,
        filtered=chosen.keys() - {"zone", "before"},
        # The filters that go along to the other list.
        shared=urlencode({name: value for name, value in chosen.items() if name in HistoryForm.base_fields}),
        suggestions=history_suggestions(actor),
        verified=verifications.status() if actor.has(Role.AUDITOR) else None,
        **found,
    )


def _download(name: str, format: str, pieces: Iterator[str]) -> StreamingHttpResponse:
    return StreamingHttpResponse(
        _as_async_iterator(pieces),
        content_type=formats.MEDIA_TYPES[format],
        headers={"Content-Disposition": f'attachment; filename="{name}-{clock.now():%Y-%m-%d}.{format}"'},
    )


async def _as_async_iterator(pieces: Iterator[str]) -> AsyncIterator[str]:
    """Wrap the iterator, because under ASGI Django reads a synchronous one to its end before sending."""

    def read() -> str | None:
        try:
            return next(pieces, None)
        finally:
            release_connection()

    while (piece := await sync_to_async(read)()) is not None:
        yield piece


@page(Role.AUDITOR)
def entry(request: HttpRequest, actor: Actor, seq: int) -> HttpResponse:
    if event := sealing.events().filter(seq=seq).first():
        return render(request, "admin/entry.html", {"entry": Entry(event)})
    raise NotFound("entry")


@page()
def story(request: HttpRequest, actor: Actor, request_id: UUID) -> HttpResponse:
    subject = access.get_request(actor, request_id)
    about = Q(request_id=subject.pk)
    if subject.run and not shared_runs.among(actor, [subject.run]):
        about |= Q(run_id=subject.run_id, request_id=None)
    if not sees_notes(actor):
        about &= ~Q(kind__in=TEAMWORK_EVENTS)
    told = sealing.events().filter(about).order_by("seq")
    entries = build_entries(told, with_notes=sees_notes(actor), story_of=subject.kind)
    [record] = records_of([subject])
    context: dict[str, Any] = {"subject": subject, "entries": entries, "row": DecisionRow(record)}
    context["lacks_result"] = record.action in (
        ActionStatus.NOT_STARTED,
        ActionStatus.SKIPPED,
        ActionStatus.UNKNOWN,
    )
    return render(request, "admin/story.html", context)
