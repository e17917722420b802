"""Signed-in visitors, and requests for them to look at."""

import re
from html import unescape

from django.conf import settings
from django.test import Client
from django.utils.html import strip_tags

from hitl_console.accounts.sign_in import PROVED_AT
from hitl_console.base import clock
from hitl_console.core.outside import asking
from hitl_console.core.terms import declared_terms
from hitl_console.web.forms.schema_fields import make_field


def visitor(cast, name, *, recent=True):
    """A client that asks as the page's scripts do, so refusals come as JSON."""
    client = Client(headers={"X-Requested-With": "fetch"})
    client.force_login(cast.user(name))
    session = client.session
    session[PROVED_AT] = clock.now().timestamp() if recent else 0
    session.save()
    return client


def session_cookie(client):
    return {"name": settings.SESSION_COOKIE_NAME, "value": client.session.session_key}


def ask(cast, summary="Refund 50", *, by="rita", tool="Shop", activity="refund", **options):
    """A request with no run, which needs no worker."""
    names = options.keys() & {"risk", "team", "min_approvals", "stages", "expires_in"}
    terms = declared_terms(**{name: options.pop(name) for name in names})
    options.setdefault("arguments", {"order": "A-1", "amount": 50})
    actor = cast.actor(by)
    return asking.ask(actor=actor, tool=tool, activity=activity, summary=summary, terms=terms, **options)


def typed(**texts):
    """Form inputs, by the names of their arguments or fields."""
    return {make_field(name, None, None, required=True).key: text for name, text in texts.items()}


def post_decision(client, request, action="approve", **fields):
    body = {"action": action, "version": request.version, **fields}
    response = client.post(f"/requests/{request.pk}/decide/", body)
    request.refresh_from_db()
    return response


def words(response):
    """What a reader sees, with single spaces."""
    assert response.status_code == 200, response.text
    return re.sub(r"\s+", " ", unescape(strip_tags(response.text)))
