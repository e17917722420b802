"""A stage's people hear of a request when their turn comes, and only then."""

from datetime import timedelta

import pytest

from hitl_console.core.requests import tightening
from hitl_console.notifications import outbox
from hitl_console.notifications.models import Destination
from hitl_console.notifications.slack import setup
from tests.notifications.slack_mock import APP_TOKEN, BOT_TOKEN, labels, texts
from tests.web.helpers import decide

one_database = pytest.mark.databases("sqlite")
STAGES = [{"team": "legal"}, {"team": "finance", "min_approvals": 2}]
SCOPES = {"all": [], "legal": ["legal"], "finance": ["finance"]}


@pytest.fixture
def told(desk, mailbox):
    """Gives the channels that have had a mail since the last call."""
    for name, teams in SCOPES.items():
        desk.channel(mailbox.url(f"{name}@example.com"), name, teams=teams)

    def news():
        mailbox.mails.clear()
        desk.dispatch()
        return [name for name in SCOPES for _ in mailbox.subjects(f"{name}@example.com")]

    return news


def test_each_team_is_mailed_in_its_turn_and_again_after_an_edit(desk, cast, mailbox, told):
    request = desk.ask(stages=STAGES)
    assert told() == ["all", "legal"]
    decide(cast, request, by="lee")
    assert told() == ["all", "finance"]
    assert mailbox.mails[0].get_content().splitlines()[0] == (
        "shop, medium risk, takes one person in legal, then 2 people in finance, "
        "now needs 2 people in finance"
    )
    decide(cast, request, by="fay")
    assert told() == []
    decide(cast, request, by="finn", arguments={"amount": 5})
    assert told() == ["all", "legal"]
    decide(cast, request, by="lee")
    assert told() == ["all", "finance"]
    decide(cast, request, by="lee", arguments={"amount": 4})
    assert told() == ["all", "finance"]


@one_database
def test_a_team_whose_turn_passed_before_its_mail_went_out_is_told_only_if_it_comes_again(desk, cast, told):
    request = desk.ask(stages=STAGES)
    for destination in Destination.objects.all():
        outbox.collect(destination)
    decide(cast, request, by="lee")
    assert told() == ["all", "finance"]
    tightening.reassign(actor=desk.admin, request_id=request.pk, team="legal")
    assert told() == ["legal"]


@one_database
def test_a_reminder_goes_only_to_those_whose_turn_it_is(desk, cast, told):
    decide(cast, desk.ask(stages=STAGES, expires_in=timedelta(hours=1)), by="lee")
    told()
    desk.let_pass(minutes=50)
    assert told() == ["all", "finance"]


@pytest.mark.parametrize("effect", ["route", "require"])
@one_database
def test_a_rule_that_hands_a_waiting_request_over_tells_the_new_team(desk, engine, mailbox, told, effect):
    desk.ask()
    assert told() == ["all"]
    engine.rule(effect, team="finance")
    assert told() == ["finance"]
    assert ("routed to finance" in mailbox.mails[0].get_content()) == (effect == "route")


@one_database
def test_slack_calls_the_next_stage_and_takes_approve_from_the_last(desk, cast, slack):
    setup.connect(actor=desk.admin, bot_token=BOT_TOKEN, app_token=APP_TOKEN)
    channel = desk.slack_channel()
    request = desk.ask(stages=STAGES)
    desk.dispatch()
    decide(cast, request, by="lee")
    desk.dispatch()
    [message], [reply] = slack.messages, slack.replies
    assert "Votes: lee. It still needs 2 people in finance." in texts(message)
    assert (reply["text"].partition(":")[0], labels(message)) == (
        "Now needs 2 people in finance",
        ["Approve", "Deny…"],
    )

    Destination.objects.filter(pk=channel.pk).update(teams=["legal"])
    decide(cast, request, by="fay")
    desk.dispatch()
    assert (len(slack.replies), labels(slack.messages[0])) == (1, ["Deny…"])


@one_database
def test_slack_has_the_limits_figures_and_a_mail_has_no_argument(desk, engine, slack, mailbox):
    setup.connect(actor=desk.admin, bot_token=BOT_TOKEN, app_token=APP_TOKEN)
    desk.slack_channel()
    desk.channel(mailbox.url())
    engine.rule("allow", limits=[{"sum": "args.amount", "max": "40", "window": 60}])
    desk.ask("Refund")
    desk.dispatch()
    assert any("this call would add 500" in text for text in texts(slack.messages[0]))
    assert mailbox.mails[0].get_content().splitlines()[0] == "shop, medium risk, held by a limit"


@one_database
def test_a_webhook_gets_the_stages_as_the_api_gives_them(desk, cast, receiver):
    desk.webhook(receiver.url)
    decide(cast, desk.ask(stages=STAGES), by="lee")
    desk.dispatch()
    assert receiver.types == ["request.created", "request.voted", "request.stage_opened"]
    created, _, opened = (call.json["data"]["details"] for call in receiver.calls)
    assert [stage["status"] for stage in created["stages"]] == ["open", "waiting"]
    assert (opened["teams"], opened["stages"][0]) == (
        ["finance"],
        {"teams": ["legal"], "min_approvals": 1, "approvals": 1, "status": "complete"},
    )
