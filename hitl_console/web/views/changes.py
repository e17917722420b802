"""What its author does with a change that takes a second admin: withdraw it, or collect what it made."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.core import access, second_admin
from hitl_console.core.outside import claims
from hitl_console.web.decorators import button


@button(Role.ADMIN)
def withdraw(request: HttpRequest, actor: Actor, request_id: UUID) -> HttpResponse:
    return JsonResponse({"status": claims.withdraw(actor=actor, request_id=request_id).status})


@button(Role.ADMIN)
def collect_secret(request: HttpRequest, actor: Actor, request_id: UUID) -> HttpResponse:
    item = access.get_request(actor, request_id)
    name, secret = second_admin.collect_secret(actor=actor, request_id=request_id)
    return render(request, "changes/secret.html", {"item": item, "name": name, "secret": secret})
