"""What a page answers when a change must wait for a second admin."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect

from hitl_console.accounts.consent import Held
from hitl_console.core import second_admin
from hitl_console.web.http import is_fetch
from hitl_console.web.presenters import waiting_changes


def ask_second_admin(request: HttpRequest, held: Held) -> HttpResponse:
    """Leads to the subject's page, which lists the change with a link to its request."""
    second_admin.ask(held)
    messages.warning(request, "Nothing has changed yet. It waits for another admin to approve it.")
    url = waiting_changes.page_of(held.proposed.subject)
    return JsonResponse({"go": url}) if is_fetch(request) else redirect(url)
