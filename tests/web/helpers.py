"""Ways to drive the admin pages and to look at what they leave behind."""

import re
import warnings
from html import unescape

from django.test import Client
from django.utils.html import strip_tags

from hitl_console.accounts.sign_in import signed_in_recently
from hitl_console.audit import sealing
from hitl_console.base import db, encryption
from hitl_console.core.outside import asking
from hitl_console.core.requests import deciding
from hitl_console.core.terms import declared_terms


def client_of(user=None):
    client = Client()
    if user:
        client.force_login(user)
    return client


def downloaded(response):
    assert response.status_code == 200
    with warnings.catch_warnings():
        # Under the test client, Django reads an asynchronous stream through its synchronous bridge.
        warnings.filterwarnings("ignore", "StreamingHttpResponse must consume asynchronous iterators")
        return b"".join(response).decode()


def table_of(page):
    """The text of each cell of the page's table, row by row."""
    rows = [re.findall(r"<td.*?</td>", row, re.S) for row in page.text.split("<tr>")]
    return [
        [" ".join(unescape(strip_tags(cell.replace("</p>", " "))).split()) for cell in row]
        for row in rows
        if row
    ]


def ask(cast, arguments=None, *, tool="Billing", activity="refund", terms=None, **options):
    """A request from an agent that runs elsewhere."""
    return asking.ask(
        actor=cast.actor("rita"),
        agent=options.pop("agent", "support"),
        tool=tool,
        activity=activity,
        arguments=arguments or {"amount": 30},
        terms=declared_terms(**(terms or {})),
        **options,
    )


def decide(cast, request, action="approve", *, by="olive", **extras):
    request.refresh_from_db()
    return deciding.decide(
        actor=cast.actor(by), request_id=request.pk, action=action, version=request.version, **extras
    )


def events(kind):
    return list(sealing.events().filter(kind=kind).order_by("seq"))


def tables_holding(*texts, with_key=True):
    """Every table, whoever added it, in which a reader with the data key, or without, finds a text."""
    with db.connection().cursor() as cursor:
        found = set()
        for table in db.connection().introspection.table_names():
            cursor.execute(f'SELECT * FROM "{table}"')
            cells = [cell for row in cursor.fetchall() for cell in row]
            if with_key:
                cells = [encryption.decrypt(cell) if isinstance(cell, str) else cell for cell in cells]
            stored = repr(cells).lower()
            if any(text.lower() in stored for text in texts):
                found.add(table)
    return found


def is_signed_in(client):
    return client.get("/tokens/").status_code == 200


def is_recent(client):
    return signed_in_recently(client.get("/tokens/").wsgi_request)
