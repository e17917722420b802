"""Assigning a request, and commenting on it."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from hitl_console.accounts.actors import Actor
from hitl_console.core import access
from hitl_console.core.requests import teamwork
from hitl_console.web.decorators import button, page
from hitl_console.web.forms import repeats


@page()
def colleagues(request: HttpRequest, actor: Actor, request_id: UUID) -> HttpResponse:
    """The menu of people to hand a request to. It is fetched when it opens, as it reads every user."""
    item = access.get_request(actor, request_id)
    if refusal := access.refusal_to_assign(actor, item):
        raise refusal
    names = sorted(teamwork.assignable_names(actor, item), key=lambda name: name != actor.name)
    return render(request, "inbox/colleagues.html", {"item": item, "names": names})


@button()
def assign(request: HttpRequest, actor: Actor, request_id: UUID) -> HttpResponse:
    user, seen_with = request.POST.get("user") or None, request.POST.get("seen_with")
    item = teamwork.assign(actor=actor, request_id=request_id, user=user, seen_with=seen_with)
    return JsonResponse({"status": item.status})


@button()
def comment(request: HttpRequest, actor: Actor, request_id: UUID) -> HttpResponse:
    with repeats.first_time(request, actor) as is_first:
        if is_first:
            teamwork.add_comment(actor=actor, request_id=request_id, text=request.POST.get("text", ""))
    return JsonResponse({"added": is_first})
