"""What pages, the API and the export say of a request that takes several people."""

import json
from datetime import timedelta
from io import StringIO

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.base.errors import Invalid
from hitl_console.cli.terminal import Terminal
from hitl_console.core import restores
from hitl_console.core.models import Stage
from hitl_console.core.outside import claims, reports
from hitl_console.core.requests import teamwork, tightening
from hitl_console.web.live.changes import Changes
from hitl_console.web.presenters.event_titles import title_of
from tests.web.helpers import decide, downloaded, events
from tests.web.visiting import ask, typed, visitor, words

pytestmark = pytest.mark.usefixtures("engine")
on_sqlite = pytest.mark.databases("sqlite")
STAGES = [{"team": "legal"}, {"team": "finance", "min_approvals": 2}]


def pane(cast, name, request):
    return words(visitor(cast, name).get(f"/requests/{request.pk}/"))


def in_api(client, cast, request):
    headers = {"Authorization": f"Bearer {cast.token('audrey')}"}
    return client.get(f"/api/v1/requests/{request.pk}", headers=headers).json()


def approved_by(cast, request, *names):
    for name in names:
        request = decide(cast, request, by=name)
    return request


def leave_teams(cast, name):
    user = cast.user(name)
    users.change_user(actor=SHELL, user_id=user.pk, roles=user.roles, teams=[], is_active=True, email="")


def recovery_of(cast, voters, **terms):
    request = approved_by(cast, ask(cast, **terms), *voters)
    claims.start(actor=cast.actor("rita"), request_id=request.pk)
    clock.offset += timedelta(days=1)
    reports.ask_about_unreported()
    return request.recoveries.get()


@on_sqlite
def test_the_page_follows_the_stages_and_keeps_who_approved_each(cast):
    request = ask(cast, stages=STAGES)
    page = pane(cast, "lee", request)
    assert "Now one person in legal Later 2 people in finance" in page
    assert "It needs one person in legal, then 2 people in finance." in page

    page = pane(cast, "lee", approved_by(cast, request, "lee", "fay"))
    assert "Done one person in legal · approved by lee Now 2 people in finance · approved by fay" in page
    assert "Your vote is counted. It needs one person in finance." in page
    assert "1 of 2 stages, 1 of 2 votes" in page

    approved_by(cast, request, "finn")
    leave_teams(cast, "fay")
    page = pane(cast, "ada", request)
    assert "approved by lee Done 2 people in finance · approved by fay, finn" in page
    assert ("lee Approve for legal," in page, "fay Approve for finance," in page) == (True, True)
    assert "Stage opened" in words(visitor(cast, "ada").get(f"/history/requests/{request.pk}/"))


@on_sqlite
def test_the_terminal_says_what_it_takes_and_who_is_next(cast, capsys, monkeypatch):
    terminal = Terminal(cast.actor("lee", "command"))
    monkeypatch.setattr(terminal, "_read", lambda *_: "approve")
    monkeypatch.setattr("sys.stdin", StringIO())
    terminal._present(ask(cast, stages=STAGES))
    said = capsys.readouterr().err
    assert "It takes one person in legal, then 2 people in finance." in said
    assert "It needs 2 people in finance. Waiting for" in said


@on_sqlite
def test_a_denial_leaves_later_stages_unreached(cast):
    page = pane(cast, "ada", decide(cast, ask(cast, stages=STAGES), "deny", by="lee"))
    assert "Not done one person in legal Not reached 2 people in finance" in page
    assert "no longer counts" not in page


@pytest.mark.parametrize(
    ("stages", "takes", "team"),
    [
        ([{}, {"team": "finance"}], "one person, then one person in finance", ""),
        ([{"team": "finance"}, {}], "one person in finance, then one person in finance", "finance"),
    ],
)
@on_sqlite
def test_a_stage_with_no_team_keeps_its_turn(cast, stages, takes, team):
    request = ask(cast, stages=stages)
    assert (request.takes, request.team) == (takes, team)


@on_sqlite
def test_nobody_is_counted_for_two_turns_among_the_eligible(cast):
    enough, too_few = (ask(cast, stages=[{"team": "legal"}] * count) for count in (2, 3))
    assert ["Too few people" in pane(cast, "ada", each) for each in (enough, too_few)] == [False, True]


@on_sqlite
def test_an_editor_in_a_later_stage_is_told_that_it_goes_back_and_will_return(cast):
    request, fay = approved_by(cast, ask(cast, stages=STAGES), "lee"), visitor(cast, "fay")
    preview = words(fay.post(f"/requests/{request.pk}/compare/", typed(order="A-1", amount="7")))
    assert (
        "The stages start again, with one person in legal. Your edit will be saved, but will not" in preview
    )
    decide(cast, request, by="fay", arguments={"order": "A-1", "amount": 7})
    assert fay.get(f"/requests/{request.pk}/").json()["message"] == (
        "Your edit was saved, and it moved this request to legal. You see it again once they have approved."
    )
    page = visitor(cast, "lee").get(f"/requests/{request.pk}/")
    assert ("no longer counts" in page.text, "badge good" in page.text) == (True, False)


@pytest.mark.parametrize("cause", ["a restore", "its voter left"])
def test_when_a_first_stage_opens_again_the_later_ones_wait_and_its_team_is_called(cast, cause):
    request = approved_by(cast, ask(cast, stages=STAGES), "lee", "fay")
    teamwork.assign(actor=cast.actor("finn"), request_id=request.pk, user="finn")
    if cause == "a restore":
        with CaptureQueriesContext(connection) as queries:
            restores.declare(SHELL)
        # The data key may not be back.
        assert not [each for each in queries if '"core_request"."raw_' in each["sql"]]
    else:
        leave_teams(cast, "lee")
    request.refresh_from_db()
    assert [(stage.status, stage.voters) for stage in request.stages] == [("open", []), ("waiting", [])]
    assert request.assignee is None
    assert (request.seen_by, events("request.stage_opened")[-1].data["teams"]) == (["legal"], ["legal"])


@on_sqlite
def test_only_someone_whose_vote_is_needed_can_have_a_request(cast):
    request = ask(cast, stages=STAGES)
    teamwork.assign(actor=cast.actor("lee"), request_id=request.pk, user="lee")
    assert approved_by(cast, request, "ada").assignee is None
    assert teamwork.assignable_names(cast.actor("fay"), approved_by(cast, request, "fay")) == ["finn"]
    for name in ("lee", "fay"):
        with pytest.raises(Invalid, match="not someone whose vote this needs"):
            teamwork.assign(actor=cast.actor("finn"), request_id=request.pk, user=name)
    assert [" Take Assign" in pane(cast, name, request) for name in ("lee", "finn")] == [False, True]


@on_sqlite
def test_conflicting_votes_on_a_recovery_are_called_that_and_both_are_listed(cast, client):
    recovery = recovery_of(cast, ["olive", "oscar"], min_approvals=2)
    assert title_of(events("action.interrupted")[0]) == "No result reported"
    decide(cast, recovery, "mark_done", by="olive")
    assert "conflict" not in pane(cast, "oscar", recovery)
    page = pane(cast, "oscar", decide(cast, recovery, "mark_failed", by="oscar"))
    assert "The votes conflict: “it was done” (olive) against “it failed” (oscar)." in page
    assert "2 of 2 votes" not in page
    votes = in_api(client, cast, recovery)["votes"]
    assert [(each["user"], each["action"]) for each in votes] == [
        ("olive", "mark_done"),
        ("oscar", "mark_failed"),
    ]
    assert decide(cast, recovery, "mark_failed", by="olive").status == "answered"


@on_sqlite
def test_a_later_stage_can_disagree_on_a_recovery_and_bring_the_first_round(cast):
    recovery = recovery_of(cast, ["lee", "fay"], stages=[{"team": "legal"}, {"team": "finance"}])
    decide(cast, recovery, "mark_done", by="lee")
    decide(cast, recovery, "mark_failed", by="fay")
    assert all("“it failed” (fay)" in pane(cast, name, recovery) for name in ("lee", "fay"))
    decide(cast, recovery, "mark_failed", by="lee")
    assert decide(cast, recovery, "mark_failed", by="fay").decided_by == "lee, fay"


@on_sqlite
def test_the_export_has_what_the_whole_request_takes(cast):
    approved_by(cast, ask(cast, stages=STAGES), "lee", "fay", "finn")
    row = json.loads(downloaded(visitor(cast, "ada").get("/history/decisions.jsonl")))
    assert (row["approvals_needed"], [each["approvals"] for each in row["stages"]]) == (3, [1, 2])


@on_sqlite
def test_a_request_from_before_voters_were_stored_still_has_its_approvals(cast, client):
    waiting = approved_by(cast, ask(cast, min_approvals=2), "olive")
    decided = approved_by(cast, ask(cast, min_approvals=2), "olive", "oscar")
    Stage.objects.update(voters=None)
    assert [in_api(client, cast, each)["stages"][0]["approvals"] for each in (waiting, decided)] == [1, 2]
    assert "no longer counts" not in pane(cast, "ada", decided)


@on_sqlite
def test_the_page_says_that_a_limit_or_a_spot_check_held_it_and_that_it_was_routed(engine, cast):
    engine.rule("route", team="finance")
    engine.rule(
        "allow", "args.amount > 10", name="Small", limits=[{"sum": "args.amount", "max": "40", "window": 60}]
    )
    engine.rule("allow", "args.amount <= 10", name="Tiny", spot_check=1)
    page = pane(cast, "fay", ask(cast))
    assert "“Small” sent it to a person. It would pass the limit of 40" in page
    assert "To finance, as it names no team" in page
    request = ask(cast, arguments={"amount": 5})
    assert "“Tiny” sent it to a person. It was drawn for a spot check." in pane(cast, "fay", request)
    tightening.reassign(actor=cast.actor("ada"), request_id=request.pk, team="legal")
    assert "as it names no team" not in pane(cast, "lee", request)


@on_sqlite
def test_bulk_names_an_asker_once_and_says_what_a_vote_leaves_to_do(cast):
    request, lee = ask(cast, stages=STAGES), visitor(cast, "lee")
    form = {"action": "approve", "id": request.pk, f"version-{request.pk}": 1}
    review = words(lee.post("/requests/bulk/review/", form))
    assert ("rita" in review, "rita for rita" in review) == (True, False)
    assert "It still needs 2 people in finance." in words(lee.post("/requests/bulk/", form))


@on_sqlite
def test_open_pages_learn_whose_turn_has_come_and_who_lost_a_request(engine, cast):
    def told(request, field):
        changes = Changes([request.pk], [])
        messages = {name: changes.message_for(cast.actor(name)) for name in ("olive", "lee", "fay", "audrey")}
        return [name for name, message in messages.items() if field in json.loads(message or "{}")]

    staged, plain = ask(cast, stages=STAGES), ask(cast)
    assert (told(staged, "rows"), told(staged, "turns")) == (["lee", "audrey"], [])
    assert told(approved_by(cast, staged, "lee"), "turns") == ["fay"]
    engine.rule("route", team="legal")
    assert (told(plain, "turns"), told(plain, "moved")) == (["lee"], ["olive", "fay"])
    clock.offset += timedelta(minutes=1)
    assert told(staged, "turns") == []
