"""Messages and clicks, against the mock. Clicks come over a real Socket Mode connection."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from unittest.mock import Mock

import pytest
from django.conf import settings
from django.core.serializers import serialize
from django.db import OperationalError, connection
from websockets.exceptions import ConnectionClosed

from hitl_console.accounts.models import User
from hitl_console.audit import sealing
from hitl_console.base import clock
from hitl_console.base.errors import Conflict, Forbidden, Invalid
from hitl_console.core import evidence, runs
from hitl_console.core.drafts import Draft
from hitl_console.core.history import erasure
from hitl_console.core.locks import Lease
from hitl_console.core.models import Agent, Request, Rule, Source, Vote
from hitl_console.core.outside import claims, reports
from hitl_console.core.requests import deadlines, deciding, opening, teamwork
from hitl_console.core.runs import late_secrets
from hitl_console.core.terms import Terms
from hitl_console.notifications import destinations, dispatcher, outbox
from hitl_console.notifications.models import Delivery, Destination, SlackApp, SlackLink
from hitl_console.notifications.slack import linking, listening, setup
from tests.notifications.slack_mock import APP_TOKEN, BOT_TOKEN, CHANNEL, labels, parts, texts
from tests.support.changes import held
from tests.support.stack import ROOT
from tests.support.waiting import wait_until
from tests.web.helpers import ask, client_of, decide, tables_holding

one_database = pytest.mark.databases("sqlite")
TOKENS = {"bot_token": BOT_TOKEN, "app_token": APP_TOKEN}


@pytest.fixture
def channel(desk, cast, slack):
    """The app with one channel. Olive, Oscar, Fay and Audrey have linked the accounts OLIVE and so on."""
    app = setup.connect(actor=desk.admin, **TOKENS)
    for name in ("olive", "oscar", "fay", "audrey"):
        app.links.create(user=cast.user(name), slack_id=name.upper(), slack_name=name)
    return desk.slack_channel()


@contextmanager
def listener(slack):
    """As a worker's, but with the outbox left to `desk.dispatch`."""
    stop = threading.Event()
    thread = dispatcher._start("listener", partial(listening.listen, listening.claim(), stop))
    try:
        yield
    finally:
        stop.set()
        slack.hang_up()
        thread.join()


def posted(desk, request):
    desk.dispatch()
    return request


def refusal(slack, user, *click, **options):
    before = len(slack.whispers)
    slack.click(user, *click, **options)
    [(told, text)] = wait_until(lambda: slack.whispers[before:])
    assert told == user
    return text.removeprefix("That click did not count. ")


def open_dialog(slack, *click):
    before = len(slack.dialogs)
    slack.click(*click)
    return wait_until(lambda: slack.dialogs[before:])[0]


def closed(request):
    return wait_until(lambda: Request.objects.exclude(status="pending").filter(pk=request.pk).first())


def question(cast, schema):
    return ask(cast, kind="question", summary="Which?", schema=schema)


def in_run(desk, draft):
    """A request of a run that this test holds the lease of."""
    Agent.objects.get_or_create(name="support", defaults={"published_at": clock.now()})
    run = runs.start_run(actor=desk.caller, agent="support", input="Hello")
    lease = Lease(run.pk, runs.claim(run.pk, agents=["support"]).attempt)
    return lease, opening.open_in_run(lease, draft, key="k", digest="d", step_key="k")


@one_database
def test_a_message_has_the_exact_masked_call_and_an_agents_text_is_never_markup(desk, cast, slack, channel):
    arguments = {"to": " <!channel> &amp; *Zoë* :tada:", "amount": 500, "code": "500", "card": "4242-4242"}
    summary = "Pay <@U1> <https://evil.example|here> ⚠️"
    terms = {"expires_in": timedelta(hours=2)}
    request = ask(cast, arguments, summary=summary, preview="- a\n+ b", redact=["card"], terms=terms)
    desk.dispatch()

    [message] = slack.messages
    shown = texts(message)
    name, _, call = shown[2].partition("\n")
    assert (shown[0], name, shown[3]) == (summary, "Billing.refund", "- a\n+ b")
    assert json.loads(call) == {**arguments, "card": "[redacted]"}
    assert labels(message) == ["Approve", "Deny…"]
    assert message["text"] == "Approval needed: Pay ‹(at)U1› ‹https: //evil·example|here› ⚠️"
    assert not re.search("4242|<[!@]|<https://evil", json.dumps(message).replace("<!date", ""))
    assert {part["emoji"] for part in parts(message, "plain_text")} == {False}
    *headings, footer = [part["text"] for part in parts(message, "mrkdwn")]
    assert headings == ["*Approval needed*", "*Exact call*", "*Preview*", "*Why it was held*", "*Started by*"]
    link = f"<{settings.HITL_BASE_URL}/requests/{request.pk}/|Open in the console>"
    assert footer.startswith(f"{link} · Expires <!date^{int(request.expires_at.timestamp())}^")


@one_database
def test_what_slack_cannot_show_whole_gets_only_a_link(desk, cast, slack, channel):
    word = {"word": "zanzibar"}
    cases = [
        (ask(cast, word, terms={"risk": "high"}), "high risk"),
        (ask(cast, word, evidence=evidence.clean([{"type": "text", "text": "zanzibar"}])), "evidence"),
        (ask(cast, {**word, "text": "x" * 3000}), "too long"),
        (ask(cast, {**word, "text": "&" * 600}), "too long"),
        (ask(cast, {**word, "text": "x" * 2800}, summary="y" * 2800, preview="z" * 2800), "too long"),
        (ask(cast, {**word, "to": "a\u202eb"}), "invisible"),
        (ask(cast, {**word, "list": [{"a\u200b": 1}]}), "invisible"),
        (ask(cast, {**word, "command": f"ls{' ' * 200}rm"}), "blank"),
        (ask(cast, word, summary="Pay\u2066"), "invisible"),
        (ask(cast, word, preview="\u3164"), "invisible"),
        (ask(cast, word, tool="Bil\u200dling"), "invisible"),
        (ask(cast, {**word, "pin": "9876", "note": "pin 9876"}, redact=["pin"]), "masked"),
        (question(cast, {"type": "object", "properties": {"zanzibar": {"type": "string"}}}), "form"),
        (question(cast, {"type": "string", "pattern": "^a"}), "form"),
        (question(cast, {"enum": [1, "1"]}), "form"),
        (question(cast, {"enum": [f"zanzibar {number}" for number in range(11)]}), "form"),
        (question(cast, {"enum": ["a", "a\u200b"]}), "invisible"),
        (
            in_run(desk, Draft(Source.CRASH, "Did it run?", Terms(), arguments=word))[1],
            "gave no result",
        ),
    ]
    desk.dispatch()

    for message, (request, reason) in zip(slack.messages, cases, strict=True):
        assert reason in texts(message)[-1]
        assert labels(message) == []
        assert str(request.pk) in str(message)
        assert "zanzibar" not in str(message)


def test_a_message_follows_its_request_to_every_end(desk, cast, slack, channel):
    def after(change=None):
        desk.dispatch()
        return texts(slack.messages[-1]), labels(slack.messages[-1])

    request = posted(desk, ask(cast, {"amount": 30}, terms={"min_approvals": 2}))
    shown, buttons = after(decide(cast, request))
    assert ("1 of 2 votes: olive" in shown, buttons) == (True, ["Approve", "Deny…"])
    shown, buttons = after(decide(cast, request, by="oscar", arguments={"amount": 20}))
    assert (shown[-1], buttons) == ("Decide this in the console. Its arguments were edited.", [])
    assert after(decide(cast, request))[0][-1] == "Approved by oscar, olive, after an edit."
    claims.start(actor=desk.caller, request_id=request.pk)
    shown, _ = after(reports.finish(actor=desk.caller, request_id=request.pk, failed=True, result="No"))
    assert shown[-1].endswith("The action failed.")

    request = posted(desk, ask(cast, {"street": "Elm Street"}, summary="Visit Elm Street"))
    shown, buttons = after(decide(cast, request, "deny", feedback="Not Elm Street."))
    assert (shown[-2:], buttons) == (["Denied by olive.", "Not Elm Street."], [])
    outbox.prune_deliveries(clock.now())
    shown, _ = after(erasure.erase_request(actor=desk.admin, request_id=request.pk))
    assert shown == ["Its content was erased", "Denied by olive."]
    assert "Elm" not in str(slack.messages)
    assert tables_holding("Elm Street") == set()

    request = posted(desk, ask(cast))
    shown, buttons = after(claims.withdraw(actor=desk.caller, request_id=request.pk))
    assert (shown[-1], buttons) == ("It was cancelled while it waited.", [])

    hour = timedelta(hours=1)
    terms = {"teams": ("finance",), "escalate_to": "legal", "escalate_after": hour, "expires_in": 2 * hour}
    request = posted(desk, desk.ask(**terms))
    desk.let_pass(minutes=61)
    assert "escalated to legal" in after(deadlines.apply_due())[0][1]
    after(desk.let_pass(minutes=50))
    desk.let_pass(minutes=10)
    shown, buttons = after(deadlines.apply_due())
    assert (shown[-1], buttons) == ("Nobody decided in time.", [])
    page = f"{settings.HITL_BASE_URL}/requests/{request.pk}/"
    assert [(reply["thread_ts"], reply["text"]) for reply in slack.replies] == [
        (slack.messages[-1]["ts"], f"{alert}: {page}") for alert in ("Escalated", "About to expire")
    ]
    assert len(slack.messages) == 4
    assert not Delivery.objects.exclude(state__in=["sent", "skipped"])


@pytest.mark.parametrize(
    "draft",
    [
        Draft(Source.GATE, "Send hunter2", Terms(), tool="Mail", arguments={"text": "hunter2"}),
        Draft(Source.ASK, "Which?", Terms(), schema={"type": "string", "enum": ["hunter2", "none"]}),
    ],
    ids=["argument", "choice"],
)
def test_a_late_secret_and_a_runs_erasure_reach_the_message(desk, slack, channel, draft):
    lease, _ = posted(desk, in_run(desk, draft))
    assert "hunter2" in str(slack.messages)
    late_secrets.learn_secrets(lease, ["hunter2"])
    desk.dispatch()
    assert "hunter2" not in str(slack.messages)
    assert "must be revealed" in texts(slack.messages[0])[-1]

    runs.cancel_run(actor=desk.caller, run_id=lease.run_id)
    desk.dispatch()
    erasure.erase_run(actor=desk.admin, run_id=lease.run_id)
    desk.dispatch()
    assert texts(slack.messages[0])[0] == "Its content was erased"


def test_a_decision_during_the_post_still_updates_it_and_a_deleted_message_is_let_go(
    desk, cast, slack, channel
):
    request = ask(cast)

    def decide_meanwhile(method):
        if method == "chat.postMessage":
            decide(cast, request)
            outbox.collect(Destination.objects.get())
            connection.close()

    slack.before_reply = decide_meanwhile
    desk.dispatch()
    assert (texts(slack.messages[0])[-1], slack.count("chat.update")) == ("Approved by olive.", 1)

    slack.messages.clear()
    erasure.erase_request(actor=desk.admin, request_id=request.pk)
    desk.dispatch()
    assert (slack.count("chat.update"), Delivery.objects.exclude(error="").count()) == (2, 0)


@one_database
def test_after_a_429_nothing_is_sent_until_slack_said_and_then_updates_go_first(desk, cast, slack, channel):
    first = posted(desk, ask(cast, summary="First"))
    slack.faults["chat.postMessage"] = [429]
    posted(desk, ask(cast, summary="Second"))
    decide(cast, first)
    slack.calls.clear()
    desk.let_pass(seconds=300)
    desk.dispatch()
    assert slack.calls == []
    assert (
        "asked the console to slow down"
        in client_of(cast.user("ada")).get(f"/destinations/{channel.pk}/").text
    )

    desk.let_pass(seconds=301)
    desk.dispatch()
    assert [method for method, _ in slack.calls] == ["chat.update", "chat.postMessage"]
    assert [message["text"] for message in slack.messages] == ["Approved: First", "Approval needed: Second"]


def test_a_message_has_the_context_the_assignee_and_the_pages_warnings(desk, cast, slack, channel):
    first, second, third = (ask(cast, context={"env": "PRODUCTION"}) for _ in range(3))
    desk.dispatch()
    assert json.dumps({"env": "PRODUCTION"}, indent=2) in texts(slack.messages[1])
    with listener(slack):
        decide(cast, first)
        assert refusal(slack, "OLIVE", "Approve", 1).startswith("An identical call was approved")
        teamwork.assign(actor=cast.actor("oscar"), request_id=second.pk, user="oscar")
        teamwork.add_comment(actor=cast.actor("oscar"), request_id=third.pk, text="Do not approve")
        assert refusal(slack, "OLIVE", "Approve", 2).startswith("A colleague has commented on it.")
        desk.dispatch()
        warnings = [
            "An identical call was approved in the last day.",
            "An identical call is also waiting.",
            "It is assigned to oscar.",
        ]
        assert texts(slack.messages[1])[-3:] == ["\n".join(warnings), "Approve", "Deny…"]
        assert (labels(slack.messages[2]), "Do not approve" in str(slack.messages)) == ([], False)
        slack.click("OLIVE", "Approve", 1)
        assert closed(second).status == "approved"


@one_database
def test_a_click_does_not_count_until_its_message_has_every_warning(desk, cast, slack, channel):
    request, restored = (posted(desk, ask(cast, {"amount": amount})) for amount in (1, 2))
    Rule.objects.create(name="Secret name", effect="require", condition="args.missing.part > 1")
    Request.objects.filter(pk=restored.pk).update(may_have_run=True)
    with listener(slack):
        assert refusal(slack, "OLIVE", "Approve", 0).startswith("A rule could not be evaluated")
        assert "may have run already" in refusal(slack, "OLIVE", "Approve", 1)
        desk.dispatch()
        assert "A rule could not be evaluated for this call." in texts(slack.messages[0])
        assert (labels(slack.messages[1]), "Secret name" in str(slack.messages)) == ([], False)
        slack.click("OLIVE", "Approve", 0)
        assert closed(request).status == "approved"


def test_a_decision_warns_the_message_of_an_identical_call_of_the_same_team(desk, cast, slack, channel):
    first, *_ = (ask(cast, terms={"team": team}) for team in ("finance", "finance", "legal"))
    desk.dispatch()
    decide(cast, first, "deny", by="fay")
    desk.dispatch()
    assert ["identical call was denied" in str(each) for each in slack.messages] == [False, True, False]


@one_database
def test_people_approve_deny_and_answer_and_a_repeated_click_counts_once(desk, cast, slack, channel):
    with listener(slack):
        request = posted(desk, ask(cast, terms={"min_approvals": 2}))
        click = slack.click_payload("OLIVE", "Approve")
        for _ in range(2):
            slack.send("interactive", click)
        [(_, told)] = wait_until(lambda: slack.whispers)
        assert told.endswith("You have already voted. This request needs another person's vote.")
        slack.click("OSCAR", "Approve")
        assert closed(request).status == "approved"
        assert refusal(slack, "OSCAR", "Approve") == "This request was already approved by olive, oscar."
        assert list(request.votes.values_list("user__username", "via")) == [
            ("olive", "slack"),
            ("oscar", "slack"),
        ]
        desk.dispatch()
        assert texts(slack.messages[0])[-1] == "Approved by olive (by Slack), oscar (by Slack)."
        sealing.seal()
        for page in (f"/requests/{request.pk}/", f"/history/requests/{request.pk}/"):
            assert "by Slack" in client_of(cast.user("ada")).get(page).text

        request = posted(desk, ask(cast))
        open_dialog(slack, "OLIVE", "Deny…")
        assert slack.submit("OLIVE", " Too <much>.\r\nTry 20. ") == []
        assert (closed(request).status, closed(request).raw_feedback) == ("denied", "Too <much>.\nTry 20.")
        assert slack.submit("OLIVE", "Again") == ["This request was already denied by olive."]

        request = posted(desk, question(cast, None))
        open_dialog(slack, "OLIVE", "Answer…")
        assert slack.submit("OLIVE", "  ") == ["The answer is empty."]
        assert slack.submit("OLIVE", "Zürich") == []
        assert closed(request).answer == "Zürich"

        long = "A choice too long for a button to show it whole"
        for schema, label, answer in [
            ({"type": "boolean"}, "No", False),
            ({"type": "string", "enum": ["R&D", "Sales"]}, "R&D", "R&D"),
            ({"enum": ["Short", long]}, 1, long),
        ]:
            request = posted(desk, question(cast, schema))
            slack.click("OLIVE", label)
            assert closed(request).answer == answer
        assert long in texts(slack.messages[-1])
        desk.dispatch()
        assert texts(slack.messages[-3])[-2:] == ["Answered by olive (by Slack).", "No"]


@one_database
def test_in_enterprise_grid_members_link_and_click_and_strangers_do_neither(desk, cast, slack, channel):
    slack.organisation, finn = "E0ACME", cast.actor("finn")
    with listener(slack):
        linking.begin(actor=finn)
        link = f"link {linking.attempt_of(finn).secret_code}"
        for theirs in ({}, {"enterprise_id": "E0OTHER"}):
            assert "another workspace" in slack.command("MALLORY", link, workspace="T0OTHER", **theirs)
        assert "Your number is" in slack.command("FINN", link, workspace="T0SISTER", enterprise_id="E0ACME")
        linking.finish(actor=finn, number=linking.attempt_of(finn).secret_number)

        for amount, home in enumerate(["E0ACME", "T0SISTER"]):
            request = posted(desk, ask(cast, {"amount": amount}))
            for user, elsewhere in [("MALLORY", "T0OTHER"), ("MALLORY", "E0OTHER"), ("FINN", "E0OTHER")]:
                assert "another workspace" in refusal(slack, user, "Approve", workspace=elsewhere)
            assert "not linked" in refusal(slack, "NEWCOMER", "Approve", workspace="E0ACME")
            slack.faults["auth.test"] = ["internal_error"]
            assert "could not be checked" in refusal(slack, "FINN", "Approve", workspace=home)
            slack.click("FINN", "Approve", workspace=home)
            assert closed(request).decided_by == "finn"


@one_database
def test_a_stranger_another_workspace_and_every_other_refused_click_are_told_why(
    desk, cast, slack, channel, monkeypatch
):
    request = posted(desk, ask(cast, terms={"team": "finance"}))
    with listener(slack):
        stranger = (
            f"Your Slack account is not linked to the console. Link it at {settings.HITL_BASE_URL}/slack/"
        )
        assert refusal(slack, "MALLORY", "Approve") == refusal(slack, "MALLORY", "Deny…") == stranger
        assert "another workspace" in refusal(slack, "FAY", "Approve", workspace="T0OTHER")
        assert "may not see" in refusal(slack, "OLIVE", "Approve")
        assert refusal(slack, "AUDREY", "Deny…") == "Deciding this takes the operator role."
        assert slack.dialogs == []

        open_dialog(slack, "FAY", "Deny…")
        assert slack.submit("MALLORY", "No") == [stranger]
        assert "another workspace" in slack.submit("FAY", "No", workspace="T0OTHER")[0]

        # The message still has its buttons, as no update has gone out.
        for change, reason in [
            ({"risk": "high"}, "It is high risk. Decide it at"),
            ({"version": 2}, "edited"),
        ]:
            Request.objects.update(**{"risk": "medium", **change})
            assert reason in refusal(slack, "FAY", "Approve")
            assert reason in slack.submit("FAY", "No")[0]
        Request.objects.update(version=1)

        with monkeypatch.context() as patched:
            patched.setattr(deciding, "lock_request", Mock(side_effect=OperationalError))
            assert "met an error" in refusal(slack, "FAY", "Approve")
        slack.faults["views.open"] = ["expired_trigger_id"]
        assert "dialog could not be opened" in refusal(slack, "FAY", "Deny…")
        slack.faults["chat.postEphemeral"] = [429]
        assert texts(open_dialog(slack, "MALLORY", "Approve"))[0].endswith(stranger)

        User.objects.filter(username="fay").update(is_active=False)
        assert "deactivated" in refusal(slack, "FAY", "Approve")
        User.objects.update(is_active=True)
        destinations.remove_destination(actor=desk.admin, destination_id=channel.pk)
        assert "does not follow this message" in refusal(slack, "FAY", "Approve")
    request.refresh_from_db()
    assert (request.status, Vote.objects.count()) == ("pending", 0)


@pytest.mark.databases("postgres")
def test_one_worker_listens_and_a_click_lost_with_the_connection_can_be_made_again(
    desk, cast, slack, channel
):
    request = ask(cast)
    with desk.dispatchers(3):
        try:
            [first] = wait_until(lambda: slack.messages and list(slack.sockets))
            wait_until(lambda: SlackApp.objects.get().is_listening)
            # One call checked the token.
            assert slack.count("apps.connections.open") == 2

            slack.faults["apps.connections.open"] = [429]
            slack.cut()
            lost = {
                "type": "interactive",
                "envelope_id": "lost",
                "payload": slack.click_payload("OLIVE", "Approve"),
            }
            with suppress(ConnectionClosed):
                first.send(json.dumps(lost))
            app = wait_until(lambda: SlackApp.objects.exclude(error="").first())
            assert app.claimed_until > clock.now() + timedelta(seconds=300)
            assert "slow down" in client_of(cast.user("ada")).get("/destinations/slack/").text
            assert (slack.acks, Vote.objects.count(), labels(slack.messages[0])[0]) == ({}, 0, "Approve")

            desk.let_pass(seconds=600)
            # Slack also asks for a new connection every few hours.
            [second] = wait_until(lambda: [each for each in slack.sockets if each is not first])
            second.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))
            wait_until(lambda: second not in slack.sockets)
            slack.click("OLIVE", "Approve")
            wait_until(lambda: not labels(slack.messages[0]))
            assert (closed(request).decided_by, len(slack.messages)) == ("olive", 1)
        finally:
            # So that no listener waits on an open connection, or makes another.
            SlackApp.objects.all().delete()
            slack.hang_up()


@one_database
def test_linking_takes_both_the_consoles_session_and_the_slack_account(desk, cast, slack):
    setup.connect(actor=desk.admin, **TOKENS)
    olive, oscar = cast.actor("olive"), cast.actor("oscar")

    def begin(actor):
        linking.begin(actor=actor)
        return linking.attempt_of(actor).secret_code

    def number_for(user, code):
        return re.search(r"Your number is (\d{6})", slack.command(user, f"link {code}"))[1]

    with pytest.raises(Forbidden, match="recent sign-in"):
        linking.begin(actor=cast.actor("olive", may_approve_high_risk=False))
    with listener(slack):
        # Someone else's account sends Olive's code. She has no number to enter, and guesses run out.
        code = begin(olive)
        number = number_for("MALLORY", code)
        assert "Another Slack account has used" in slack.command("OLIVE", f"link {code}")
        assert "@<bdi>mallory" in client_of(cast.user("olive")).get("/slack/").text
        assert number not in client_of(cast.user("olive")).get("/slack/").text
        with pytest.raises(Conflict):
            linking.finish(actor=oscar, number=number)
        for _ in range(5):
            with pytest.raises(Invalid):
                linking.finish(actor=olive, number="")
        with pytest.raises(Conflict):
            linking.finish(actor=olive, number=number)

        # Olive is talked into sending Oscar's code. That alone links nothing, and she is warned.
        assert "to oscar. Give it to nobody." in slack.command("OLIVE", f"link {begin(oscar)}")
        code = begin(olive)
        assert "another workspace" in slack.command("OLIVE", f"link {code}", workspace="T0OTHER")
        assert "wrong or has expired" in slack.command("OLIVE", "link ???")
        assert "/slack/" in slack.command("OLIVE", "")
        desk.let_pass(minutes=10)
        assert "wrong or has expired" in slack.command("OLIVE", f"link {code}")
        assert not SlackLink.objects.exists()

        code = begin(olive)
        number = number_for("OLIVE", f" `{code.lower().replace('-', ' ')}` ")
        assert number_for("OLIVE", code) == number
        linking.finish(actor=olive, number=f" {number[:3]} {number[3:]}")
        assert linking.actor_of("OLIVE").name == "olive"
        assert "is linked to olive" in slack.command("OLIVE", f"link {begin(oscar)}")

    with pytest.raises(Forbidden):
        linking.unlink(actor=oscar, user_id=olive.user_id)
    linking.unlink(actor=desk.admin, user_id=olive.user_id)
    with pytest.raises(Forbidden):
        linking.actor_of("OLIVE")
    changes = sealing.events().filter(kind__startswith="user.slack").order_by("seq")
    assert [(event.kind, event.actor) for event in changes] == [
        ("user.slack_linked", "olive"),
        ("user.slack_unlinked", "ada"),
    ]


@one_database
def test_an_admins_mistakes_are_named_and_the_tokens_are_never_shown(desk, cast, slack, full_log):
    client, pages = client_of(cast.user("ada")), []

    def post(path, **fields):
        pages.append(client.post(f"/destinations/{path}/", fields, follow=True).text)
        return pages[-1]

    def add(where):
        return post("new/slack", name=where, slack_channel=where, topics=["new"], min_risk="low")

    assert "Slack is not connected" in add("#approvals")
    assert "starts with xoxb-" in post("slack/connect", bot_token=APP_TOKEN, app_token=BOT_TOKEN)
    assert "does not accept the token" in post("slack/connect", bot_token=BOT_TOKEN, app_token="xapp-wrong")
    assert "Acme" in post("slack/connect", bot_token=f" {BOT_TOKEN}\n", app_token=APP_TOKEN)
    assert "will see each request’s arguments" in client.get("/destinations/new/slack/").text
    assert "Give one channel" in add("#a #b")
    for typed in ("Approvals", f"https://acme.slack.com/archives/{CHANNEL}", "#nowhere"):
        add(typed)
    results = {each.slack_channel: post(f"{each.pk}/test") for each in Destination.objects.all()}
    assert "knows no such channel" in results.pop("#nowhere")
    assert [where for where, page in results.items() if "sent and accepted" in page] == [
        "#approvals",
        CHANNEL,
    ]

    assert "accepted both" in post("slack/connect", bot_token=f"{BOT_TOKEN}-2", app_token=APP_TOKEN)
    slack.workspace = "T0OTHER"
    assert "another workspace" in post("slack/connect", **TOKENS)
    assert SlackApp.objects.get().secret_bot_token == f"{BOT_TOKEN}-2"
    assert tables_holding(BOT_TOKEN) == tables_holding(APP_TOKEN) == {"notifications_slackapp"}
    assert "still has channels" in post("slack/disconnect")
    for destination in Destination.objects.all():
        post(f"{destination.pk}/remove")
    assert "Slack is not connected" in post("slack/disconnect")

    everything = "".join([*pages, serialize("json", sealing.events()), full_log.getvalue()])
    assert [token for token in TOKENS.values() if token in everything] == []


def test_the_manifest_asks_for_what_the_console_uses_and_the_manual_links_to_it():
    manifest = json.loads(setup.MANIFEST.read_text())
    assert manifest["oauth_config"]["scopes"] == {"bot": ["chat:write", "commands"]}
    assert manifest["settings"]["socket_mode_enabled"]
    assert manifest["settings"]["interactivity"] == {"is_enabled": True}
    assert f"(../../{setup.MANIFEST.relative_to(ROOT)})" in (ROOT / "docs/operate/slack.md").read_text()


@one_database
def test_an_admins_change_is_announced_with_no_button_that_decides(desk, slack, channel, settings):
    settings.HITL_SECOND_ADMIN = True
    posted(desk, held(destinations.remove_destination, actor=desk.admin, destination_id=channel.pk))
    [message] = slack.messages
    assert "Remove the destination approvals" in texts(message)
    assert not {"Approve", "Deny"} & {label.rstrip("…") for label in labels(message)}
