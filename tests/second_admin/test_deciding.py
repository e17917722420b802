"""Who can decide a change, what makes it void, and who gets its secret."""

from functools import partial

import pytest

from hitl_console.accounts import consent, tokens, users
from hitl_console.accounts.actors import SHELL
from hitl_console.base.errors import Problem
from hitl_console.core import access, pausing, rules, second_admin
from hitl_console.core.history import erasure
from hitl_console.core.models import Change, Origin, Pause, Request, Vote
from hitl_console.core.outside import claims
from hitl_console.core.requests import bulk, changes, deciding, rule_changes, teamwork, tightening
from hitl_console.notifications import destinations
from hitl_console.notifications.models import Destination
from hitl_console.worker import sweeper
from tests.second_admin.helpers import approve, change_person, fresh, on_server, promotion
from tests.support.changes import held
from tests.support.racing import race
from tests.web.helpers import ask, decide, events, tables_holding

one_database = pytest.mark.databases("sqlite")


def refusal(function, *given, **arguments):
    with pytest.raises(Problem) as raised:
        function(*given, **arguments)
    return raised.value.code


@one_database
def test_only_another_admin_in_a_browser_decides_it(cast):
    request, bob = promotion(cast), cast.actor("bob")
    vote = partial(refusal, deciding.decide, request_id=request.pk, version=1)
    for action in ("approve", "deny"):
        assert vote(actor=cast.actor("ada"), action=action) == "self_approval"
        assert vote(actor=cast.actor("olive"), action=action) == "not_found"
        assert vote(actor=cast.actor("audrey"), action=action) == "role_required"
        for via in ("token", "slack", "command"):
            assert vote(actor=cast.actor("bob", via), action=action) == "browser_required"
        assert (
            bulk.decide_many(actor=bob, seen=[(request.pk, 1)], action=action)[request.pk].code
            == "not_in_bulk"
        )
    stale = cast.actor("bob", may_approve_high_risk=False)
    assert vote(actor=stale, action="approve") == "recent_sign_in_required"
    assert vote(actor=bob, action="approve", standing=True) == "cannot_stand"
    assert vote(actor=bob, action="approve", arguments={"name": "lee"}) == "not_editable"
    for actor in (bob, SHELL):
        assert refusal(tightening.reassign, actor=actor, request_id=request.pk, team="") == "not_reassignable"
    assert refusal(teamwork.assign, actor=bob, request_id=request.pk, user="bob") == "not_assignable"
    assert refusal(claims.withdraw, actor=bob, request_id=request.pk) == "not_your_request"
    assert refusal(claims.start, actor=cast.actor("ada"), request_id=request.pk) == "not_your_request"
    assert (fresh(request).status, cast.user("olive").roles) == ("pending", ["operator"])

    assert decide(cast, request, "deny", by="bob").status == "denied"
    assert refusal(approve, cast, request) == "already_decided"
    assert (cast.user("olive").roles, Change.objects.get().raw_call) == (["operator"], None)


@one_database
def test_an_agent_that_holds_the_authors_token_neither_sees_nor_withdraws_it(cast):
    request, agent = promotion(cast), tokens.authenticate(cast.token("ada", "requester"))
    assert not access.visible_requests(agent).exists()
    assert refusal(claims.withdraw, actor=agent, request_id=request.pk) == "not_found"


@one_database
@pytest.mark.parametrize(
    "fields",
    [
        {"effect": "allow"},
        {"effect": "deny"},
        {"effect": "require", "team": "legal", "min_approvals": 2},
        {"effect": "route", "team": "legal"},
        {"effect": "route", "team": "legal", "condition": "args.missing"},
    ],
)
def test_no_rule_touches_it_whether_it_came_before_or_after(cast, fields):
    earlier = promotion(cast)
    rules.create_rule(actor=SHELL, spec=rules.RuleSpec("Everything", **fields))
    rule_changes.catch_up()
    for request in (fresh(earlier), promotion(cast, "oscar")):
        assert (request.status, request.teams, request.rules) == ("pending", ("(admins)",), [])
        assert not access.inbox_requests(cast.actor("lee")).exists()
        assert approve(cast, request).action_status == "succeeded"


@one_database
def test_a_change_to_its_subject_voids_it_even_if_that_is_undone(cast):
    link = held(users.issue_password_link, actor=cast.actor("ada"), user_id=cast.user("olive").pk)
    request, unrelated = promotion(cast), promotion(cast, "oscar")
    on_server("olive", is_active=False)
    on_server("olive", is_active=True)
    assert [fresh(each).status for each in (link, request, unrelated)] == [
        "cancelled",
        "cancelled",
        "pending",
    ]
    assert "was changed after" in request.closed_because


@pytest.fixture
def unannounced(monkeypatch):
    """As if a process died between its commit and voiding what waited."""
    monkeypatch.setattr(consent, "_announce", lambda _: None)


@pytest.mark.parametrize(
    ("name", "change", "because"),
    [
        ("olive", {"teams": ["legal"]}, "was changed after"),
        ("olive", {"roles": ["admin"]}, "was changed after"),
        ("ada", {"is_active": False}, "no longer an active admin"),
        ("ada", {"roles": ["operator"]}, "no longer an active admin"),
    ],
)
def test_the_approval_itself_finds_that_it_is_void_and_leaves_no_trace(
    cast, unannounced, name, change, because
):
    request = promotion(cast)
    on_server(name, **change)
    assert refusal(approve, cast, request) == "change_void"
    assert (fresh(request).status, Vote.objects.count(), len(events("user.changed"))) == ("cancelled", 0, 1)
    assert because in request.closed_because
    assert not events("request.approved")


@one_database
def test_it_stays_void_when_its_author_comes_back_and_dies_with_its_token(cast):
    request = promotion(cast)
    on_server("ada", is_active=False)
    on_server("ada", is_active=True)
    assert fresh(request).status == "cancelled"
    token = tokens.authenticate(cast.token("ada"))
    request = held(users.ensure_team, actor=token, name="friends")
    tokens.revoke_token(actor=cast.actor("bob"), token_id=token.token_id)
    assert refusal(approve, cast, request) == "change_void"


@one_database
def test_asking_to_resume_does_not_cover_a_later_pause(cast, unannounced):
    ask(cast)
    pausing.pause(actor=cast.actor("bob"), agent="support")
    request = held(pausing.resume, actor=cast.actor("ada"), agent="support")
    pausing.resume(actor=SHELL, agent="support")
    pausing.pause(actor=cast.actor("bob"), agent="support")
    assert (refusal(approve, cast, request), Pause.objects.count()) == ("change_void", 1)


@one_database
def test_a_reassignment_leaves_the_inbox_once_its_request_is_decided(cast, engine):
    target = ask(cast, terms={"team": "finance"})
    request = held(tightening.reassign, actor=cast.actor("ada"), request_id=target.pk, team="legal")
    decide(cast, target, by="fay")
    sweeper.sweep()
    assert fresh(request).status == "cancelled"


@one_database
def test_deactivating_the_other_admins_gains_nothing(cast):
    change_person(cast.actor("ada"), "bob", is_active=False)
    request = promotion(cast)
    assert refusal(approve, cast, request, by="ada") == "self_approval"
    assert refusal(approve, cast, request) == "not_found"
    users.add_user(actor=SHELL, name="carl", roles=["admin"])
    assert approve(cast, request, by="carl").action_status == "succeeded"


def test_racing_repeats_make_one_request_and_racing_approvals_one_change(cast):
    users.add_user(actor=SHELL, name="carl", roles=["admin"])
    assert race(*[partial(promotion, cast)] * 4) == ["done"] * 4
    request = Request.objects.get()
    results = race(*(partial(approve, cast, request, by) for by in ("bob", "carl")))
    assert (results, len(events("user.changed"))) == (["already_decided", "done"], 1)


@pytest.mark.parametrize("name", ["ada", "bob", "olive"])
def test_an_approval_that_races_a_deactivation_never_comes_after_it(cast, name):
    request = promotion(cast)
    results = race(partial(approve, cast, request), partial(on_server, name, is_active=False))
    authors = [event.actor for event in events("user.changed")]
    assert len(results) == 2
    assert authors == (["ada", "shell"] if fresh(request).status == "approved" else ["shell"])


def test_a_password_link_goes_to_its_author_once(cast):
    ada = cast.actor("ada")
    request = held(users.add_user, actor=ada, name="kim", roles=["operator"])
    collect = partial(second_admin.collect_secret, request_id=request.pk)
    assert refusal(collect, actor=ada) == "no_secret"
    approve(cast, request)
    assert refusal(collect, actor=cast.actor("bob")) == "not_your_request"
    assert refusal(collect, actor=cast.actor("ada", "token")) == "recent_sign_in_required"
    links = []
    assert race(*[lambda: links.append(collect(actor=ada)[1])] * 2) == ["done", "no_secret"]
    *_, user_id, token, _ = links[0].split("/")
    assert users.user_of_link(int(user_id), token).username == "kim"
    assert tables_holding(token) == set()


@one_database
def test_a_destinations_secrets_are_never_stored_readable(cast):
    hook = {"actor": cast.actor("ada"), "medium": "webhook", "name": "ledger", "topics": ["runs"]}
    request = held(destinations.add_destination, url="http://127.0.0.1:0/zanzibar", **hook)
    other = held(destinations.add_destination, url="http://127.0.0.1:0/timbuktu", **hook)
    assert (tables_holding("zanzibar"), tables_holding("zanzibar", with_key=False)) == (
        {"core_change"},
        set(),
    )
    approve(cast, request)
    destination = Destination.objects.get()
    assert (destination.secret_url, fresh(other).status) == ("http://127.0.0.1:0/zanzibar", "cancelled")
    assert (
        tables_holding("timbuktu") == tables_holding(destination.secret_signing_key, with_key=False) == set()
    )
    secret = second_admin.collect_secret(actor=cast.actor("ada"), request_id=request.pk)
    assert secret == ("signing secret", destination.secret_signing_key)
    assert tables_holding("zanzibar") == tables_holding(secret[1]) == {"notifications_destination"}


@one_database
def test_asking_to_erase_quotes_nothing(cast):
    target = decide(cast, ask(cast, {"to": "zanzibar"}, summary="Pay zanzibar"))
    approve(cast, held(erasure.erase_request, actor=cast.actor("ada"), request_id=target.pk))
    assert tables_holding("zanzibar") == set()


def test_a_restore_voids_what_waited_and_forgets_secrets(cast):
    ada = cast.actor("ada")
    linked = approve(cast, held(users.issue_password_link, actor=ada, user_id=cast.user("lee").pk))
    first, second = promotion(cast), promotion(cast, "oscar")
    Origin.objects.update(place="where the copy was made")
    # No process has noticed yet.
    assert refusal(approve, cast, first) == "change_void"
    assert refusal(second_admin.collect_secret, actor=ada, request_id=linked.pk) == "no_secret"
    assert {(fresh(each).status, each.closed_because) for each in (first, second)} == {
        ("cancelled", changes.RESTORED)
    }
    assert approve(cast, promotion(cast)).action_status == "succeeded"
