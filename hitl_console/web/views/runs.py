"""The Runs pages: the list, one run's chat and timeline, and starting, cancelling and retrying."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.contrib import messages
from django.db.models import QuerySet, TextField
from django.db.models.functions import Substr
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base.errors import Conflict, NotFound
from hitl_console.base.values import clean_text
from hitl_console.core import access, pausing, runs
from hitl_console.core.models import ACTIVE, Agent, Run, RunStatus
from hitl_console.core.runs import catalogue, delays, markers, prompts, tracebacks
from hitl_console.streams import event_stream
from hitl_console.web import filtering
from hitl_console.web.decorators import button, form_page, page
from hitl_console.web.forms import repeats
from hitl_console.web.forms.schema_fields import parse_context
from hitl_console.web.live.sessions import load_sign_in
from hitl_console.web.pagination import get_page
from hitl_console.web.presenters import chat, timeline
from hitl_console.web.presenters.suggestions import agent_names

_FILTERS = ("q", "agent", "status")
_CANCELLED_AT_ONCE = 1000
_TIMELINE_ENTRIES = 200


@page()
def run_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    filters = filtering.read_filters(request.GET, _FILTERS)
    rows = (
        _matching(actor, filters)
        .select_related("owner")
        .only(*delays.COLUMNS, "created_at", "finished_at", "erased_at", "owner__username")
        .annotate(headline=Substr("input", 1, 200, output_field=TextField()))
    )
    found = get_page(rows, "/runs/", {**filters, "after": request.GET.get("after", "")}, newest_first=True)
    cancellable = _cancellable(actor, filters)
    workers = list(catalogue.live_workers())
    paused = pausing.paused_agents()
    ended = [run for run in found.rows if not run.is_active]
    in_doubt = set(markers.unreported_in(ended).values_list("run", flat=True))
    failed = timeline.count_failed_calls(ended)
    listed = [
        (run, delays.delay_of(run, workers, paused), run.pk in in_doubt, failed[run.pk]) for run in found.rows
    ]
    context = {
        "runs": listed,
        "watches_workers": any(delay or run.status == RunStatus.QUEUED for run, delay, *_ in listed),
        "filters": filters,
        "query": urlencode(filters),
        "newer": found.earlier,
        "older": found.later,
        "agents": agent_names(actor),
        "statuses": RunStatus.choices,
        "cancellable": cancellable.count(),
        "newest": cancellable.order_by("-created_at").values_list("pk", flat=True).first(),
    }
    return render(request, "runs/list.html", context)


@page()
def run_page(request: HttpRequest, actor: Actor, run_id: UUID) -> HttpResponse:
    run = access.get_run(actor, run_id)
    workers = list(catalogue.live_workers())
    turns = chat.list_turns(actor, run, workers)
    last = None if "all" in request.GET else _TIMELINE_ENTRIES
    raised = tracebacks.read(actor, run)
    entries = timeline.with_details(actor, run, timeline.list_entries(actor, run, last=last), raised)
    context = {
        "run": run,
        "turns": turns,
        "conversation": " ".join(str(turn.run.pk) for turn in turns),
        "left_out": sum(turn.is_left_out for turn in turns),
        "is_acting": run.is_active and markers.unreported_in([run]).exists(),
        "entries": entries,
        "shortened": len(entries) == last,
        "failed_calls": timeline.count_failed_calls([run])[run.pk],
        "usage": timeline.total_usage(run),
        "unanswered": prompts.unanswered(actor, run),
        "traceback": run.error and raised.get(tracebacks.OF_THE_RUN),
        "took": run.finished_at and run.finished_at - run.created_at,
        "scripted": Agent.objects.filter(name=run.agent, scripted=True).exists(),
        "may_control": access.may_control(actor, run),
        "may_follow_up": access.owns(actor, run),
        "must_answer": any(turn.asks_requester for turn in turns),
        "has_worker": bool(workers),
        "watches_workers": any(turn.delay or turn.run.status == RunStatus.QUEUED for turn in turns),
    }
    return render(request, "runs/run.html", context)


@page(Role.AUDITOR)
def prompt(request: HttpRequest, actor: Actor, run_id: UUID) -> HttpResponse:
    run, key = access.get_run(actor, run_id), clean_text(request.GET.get("step", ""), "step")
    blocks = prompts.read(actor, run, key)
    context = {
        "tools": [block for block in blocks if block.kind == "tool"],
        "parts": [block for block in blocks if block.kind != "tool"],
    }
    return render(request, "runs/prompt.html", context)


@page(methods=("GET",))
def events(request: HttpRequest, actor: Actor, run_id: UUID) -> HttpResponseBase:
    session_key = request.session.session_key or ""

    def recheck() -> None:
        if not (sign_in := load_sign_in(session_key)):
            raise NotFound("run")
        chat.get_streamed_run(sign_in.actor, run_id)

    run = chat.get_streamed_run(actor, run_id)
    return event_stream(
        request,
        run,
        actor=actor,
        recheck=recheck,
        thread_id=str(run.conversation_id),
        run_id=str(run.pk),
        after=request.headers.get("Last-Event-ID", ""),
    )


@form_page(Role.REQUESTER)
def start(request: HttpRequest, actor: Actor) -> HttpResponse:
    if request.method == "GET":
        return _start_page(request)
    return _start_once(
        request,
        actor,
        agent=request.POST.get("agent", ""),
        input=request.POST.get("input", ""),
        context=parse_context(request.POST.get("context", "")),
        on_behalf_of=request.POST.get("on_behalf_of", ""),
    )


@button(Role.REQUESTER)
def follow_up(request: HttpRequest, actor: Actor, run_id: UUID) -> HttpResponse:
    earlier = access.get_run(actor, run_id)
    text = clean_text(request.POST.get("input", ""), "input", required=True)
    return _start_once(
        request,
        actor,
        agent=earlier.agent,
        input=text,
        conversation_id=earlier.conversation_id,
        while_waiting=True,
    )


@button()
def cancel(request: HttpRequest, actor: Actor, run_id: UUID) -> HttpResponse:
    return redirect("run", runs.cancel_run(actor=actor, run_id=run_id).pk)


@button()
def retry(request: HttpRequest, actor: Actor, run_id: UUID) -> HttpResponse:
    return redirect("run", runs.retry_run(actor=actor, run_id=run_id).pk)


@button(Role.REQUESTER)
def cancel_matching(request: HttpRequest, actor: Actor, newest: UUID) -> HttpResponse:
    """Cancel the active runs that match the filters.

    Runs created after `newest` are left alone: they were not in the count that the user confirmed.
    """
    filters = filtering.read_filters(request.GET, _FILTERS)
    counted = _cancellable(actor, filters).filter(created_at__lte=access.get_run(actor, newest).created_at)
    cancelled = []
    for run_id in list(counted.values_list("pk", flat=True)[:_CANCELLED_AT_ONCE]):
        with suppress(Conflict):  # The run has ended in the meantime.
            cancelled.append(runs.cancel_run(actor=actor, run_id=run_id).pk)
    rest = f" {left:,} remain: cancel again for those." if (left := counted.count()) else ""
    messages.success(request, f"Cancelled {len(cancelled):,} run{'s' * (len(cancelled) != 1)}.{rest}")
    if in_doubt := markers.unreported_in(cancelled).values("run").distinct().count():
        messages.warning(
            request, f"In {in_doubt:,} of them, an action had started and may have taken effect."
        )
    return redirect(f"{reverse('runs')}?{urlencode(filters)}")


def _start_page(request: HttpRequest) -> HttpResponse:
    agents, wanted = list(Agent.objects.order_by("name")), request.GET.get("agent", "").strip()
    context = {
        "agents": agents,
        "served": catalogue.served_agents(),
        "wanted": wanted,
        "form_key": repeats.new_form_key(),
        "chosen": next((agent for agent in agents if agent.name.lower() == wanted.lower()), None),
    }
    return render(request, "runs/start.html", context)


def _matching(actor: Actor, filters: Mapping[str, str]) -> QuerySet[Run]:
    exact = {name: value for name, value in filters.items() if name != "q"}
    return access.visible_runs(actor).filter(
        filtering.search_condition(filters.get("q", ""), ["input"]), **exact
    )


def _cancellable(actor: Actor, filters: Mapping[str, str]) -> QuerySet[Run]:
    active = _matching(actor, filters).filter(status__in=ACTIVE)
    if actor.has(Role.ADMIN):
        return active
    return active.filter(owner=actor.user_id) if actor.has(Role.REQUESTER) else active.none()


def _start_once(request: HttpRequest, actor: Actor, **fields: Any) -> HttpResponse:
    run_id = repeats.create_once(request, actor, lambda: runs.start_run(actor=actor, **fields))
    return JsonResponse({"go": reverse("run", args=[run_id])})
