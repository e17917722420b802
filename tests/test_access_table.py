"""Every kind of caller against every route. A route without a row fails the test."""

import socket
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import pytest
from django.db import transaction
from django.test import Client, override_settings
from django.urls import URLResolver, get_resolver, resolve
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL
from hitl_console.accounts.models import Token, User
from hitl_console.audit.models import Head
from hitl_console.core import runs
from hitl_console.core.models import Image, Rule
from hitl_console.core.outside import claims
from hitl_console.notifications.models import Destination, SlackApp
from tests.support.cast import PASSWORD, PEOPLE
from tests.support.changes import held
from tests.support.engine import refund
from tests.web.helpers import ask, client_of, decide

pytestmark = pytest.mark.databases("sqlite")

# Everything below was started by rita, is for the team finance, and holds this word.
CONTENT = "zanzibar"
ADMIN, OWNER, TEAM, AUDITOR = {"ada"}, {"rita"}, {"fay"}, {"audrey"}
REQUESTERS, OPERATORS, AUDITORS = ADMIN | OWNER | {"rex"}, ADMIN | TEAM | {"lee"}, ADMIN | AUDITOR
DECIDERS, CONTROLLERS, READERS = ADMIN | TEAM, ADMIN | OWNER, ADMIN | OWNER | TEAM | AUDITOR
SIGNED_IN = REQUESTERS | OPERATORS | AUDITORS | {"roleless"}
# "misplaced" is the admin's session at the API, and the admin's token at a page.
ANYONE = SIGNED_IN | {"anonymous", "deactivated", "misplaced"}
NOBODY = set()

APPROVAL, NEW_RUN = {"action": "approve", "version": 1}, {"agent": "puppet", "input": "Hello"}
BULK = {"action": "approve", "id": "{request}", "version-{request}": 1}
CHAT = {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": "Hello"}]}
RULE = {"name": "r", "effect": "deny"}

PAGES = [
    ("GET /", SIGNED_IN),
    ("GET /requests/rows/?have={request}", SIGNED_IN),
    ("GET /requests/count/", SIGNED_IN),
    ("POST /requests/bulk/review/", OPERATORS, BULK),
    ("POST /requests/bulk/", OPERATORS, BULK),
    ("GET /requests/{request}/", READERS),
    ("GET /requests/{request}/detail/", READERS),
    ("POST /requests/{request}/snooze/", DECIDERS | AUDITOR, {"seconds": 60}),
    ("POST /requests/{request}/compare/", READERS),
    ("POST /requests/{request}/decide/", DECIDERS, APPROVAL),
    ("POST /requests/{request}/reveal/", DECIDERS),
    ("POST /requests/{request}/reassign/", ADMIN, {"team": "legal"}),
    ("POST /requests/{change}/withdraw/", ADMIN),
    ("POST /requests/{change}/secret/", NOBODY),  # It takes a recent sign-in.
    ("GET /requests/{change}/", AUDITORS),
    ("POST /requests/{change}/decide/", NOBODY, {"action": "deny", "version": 1}),
    ("GET /requests/{request}/colleagues/", DECIDERS),
    ("POST /requests/{request}/assign/", DECIDERS, {"user": "fay"}),
    ("POST /requests/{request}/comments/", DECIDERS, {"text": "Hello"}),
    ("GET /requests/{request}/images/{image}/", READERS),
    ("GET /runs/{ended}/images/{output}/", READERS),
    ("GET /runs/", SIGNED_IN),
    ("GET /runs/new/", REQUESTERS),
    ("POST /runs/new/", REQUESTERS, NEW_RUN),
    ("POST /runs/cancel-up-to/{run}/", CONTROLLERS),
    ("GET /runs/{run}/", READERS),
    ("GET /runs/{run}/prompt/?step=s0/t0/m0", AUDITORS),
    ("GET /runs/{run}/events/", CONTROLLERS | AUDITOR),
    ("POST /runs/{run}/cancel/", CONTROLLERS),
    ("POST /runs/{ended}/retry/", CONTROLLERS),
    ("POST /runs/{ended}/follow-up/", OWNER, NEW_RUN),
    ("GET /runs/{ended}/erase/", ADMIN),
    ("POST /runs/{ended}/erase/", ADMIN),
    ("GET /runs/{ended}/erase-conversation/", ADMIN),
    ("POST /runs/{ended}/erase-conversation/", ADMIN),
    ("GET /agents/", SIGNED_IN),
    ("POST /agents/pause/", ADMIN, {"agent": "puppet"}),
    ("POST /agents/resume/", ADMIN, {"agent": "puppet"}),
    ("GET /history/", OPERATORS | AUDITORS),
    ("GET /history/decisions.csv", OPERATORS | AUDITORS),
    ("GET /history/decisions.jsonl", OPERATORS | AUDITORS),
    ("GET /history/verification/", AUDITORS),
    ("POST /history/verification/", AUDITORS),
    ("GET /history/events/", AUDITORS),
    ("GET /history/export.csv", AUDITORS),
    ("GET /history/export.jsonl", AUDITORS),
    ("GET /history/entries/1/", AUDITORS),
    ("GET /history/requests/{request}/", READERS),
    ("GET /history/requests/{approved}/erase/", ADMIN),
    ("POST /history/requests/{approved}/erase/", ADMIN),
    ("GET /insights/", OPERATORS | AUDITORS),
    ("GET /rules/", OPERATORS | AUDITORS),
    ("GET /rules/new/", ADMIN),
    ("POST /rules/new/", ADMIN, RULE),
    ("POST /rules/new/", ADMIN, {**RULE, "try": ""}),
    ("GET /rules/{rule}/", ADMIN),
    ("POST /rules/{rule}/", ADMIN, RULE),
    ("POST /rules/{rule}/switch/", ADMIN),
    ("POST /rules/{rule}/delete/", ADMIN),
    ("POST /rules/{standing}/delete/", DECIDERS),
    ("GET /people/", AUDITORS),
    ("GET /people/new/", ADMIN),
    ("POST /people/new/", ADMIN, {"name": "new"}),
    ("GET /people/{user}/", ADMIN),
    ("POST /people/{user}/", ADMIN, {"roles": "admin"}),
    ("POST /people/{user}/link/", ADMIN),
    ("POST /people/{user}/unlink/", ADMIN),
    ("POST /people/{user}/second-factor/", ADMIN),
    ("POST /people/{user}/second-factor/reset/", ADMIN),
    ("POST /people/teams/", ADMIN, {"team": "new"}),
    ("POST /people/teams/{team}/delete/", ADMIN),
    ("GET /tokens/", SIGNED_IN),
    ("POST /tokens/", SIGNED_IN, {"label": "new", "days": 7}),
    ("POST /tokens/{token}/revoke/", CONTROLLERS),
    ("GET /destinations/", AUDITORS),
    ("GET /destinations/new/channel/", ADMIN),
    ("POST /destinations/new/channel/", ADMIN),
    ("GET /destinations/new/webhook/", ADMIN),
    ("POST /destinations/new/webhook/", ADMIN),
    ("GET /destinations/new/slack/", ADMIN),
    ("POST /destinations/new/slack/", ADMIN),
    ("GET /destinations/slack/", AUDITORS),
    ("GET /destinations/slack/connect/", ADMIN),
    ("POST /destinations/slack/connect/", ADMIN),
    ("POST /destinations/slack/disconnect/", ADMIN),
    ("GET /destinations/{destination}/", AUDITORS),
    ("POST /destinations/{destination}/test/", ADMIN),
    ("POST /destinations/{destination}/retry/", ADMIN),
    ("POST /destinations/{destination}/remove/", ADMIN),
    ("GET /destinations/{destination}/rotate/", ADMIN),
    ("POST /destinations/{destination}/rotate/", ADMIN),
    ("POST /destinations/{destination}/end-overlap/", ADMIN),
    ("GET /slack/", SIGNED_IN),
    ("POST /slack/begin/", SIGNED_IN),
    ("POST /slack/finish/", SIGNED_IN),
    ("POST /slack/{owner}/unlink/", CONTROLLERS),
    ("GET /accounts/login/", ANYONE),
    ("POST /accounts/logout/?next=/", ANYONE),
    ("GET /accounts/reauthenticate/", SIGNED_IN),
    ("GET /accounts/password/change/", SIGNED_IN),
    # Nobody is halfway through signing in.
    ("GET /accounts/login/second-factor/", NOBODY),
    ("POST /accounts/login/second-factor/", NOBODY, {"code": "123456"}),
    ("GET /accounts/second-factor/", SIGNED_IN),
    # These lead to "Confirm it is you". tests/accounts/test_second_factor.py goes on from there.
    ("GET /accounts/second-factor/passkey/", SIGNED_IN),
    ("POST /accounts/second-factor/passkey/", SIGNED_IN),
    ("GET /accounts/second-factor/app/", SIGNED_IN),
    ("POST /accounts/second-factor/app/", SIGNED_IN),
    ("POST /accounts/second-factor/recovery-codes/", SIGNED_IN),
    ("POST /accounts/second-factor/1/remove/", SIGNED_IN),
    ("GET {welcome}", ANYONE),
    ("POST /welcome/{user}/guessed/", NOBODY, {"password": PASSWORD, "again": PASSWORD}),
    # No provider is set.
    ("GET /accounts/oidc/login/", NOBODY),
    ("GET /accounts/oidc/reauthenticate/", NOBODY),
    ("GET /accounts/oidc/callback/", NOBODY),
]
API = [
    ("GET /healthz", ANYONE),
    ("GET /readyz", ANYONE),
    ("GET /metrics", AUDITORS),
    ("GET /api/v1/", NOBODY),
    ("GET /api/v1/docs", ANYONE),
    ("GET /api/v1/openapi.json", ANYONE),
    ("GET /api/v1/runs", SIGNED_IN),
    ("POST /api/v1/runs", REQUESTERS, NEW_RUN),
    ("GET /api/v1/runs/{run}", READERS),
    ("GET /api/v1/runs/{run}/events", READERS),
    ("POST /api/v1/runs/{run}/cancel", CONTROLLERS),
    ("POST /api/v1/runs/{ended}/retry", CONTROLLERS),
    ("GET /api/v1/requests", SIGNED_IN),
    ("POST /api/v1/requests", REQUESTERS, {"tool": "t", "arguments": {}}),
    ("GET /api/v1/requests/{request}", READERS),
    ("POST /api/v1/requests/{request}/reveal", DECIDERS),
    ("POST /api/v1/requests/{request}/decision", DECIDERS, APPROVAL),
    ("POST /api/v1/requests/{request}/assign", DECIDERS, {"user": "fay"}),
    ("POST /api/v1/requests/{request}/comments", DECIDERS, {"text": "Hello"}),
    ("GET /api/v1/requests/{request}/images/{image}", READERS),
    ("POST /api/v1/requests/{approved}/start", OWNER),
    ("POST /api/v1/requests/{approved}/cancel", CONTROLLERS),
    ("POST /api/v1/requests/{started}/release", OWNER, {"claim": "c" * 16}),
    ("POST /api/v1/requests/{started}/finish", OWNER),
    ("POST /api/v1/sessions/end", REQUESTERS, {"session": "1"}),
    ("GET /api/v1/audit", AUDITORS),
    ("POST /api/v1/agents/puppet/ag-ui", REQUESTERS, CHAT),
    ("POST /api/v1/agents/puppet/pause", ADMIN),
    ("POST /api/v1/agents/puppet/resume", ADMIN),
    ("GET /api/v1/rules", OPERATORS | AUDITORS),
    ("POST /api/v1/rules", ADMIN, RULE),
    ("GET /api/v1/rules/{rule}", AUDITORS),
    ("GET /api/v1/rules/{standing}", AUDITORS | TEAM),
    ("PUT /api/v1/rules/{rule}", ADMIN, RULE),
    ("PATCH /api/v1/rules/{rule}", ADMIN, {"enabled": False}),
    ("DELETE /api/v1/rules/{rule}", ADMIN),
    ("DELETE /api/v1/rules/{standing}", DECIDERS),
]


@pytest.fixture
def callers(cast):
    """Each caller's session cookie and token."""
    for name, roles in (("roleless", []), ("deactivated", ["admin"])):
        User.objects.create(username=name, roles=roles, password=cast.user("ada").password)
    held = {
        name: (client_of(cast.user(name)).cookies["sessionid"].value, cast.token(name))
        for name in SIGNED_IN | {"deactivated"}
    }
    User.objects.filter(username="deactivated").update(is_active=False)
    return {**held, "anonymous": ("", "")}


@pytest.fixture
def world(cast, engine, callers):
    """What the table's paths name."""
    finance = {"team": "finance"}
    run, ended = (
        engine.start([refund(order=CONTENT), refund(1, CONTENT)], gate=finance, input=CONTENT) for _ in "12"
    )
    runs.cancel_run(actor=cast.actor("rita"), run_id=ended.pk)
    first, request = engine.pending(run)
    engine.decide(first, by="fay", standing=True)
    approved, started = (decide(cast, ask(cast, {"to": CONTENT}, terms=finance), by="fay") for _ in "12")
    claims.start(actor=cast.actor("rita"), request_id=started.pk)
    SlackApp.objects.create()
    with override_settings(HITL_SECOND_ADMIN=True):
        change = held(users.ensure_team, actor=cast.actor("ada"), name="asked for")
    picture = {"position": 0, "media_type": "image/png", "width": 1, "height": 1, "data": CONTENT.encode()}
    # Ours, and never listening: the destination's test goes nowhere.
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unanswered.getsockname()[1]}/"
        rows = {
            **{"run": run, "ended": ended, "request": request, "approved": approved, "started": started},
            "image": Image.objects.create(request=request, **picture),
            "output": Image.objects.create(run=ended, **picture),
            "change": change,
            "standing": Rule.objects.get(run=run),
            "rule": engine.rule("deny", tool="Other"),
            "user": cast.user("oscar"),
            "owner": cast.user("rita"),
            "team": users.ensure_team(actor=SHELL, name="empty"),
            "token": Token.objects.get(user__username="rita"),
            "destination": Destination.objects.create(
                name="hook", medium="webhook", secret_url=address, secret_signing_key="whsec_a2V5", cursor=0
            ),
        }
        welcome = urlsplit(users.password_link(cast.user("oscar"))).path
        yield {"welcome": welcome, **{name: row.pk for name, row in rows.items()}}


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def call(callers, name, is_api, method, path, body):
    """The reply, and whether the call changed anything. Every change is an event."""
    session, token = callers["ada" if name == "misplaced" else name]
    client = Client()
    if is_api == (name == "misplaced"):
        client.cookies["sessionid"] = session
    else:
        client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {token}"
    options = {"content_type": "application/json"} if is_api and method != "GET" else {}
    if path.endswith("/ag-ui"):
        options["headers"] = {"HITL-On-Behalf-Of": "kim"}
    with undone():
        before = Head.objects.get().seq
        response = getattr(client, method.lower())(path, body, **options)
        return response, Head.objects.get().seq != before


def verdict_of(response):
    status = response.status_code
    if status in (401, 403, 404) or (status == 302 and response.url.startswith("/accounts/login/")):
        return "refused"
    return "allowed" if status in (200, 201, 204, 302) else f"status {status}"


@pytest.mark.parametrize("table", [PAGES, API], ids=["pages", "api"])
def test_each_route_serves_exactly_those_whom_the_table_names(world, callers, table):
    faults = []
    for line, allowed, *rest in table:
        method, path = line.format(**world).split()
        body = {
            name.format(**world): value.format(**world) if isinstance(value, str) else value
            for name, value in dict(*rest).items()
        }
        for name in sorted(ANYONE):
            response, changed = call(callers, name, table is API, method, path, body)
            if (verdict := verdict_of(response)) != ("allowed" if name in allowed else "refused"):
                faults.append((line, name, verdict))
            if name not in READERS and not response.streaming and CONTENT in response.text:
                faults.append((line, name, "saw content"))
            # Beyond their own runs, requests, tokens and sessions, outsiders and auditors change nothing.
            is_own_business = "{" not in line and "bulk" not in line
            may_change = (
                method != "GET" and name in allowed and (is_own_business or name in READERS - AUDITOR)
            )
            if changed and not may_change:
                faults.append((line, name, "changed something"))
    assert faults == []


def routes(resolver, prefix=""):
    for entry in resolver.url_patterns:
        route = f"{prefix}{entry.pattern}"
        yield from routes(entry, route) if isinstance(entry, URLResolver) else [route]


def test_every_route_and_every_method_that_changes_something_has_a_row(world, callers):
    methods, examples = {}, {}
    for row in PAGES + API:
        method, path = row[0].format(**world).split()
        route = resolve(urlsplit(path).path).route
        methods.setdefault(route, set()).add(method)
        examples[route] = (row in API, path)
    assert set(routes(get_resolver())) == set(methods)
    for route, (is_api, path) in examples.items():
        for method in {"GET", "POST", "PUT", "PATCH", "DELETE"} - methods[route]:
            response, changed = call(callers, "ada", is_api, method, path, {})
            assert not changed, (method, route)
            assert not is_api or response.status_code in (404, 405), (method, route)


def test_the_socket_admits_the_signed_in_and_tells_only_whom_it_concerns(cast, callers, bare_stack):
    bare_stack.start_web()
    sockets, heard = {}, set()
    with ExitStack() as opened:
        for name in ANYONE:
            session, token = callers["ada" if name == "misplaced" else name]
            headers = (
                {"Authorization": f"Bearer {token}"}
                if name == "misplaced"
                else {"Cookie": f"sessionid={session}"}
            )
            address = f"ws://127.0.0.1:{bare_stack.port}/ws/"
            with suppress(InvalidStatus):
                sockets[name] = opened.enter_context(
                    connect(address, origin=bare_stack.url, additional_headers=headers, proxy=None)
                )
                # Its first message means that it is subscribed.
                sockets[name].recv(60)
        assert set(sockets) == SIGNED_IN

        request = ask(cast, summary=CONTENT, terms={"team": "finance"})
        for name in READERS:
            while str(request.pk) not in sockets[name].recv(60):
                pass
        # A change of access closes the socket, so all that it was ever told can be read.
        for name in SIGNED_IN - READERS:
            users.change_user(
                actor=SHELL, user_id=cast.user(name).pk, roles=[], teams=[], is_active=False, email=""
            )
            with suppress(ConnectionClosed):
                while True:
                    message = sockets[name].recv(60)
                    if str(request.pk) in message or CONTENT in message:
                        heard.add(name)
    assert heard == set()


@pytest.mark.databases("sqlite")
def test_the_table_covers_every_role_and_the_only_socket(database, monkeypatch):
    # Their threads would outlive this test.
    monkeypatch.setattr("hitl_console.base.versions.watch", lambda: None)
    monkeypatch.setattr("hitl_console.core.data_keys.keep_registered", lambda: None)
    from hitl_console.asgi import application
    from hitl_console.web import consumers

    assert {role for name in SIGNED_IN & set(PEOPLE) for role in PEOPLE[name][0]} == set(users.Role.values)
    assert application.application_mapping["websocket"].inner.consumer_class is consumers.PageConsumer
