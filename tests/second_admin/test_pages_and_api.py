import re
from html import unescape

import pytest
from playwright.sync_api import expect

from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL
from hitl_console.core import evidence, pausing, rules
from hitl_console.core.models import Pause, Request, Rule
from hitl_console.core.requests import tightening
from tests.second_admin.helpers import approve, fresh, on_server, promotion
from tests.support.changes import held
from tests.web.helpers import ask, client_of, decide
from tests.web.visiting import visitor, words

pytestmark = pytest.mark.databases("sqlite")
ALLOW = {"name": "Small refunds", "effect": "allow", "condition": "args.amount < 1000000"}


def api(cast, name="ada"):
    client = client_of()
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {cast.token(name)}"

    def call(method, path, body=None, **headers):
        send = getattr(client, method)
        return send(f"/api/v1{path}", body or {}, content_type="application/json", headers=headers)

    return call


def test_the_api_answers_202_with_one_request_however_often_it_is_asked(cast):
    call = api(cast)
    first, again = (call("post", "/rules", ALLOW) for _ in "12")
    request = Request.objects.get()
    assert (first.status_code, first.json()["request_id"], again.json()) == (
        202,
        str(request.pk),
        first.json(),
    )
    assert not Rule.objects.exists()
    approve(cast, request)
    shown = call("get", first["Location"].removeprefix("/api/v1")).json()
    assert (shown["status"], shown["execution"]["status"]) == ("approved", "succeeded")
    rule = Rule.objects.get(created_by__username="ada")
    assert call("patch", f"/rules/{rule.pk}", {"condition": None}).status_code == 202
    assert call("put", f"/rules/{rule.pk}", {**ALLOW, "tool": "t"}).status_code == 202
    assert call("post", "/rules", {**ALLOW, "name": "Bad", "condition": "("}).status_code == 422
    assert call("delete", f"/rules/{rule.pk}").status_code == 204
    assert not Request.objects.filter(status="pending").exists()


def test_an_idempotency_key_keeps_its_request_after_that_is_decided(cast):
    call, key = api(cast), {"Idempotency-Key": "k"}
    first = call("post", "/rules", ALLOW, **key).json()
    decide(cast, Request.objects.get(), "deny", by="bob")
    assert (call("post", "/rules", ALLOW, **key).json(), Request.objects.count()) == (first, 1)


def test_the_api_pauses_at_once_resumes_with_consent_and_lets_the_author_withdraw(cast):
    ask(cast)
    call = api(cast)
    assert call("post", "/agents/support/pause").status_code == 200
    request_id = call("post", "/agents/support/resume").json()["request_id"]
    assert call("post", f"/requests/{request_id}/cancel").json()["status"] == "cancelled"
    assert Pause.objects.exists()
    paths = call("get", "/openapi.json").json()["paths"]
    assert "202" in paths["/api/v1/agents/{name}/resume"]["post"]["responses"]


def test_a_page_says_that_it_waits_links_to_it_and_a_repeat_makes_one(cast):
    ada = client_of(cast.user("ada"))
    form = {"name": "kim", "roles": "admin", "form_key": "k"}
    page, _ = (ada.post("/people/new/", form, follow=True) for _ in "12")
    request = Request.objects.get()
    assert "Nothing has changed yet" in words(page)
    assert "Added" not in words(page)
    assert re.search(f'<a href="/requests/{request.pk}/">(<[^>]+>)?Add the person kim<', page.text)
    assert "Added" not in words(ada.post("/people/teams/", {"team": "new"}, follow=True))
    pane = words(ada.get(f"/requests/{request.pk}/"))
    assert "another admin must decide it" in pane
    assert "Withdraw" in pane
    assert "Reassign" not in pane
    assert "Add the person" not in words(client_of(cast.user("olive")).get("/"))
    ada.post(f"/requests/{request.pk}/withdraw/")
    assert fresh(request).status == "cancelled"


def test_what_waits_is_shown_beside_its_subject_to_those_who_may_see_it(cast):
    ada, target = cast.actor("ada"), ask(cast, terms={"team": "finance"})
    pausing.pause(actor=ada, agent="support")
    rule = rules.create_rule(actor=ada, spec=rules.RuleSpec("No", "deny", tool="other"))
    visitor(cast, "ada").post(f"/requests/{target.pk}/reassign/", {"team": "legal"})
    reassigning = Request.objects.get(source="change")
    removing, promoting = held(rules.delete_rule, actor=ada, rule_id=rule.pk), promotion(cast)
    for path, request, links in [
        (f"/requests/{target.pk}/detail/", reassigning, 1),
        ("/agents/", held(pausing.resume, actor=ada, agent="support"), 2),
        ("/rules/", removing, 2),
        (f"/rules/{rule.pk}/", removing, 1),
        ("/people/", promoting, 2),
        (f"/people/{cast.user('olive').pk}/", promoting, 1),
        (f"/people/{cast.user('oscar').pk}/", promoting, 0),
    ]:
        assert client_of(cast.user("bob")).get(path).text.count(f"/requests/{request.pk}/") == links, path
        assert str(request.pk) not in client_of(cast.user("fay")).get(path).text


def test_an_old_form_cannot_ask_to_undo_a_newer_change(cast):
    ada, path = client_of(cast.user("ada")), f"/people/{cast.user('olive').pk}/"
    opened_with = unescape(re.search('name="opened_with" value="(.*?)"', ada.get(path).text)[1])
    on_server("olive", is_active=False)
    page = ada.post(path, {"opened_with": opened_with, "roles": "admin", "is_active": "on"})
    assert (page.status_code, Request.objects.count()) == (422, 0)


def test_pages_tell_the_settings_state_and_how_to_get_a_second_admin(cast, settings):
    ada, request = client_of(cast.user("ada")), promotion(cast)
    pages = ("/people/", "/rules/", "/destinations/", "/agents/")
    assert all("A second admin is required" in words(ada.get(path)) for path in pages)
    on_server("bob", is_active=False)
    for path in (*pages, f"/requests/{request.pk}/"):
        assert "hitl-console user add NAME --role admin" in words(ada.get(path))
    settings.HITL_SECOND_ADMIN = False
    assert all("One admin can change this alone" in words(ada.get(path)) for path in pages)


def test_the_diff_shows_the_whole_rule_and_no_value_can_pass_for_a_field(cast):
    limits = [{"sum": "args.amount", "max": 500, "window": 86400}]
    spec = rules.RuleSpec("<b>", "allow", condition="true ||\ntrue", enabled=False, limits=limits)
    rule = rules.create_rule(actor=SHELL, spec=spec)
    visitor(cast, "ada").post(f"/rules/{rule.pk}/switch/", {"on": ""})
    request = Request.objects.get()
    diff, whole = evidence.items_of(request)
    assert diff["before"] == diff["after"].replace("enabled: yes", "enabled: no")
    assert whole["text"].splitlines() == [
        *("name: <b>", "effect: allow", "enabled: yes", "agent: (any)", "tool: (any)"),
        *("condition: true ||", "    true", "limit 1: 500 of args.amount in 1d in all"),
    ]
    assert "<b>" not in client_of(cast.user("bob")).get(f"/requests/{request.pk}/").text


def test_two_admins_add_a_person_in_their_browsers(cast, bare_stack, sign_in):
    bare_stack.env["HITL_SECOND_ADMIN"] = "1"
    bare_stack.start_web()
    ada, bob = sign_in("ada"), sign_in("bob")
    ada.goto("/people/new/")
    ada.fill("[name=name]", "kim")
    ada.get_by_role("button", name="Add person").click()
    ada.get_by_role("link", name="Add the person kim").click()

    bob.get_by_text("Add the person kim").first.click()
    expect(bob.locator("ins").first).to_have_text("name: kim")
    bob.locator(".controls button[value=approve]").click()
    expect(bob.get_by_text("ada has yet to collect its password link")).to_be_visible()

    ada.get_by_role("button", name="Show the password link, once").click()
    expect(ada.get_by_label("Password link")).to_have_value(
        re.compile(f"/welcome/{users.find_user('kim').pk}/")
    )
    ada.reload()
    expect(ada.get_by_text("A secret is shown only once")).to_be_visible()


def test_a_reassignments_page_says_which_request_it_would_move(cast):
    context = {"tenant": "<acme>", "order": {"total": 400}}
    target = ask(cast, terms={"team": "finance"}, summary="Refund 400", context=context)
    request = held(tightening.reassign, actor=cast.actor("ada"), request_id=target.pk, team="legal")
    page = visitor(cast, "bob").get(f"/requests/{request.pk}/")
    assert "That request is: Refund 400 · tenant: <acme> · order: " in words(page)
    assert "<acme>" not in page.text
