"""A token for one agent. Its user is an admin, who also has work of another agent."""

from uuid import uuid4

import pytest

from hitl_console.accounts import tokens
from hitl_console.accounts.actors import SHELL
from hitl_console.accounts.models import User
from hitl_console.api.application import api
from hitl_console.audit import sealing
from hitl_console.core import pausing
from hitl_console.core.models import Image, Request
from tests.api.calls import refusal
from tests.support.engine import do, puppet_context, refund
from tests.support.evidence import image

on_sqlite = pytest.mark.databases("sqlite")
NOT_ALLOWED = (403, "agent_not_allowed")
CONTENT = "zanzibar"
# These serve the token, with nothing of other agents. Every other route must refuse it below.
LISTS = {("get", "/runs"), ("get", "/requests")}


@pytest.fixture
def bot(caller):
    return caller("ada", agents=["Bot"])


def operations():
    """Each route, with the body that the document gives as its example."""
    document = api.get_openapi_schema(path_prefix="")
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            body = None
            if "requestBody" in operation:
                schema = operation["requestBody"]["content"]["application/json"]["schema"]
                name = schema.get("allOf", [schema])[0]["$ref"].rpartition("/")[2]
                shape = document["components"]["schemas"][name]
                body = shape["examples"][0] | ({"agent": "puppet"} if "agent" in shape["properties"] else {})
            yield method, path, body, [each["name"] for each in operation["parameters"]]


@on_sqlite
def test_every_route_refuses_it_the_work_of_another_agent_and_its_users_powers(engine, admin, decider, bot):
    waiting, ended = (engine.start(refund(order=CONTENT), by="ada", input=CONTENT) for _ in "12")
    question = engine.ask(do("AskUserTool.ask_user", question=CONTENT), by="ada")
    admin.post(f"/runs/{ended.pk}/cancel")
    pending, approved, started = (
        admin.ask(agent="puppet", summary=CONTENT, evidence=[image()]) for _ in "123"
    )
    for each in (approved, started):
        decider.decide(each, "approve")
    assert admin.act(started, "start").status_code == 200
    requests = [engine.request(waiting).pk, question.pk, pending["id"], approved["id"], started["id"]]
    fixed = {"name": "puppet", "rule_id": engine.rule("deny", tool="Other").pk}
    fixed["image_id"] = Image.objects.get(request=pending["id"]).pk
    before, faults, tried = sealing.events().count(), [], set()

    for method, path, body, parameters in operations():
        paths = {
            path.format(run_id=run.pk, request_id=each, **fixed)
            for run in (waiting, ended)
            for each in requests
        }
        for filled in paths:
            tried.add((method, path))
            if (method, path) in LISTS:
                assert bot.everything(filled) == []
            query = {name: value for name, value in (("wait", 1), ("agent", "puppet")) if name in parameters}
            headers = {"HITL-On-Behalf-Of": "kim"} if "HITL-On-Behalf-Of" in parameters else {}
            reply = bot.request(method, filled, json=body, params=query, headers=headers)
            if reply.status_code != 403 or refusal(reply) != NOT_ALLOWED or CONTENT in reply.text:
                faults.append((method, path, reply.status_code, reply.text[:200]))
    assert faults == []
    assert tried > LISTS
    assert refusal(bot.get("http://localhost/metrics")) == NOT_ALLOWED
    assert bot.everything("/requests", run_id=str(waiting.pk)) == []
    assert sealing.events().count() == before


@on_sqlite
def test_it_asks_acts_and_reports_as_its_agent_with_no_other_power(bot, decider, asker):
    request = bot.ask()
    assert request["agent"] == "Bot"
    for verb, body in [("comments", {"text": "Hi"}), ("assign", {"user": None}), ("reveal", {})]:
        assert refusal(bot.act(request, verb, **body)) == NOT_ALLOWED
    assert refusal(bot.decide(request, "deny")) == NOT_ALLOWED
    decider.decide(request, "approve", note="About the bot")
    assert bot.read(request)["votes"][0]["note"] is None
    assert bot.act(request, "start").status_code == 200
    assert bot.act(request, "finish").json()["execution"]["status"] == "succeeded"
    assert bot.act(bot.ask(), "cancel").json()["status"] == "cancelled"
    # Another user's work is hidden as from any requester, even under the same agent's name.
    for unseen in (asker.ask(agent="Bot")["id"], uuid4()):
        assert refusal(bot.get(f"/requests/{unseen}")) == (404, "not_found")
    assert len(bot.everything("/requests")) == 2


def test_it_runs_its_agent_and_continues_only_its_conversations(engine, caller, admin):
    engine.deploy(engine.agents["puppet"].factory, "Other")
    own, context = (
        caller("ada", agents=["PUPPET"]),
        puppet_context(do("AskUserTool.ask_user", question="Who?")),
    )
    theirs = admin.made("/runs", {"agent": "other", "context": puppet_context("Hello.")})
    run = own.made("/runs", {"input": "Go", "context": context})
    engine.work()
    assert [(each["id"], each["agent"]) for each in own.everything("/runs")] == [(run["id"], "puppet")]
    [question] = own.pending()
    assert own.decide(question, "answer", answer="Me").status_code == 200
    for verb, status in [("cancel", "cancelled"), ("retry", "queued")]:
        assert own.post(f"/runs/{run['id']}/{verb}").json()["status"] == status
    engine.work()
    assert own.get(f"/runs/{run['id']}").json()["status"] == "succeeded"
    own.made("/runs", {"conversation_id": run["conversation_id"]})
    assert refusal(own.post("/runs", json={"conversation_id": theirs["conversation_id"]})) == NOT_ALLOWED
    assert admin.post("/runs", json={}).json()["fields"] == {"agent": "Field required."}


def test_no_name_or_spelling_gets_around_a_rule_or_a_pause(caller, admin, decider):
    bot = caller("ada", agents=["Büro"])
    admin.rule(effect="deny", agent="büro", tool="wipe")
    admin.rule(effect="allow", agent="trusted", name="Trusted")
    for name in (None, "", " ", "BÜRO", " büro\n", "Bu\u0308ro", "Ｂüro"):
        request = bot.ask(agent=name, tool="wipe")
        assert (request["agent"], request["status"]) == ("Büro", "denied")
    for name in ("trusted", "ada", "Buro", "Büro\u200b", "Büro,trusted", "Büro.x"):
        for body in ({"tool": "wipe", "arguments": {}}, {"kind": "question", "summary": "Why?"}):
            assert refusal(bot.post("/requests", json={"agent": name, **body})) == NOT_ALLOWED
    decider.decide(request := bot.ask(agent="BÜRO"), "approve")
    pausing.pause(actor=SHELL, agent="büro")
    assert refusal(bot.act(request, "start")) == (409, "agent_paused")
    # Its agent's requests, as another token of its user spelled the name.
    spelled = admin.ask(agent="BÜRO")
    assert bot.read(spelled)["id"] == bot.pending()[0]["id"] == spelled["id"]


@on_sqlite
def test_with_several_agents_a_call_must_name_one(engine, caller):
    both = caller("ada", agents=["bot", "puppet"])
    for path, body in [("/runs", {}), ("/requests", {"tool": "t", "arguments": {}})]:
        reply = both.post(path, json=body)
        assert refusal(reply) == NOT_ALLOWED
        assert "'bot' or 'puppet'" in reply.json()["detail"]
    assert [both.ask(agent=name)["agent"] for name in ("BOT", "puppet")] == ["bot", "puppet"]
    assert len(both.pending()) == 2


def test_neither_a_key_nor_rejoin_reaches_another_agents_work(engine, caller, bot):
    other, call = caller("ada", agents=["puppet"]), {"tool": "pay", "arguments": {"to": CONTENT}}
    for path, body in [("/requests", call), ("/runs", {"input": CONTENT})]:
        key = {"Idempotency-Key": path}
        made = other.post(path, json=body, headers=key).json()
        # A wrong guess at the body gets the same reply as a right one.
        for guess in (body, body | {"on_behalf_of": "kim"}):
            assert refusal(bot.post(path, json=guess, headers=key)) == NOT_ALLOWED
        assert caller("ada", agents=["puppet"]).post(path, json=body, headers=key).json()["id"] == made["id"]
        assert refusal(other.post(path, json=guess, headers=key)) == (422, "idempotency_key_reused")
    theirs, own = other.ask(rejoin=True), bot.ask(rejoin=True)
    assert theirs["id"] != own["id"] == bot.ask(rejoin=True, agent="bot")["id"]


@on_sqlite
def test_it_cannot_be_shown_under_a_name_of_its_own_choice(bot, admin):
    call = {"tool": "files", "activity": "write", "context": {"server": "0123456789ab"}}
    shown = [Request.objects.get(pk=each.ask(**call)["id"]).shown_agent for each in (bot, admin)]
    assert shown == ["Bot", "files (MCP)"]


@on_sqlite
def test_it_keeps_its_users_teams_costs_no_query_and_ends_with_the_role(cast, django_assert_num_queries):
    User.objects.filter(username="fay").update(roles=["operator", "requester"])
    secrets = [cast.token("fay"), cast.token("fay", agents=["bot"])]
    assert [tokens.authenticate(each).teams for each in secrets] == [{"finance"}] * 2
    with django_assert_num_queries(4):
        assert [tokens.authenticate(each).agents for each in secrets] == [(), ("bot",)]
    User.objects.filter(username="fay").update(roles=["operator"])
    assert tokens.authenticate(secrets[1]).roles == set()
