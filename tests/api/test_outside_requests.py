"""Questions, transcripts, rejoining, and actions that never report."""

from functools import partial
from uuid import UUID, uuid4

import pytest
from django.urls import reverse

from hitl_console.audit import sealing
from hitl_console.base.db import transaction
from hitl_console.core.history import erasure
from hitl_console.core.models import Request
from hitl_console.core.outside import asking
from hitl_console.core.terms import Terms
from hitl_console.worker import sweeper
from tests.api.calls import at_once, refusal
from tests.web.visiting import visitor, words

on_sqlite = pytest.mark.databases("sqlite")
HOUR = 3600


def question(asker, **fields):
    return asker.made("/requests", {"kind": "question", "summary": "Which {seat}?", **fields})


def started(asker, decider, **fields):
    request = asker.ask(**fields)
    decider.decide(request, "approve")
    assert asker.act(request, "start").status_code == 200
    return request


def page_of(cast, request):
    return visitor(cast, "olive").get(f"/requests/{request['id']}/")


@on_sqlite
@pytest.mark.parametrize(
    ("schema", "wrong", "right"),
    [
        (None, 5, "Aisle"),
        ({"enum": ["Aisle", 2]}, "Roof", 2),
        ({"type": "boolean"}, "no", False),
        ({"type": "integer", "minimum": 0}, -1, 0),
        ({"properties": {"row": {"type": "integer"}}, "required": ["row"]}, {}, {"row": 3}),
    ],
)
def test_a_question_is_answered_within_its_schema(asker, decider, admin, cast, schema, wrong, right):
    admin.rule(effect="deny")
    asked = question(asker, schema=schema, context={"ticket": 7})
    assert (asked["kind"], asked["summary"], asked["context"]) == ("question", "Which {seat}?", {"ticket": 7})
    assert "Send answer" in words(page_of(cast, asked))
    assert refusal(decider.decide(asked, "answer", answer=wrong)) == (422, "invalid_answer")
    decider.decide(asked, "answer", answer=right)
    assert (asker.read(asked)["status"], asker.read(asked)["answer"]) == ("answered", right)
    assert refusal(asker.act(asked, "start")) == (409, "request_answered")


@on_sqlite
@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"kind": "question"}, "summary"),
        ({"kind": "question", "summary": "Why?", "min_approvals": 2}, "min_approvals"),
        ({"kind": "recovery", "summary": "Why?"}, "kind"),
        ({"tool": "refund"}, "arguments"),
        ({"arguments": {}}, "tool"),
        ({"tool": "t", "arguments": {}, "transcript": [{"role": " ", "text": "Hi"}]}, "transcript"),
        ({"tool": "t", "arguments": {}, "transcript": [{"role": "user", "text": ""}] * 1001}, "transcript"),
    ],
)
def test_a_body_that_does_not_fit_its_kind_is_refused_by_field(asker, body, field):
    reply = asker.post("/requests", json=body)
    assert (reply.status_code, list(reply.json()["fields"])) == (422, [field])
    assert not Request.objects.exists()


def test_a_transcript_shows_as_masked_text_and_may_grow_under_one_key(asker, decider, cast):
    transcript = [{"role": "user", "text": "<b>Pay</b> with 4111-2222\0"}]
    body = {"tool": "pay", "arguments": {"card": "4111-2222"}, "redact": ["card"]}
    first, second = (
        asker.post("/requests", json={**body, "transcript": each}, headers={"Idempotency-Key": "k"}).json()
        for each in (transcript, transcript * 2)
    )
    assert first["id"] == second["id"]
    page = page_of(cast, first).text
    assert "&lt;b&gt;Pay&lt;/b&gt; with [redacted]\\u0000" in page
    assert "4111" not in page


@on_sqlite
def test_a_diff_in_a_preview_is_coloured_and_stays_text(asker, cast):
    page = page_of(cast, asker.ask(preview="--- a\n+++ b\n@@ -1 +1 @@\n-<i>old\n+new\u202e\n")).text
    assert (
        '<span class="removed">-&lt;i&gt;old\n</span><span class="added">+new<span class="codepoint">' in page
    )


def test_a_call_rejoins_its_request_until_start_has_told_its_outcome(asker, decider, stranger):
    first = asker.ask(rejoin=True)
    others = [asker.ask(), stranger.ask(rejoin=True), asker.ask(rejoin=True, arguments={"amount": 1})]
    assert first["id"] not in [other["id"] for other in others]
    assert refusal(asker.act(first, "start")) == (409, "request_pending")
    for action, fields in [("deny", {}), ("approve", {"arguments": {"order": "A-1", "amount": 5}})]:
        decider.decide(first, action, **fields)
        assert asker.ask(rejoin=True, arguments={"amount": 120, "order": "A-1"})["id"] == first["id"]
        asker.act(first, "start")
        first = asker.ask(rejoin=True)
        assert first["status"] == "pending"
    asker.act(first, "cancel")
    assert asker.ask(rejoin=True)["status"] == "pending"


@pytest.mark.parametrize("keys", [False, True], ids=["without keys", "each with its own key"])
def test_identical_calls_that_race_make_one_request(asker, admin, keys):
    admin.rule(effect="allow", condition="args.n > 1")

    def ask(n, pin):
        body = {"tool": "pay", "arguments": {"n": n, "pin": pin}, "redact": ["pin"], "rejoin": True}
        headers = {"Idempotency-Key": str(uuid4())} if keys else {}
        return pin, asker.post("/requests", json=body, headers=headers).json()["id"]

    for n in range(4):
        made = set(at_once([partial(ask, n, pin) for pin in ("1234", "5678") * 3]))
        assert sorted(pin for pin, _ in made) == ["1234", "5678"]
    assert Request.objects.count() == sealing.events().filter(kind="request.created").count() == 8


@pytest.mark.databases("postgres")
def test_a_call_that_rejoins_does_not_wait_for_a_different_one(asker, cast):
    asker.ask()
    with transaction():
        asking.ask(actor=cast.actor("rita"), terms=Terms(), tool="refund", arguments={"n": 1}, rejoin=True)
        assert at_once([partial(asker.ask, rejoin=True)])[0]["status"] == "pending"


def test_an_action_that_never_reports_turns_unknown_and_people_settle_it(
    asker, decider, caller, cast, pass_time
):
    request = started(asker, caller("fay"), team="finance", redact=["order"])
    pass_time(HOUR - 60)
    assert asker.read(request)["execution"]["status"] == "running"
    pass_time(60)
    at_once([sweeper.sweep] * 3)
    assert Request.objects.get(pk=request["id"]).action_status == "unknown"

    [recovery] = caller("fay").pending()
    assert decider.pending() == []
    assert (recovery["kind"], recovery["arguments"]["order"]) == ("recovery", "[redacted]")
    page = words(visitor(cast, "fay").get(f"/requests/{recovery['id']}/"))
    assert ("It was done" in page, "Run it again" in page) == (True, False)
    assert refusal(caller("fay").decide(recovery, "retry")) == (422, "invalid_action")
    assert refusal(asker.act(recovery, "cancel")) == (409, "belongs_to_console")
    caller("fay").decide(recovery, "mark_failed", feedback="The bank has no record.")
    assert asker.read(request)["execution"] == {"status": "failed", "result": "The bank has no record."}
    assert refusal(asker.act(request, "start")) == (409, "already_started")

    assert asker.act(request, "finish", result="Paid").json()["execution"]["status"] == "succeeded"
    assert refusal(asker.act(request, "finish")) == (409, "already_finished")
    told = sealing.events().filter(kind="action.finished").order_by("seq").values_list("actor", "outcome")
    assert list(told) == [("fay", "failed"), ("rita", "succeeded")]


def test_a_late_report_and_a_persons_word_may_race_and_the_report_stands(asker, decider, pass_time):
    requests = [started(asker, decider) for _ in range(4)]
    pass_time(HOUR)
    assert asker.read(requests[0])["execution"]["status"] == "unknown"
    recoveries = decider.pending()
    asker.act(requests[0], "finish", result="Paid")
    assert asker.read(recoveries[0])["status"] == "cancelled"
    jobs = [lambda each=each: asker.act(each, "finish", result="Paid") for each in requests[1:]]
    jobs += [lambda each=each: decider.decide(each, "mark_failed") for each in recoveries[1:]]
    assert {reply.status_code for reply in at_once(jobs)} <= {200, 409}
    assert [asker.read(each)["execution"]["result"] for each in requests] == ["Paid"] * 4
    assert decider.pending() == []


def test_erasing_a_request_erases_its_transcript_and_its_recovery(asker, decider, cast, pass_time):
    request = started(asker, decider, transcript=[{"role": "user", "text": "Order A-1"}])
    pass_time(HOUR)
    assert len(decider.pending()) == 1
    erasure.erase_request(actor=cast.actor("ada"), request_id=UUID(request["id"]))
    assert decider.pending() == []
    assert "A-1" not in str([*Request.objects.values(), *sealing.events().values("payload")])


def test_the_agents_page_lists_outside_agents_with_what_rules_do_to_their_tools(asker, admin, cast):
    admin.rule(effect="deny", tool="files.delete")
    for activity in ("write", "write", "delete"):
        asker.ask(agent="<desk>", tool="files", activity=activity)
    question(asker, agent="interviewer")
    page = words(visitor(cast, "olive").get("/agents/"))
    assert "<desk> Runs elsewhere 2 waiting Asks as rita" in page
    assert "files.delete Denied" in page
    assert "files.write Needs approval" in page
    assert "interviewer Runs elsewhere 1 waiting" in page
    assert '<option value="files.write">' in visitor(cast, "ada").get(reverse("new_rule")).text
    assert "No agent is registered" in words(visitor(cast, "rex").get("/agents/"))
