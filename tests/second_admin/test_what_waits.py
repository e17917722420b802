"""Every service function for admins either waits for a second admin, or is listed with why it need not."""

import ast
from dataclasses import replace
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

import pytest
from allauth.mfa.models import Authenticator
from django.apps import apps

from hitl_console.accounts import consent, factors, users
from hitl_console.accounts.actors import PROVIDER, SHELL
from hitl_console.accounts.models import User
from hitl_console.audit import sealing
from hitl_console.audit.verify import verify
from hitl_console.base.errors import Conflict, Forbidden
from hitl_console.core import pausing, rules, runs, second_admin
from hitl_console.core.history import erasure
from hitl_console.core.models import Request, Rule
from hitl_console.core.requests import tightening
from hitl_console.core.rules import RuleSpec
from hitl_console.notifications import destinations
from hitl_console.notifications.slack import linking, setup
from tests.notifications.conftest import slack  # noqa: F401
from tests.notifications.slack_mock import APP_TOKEN, BOT_TOKEN
from tests.second_admin.helpers import approve, change_person, on_server
from tests.support.changes import held
from tests.support.engine import refund
from tests.support.stack import ROOT
from tests.web.helpers import ask, decide

one_database = pytest.mark.databases("sqlite")
HOOK = {"medium": "webhook", "name": "ledger", "topics": ["runs"], "url": "http://127.0.0.1:0/"}
SLACK = {"bot_token": BOT_TOKEN, "app_token": APP_TOKEN}


def olive(**columns):
    User.objects.filter(username="olive").update(**columns)
    return {"user_id": users.find_user("olive").pk}


def with_factor(_):
    Authenticator.objects.create(user=users.find_user("olive"), type="totp", data={})
    return olive(has_second_factor=True)


def paused(world):
    ask(world.cast)
    return {"agent": pausing.pause(actor=SHELL, agent="support").agent}


def webhook(_):
    return {"destination_id": destinations.add_destination(actor=SHELL, **HOOK).pk}


def rotated(world):
    return {"destination_id": destinations.rotate_signing_key(actor=SHELL, **webhook(world)).pk}


def ended(world):
    run = world.engine.start([refund()])
    return runs.cancel_run(actor=SHELL, run_id=run.pk)


def half_linked(world):
    setup.connect(actor=SHELL, **SLACK)
    linking.begin(actor=(ada := world.cast.actor("ada")))
    return {"number": linking.take_code(linking.attempt_of(ada).secret_code, "U1", "ada").secret_number}


def deny_rule(_):
    return {"rule_id": rules.create_rule(actor=SHELL, spec=RuleSpec("No", "deny")).pk}


# Each with its arguments, and the event that it leaves.
WAITS = {
    users.add_user: (lambda _: {"name": "kim", "roles": ["admin"], "teams": ["new"]}, "user.added"),
    users.change_user: (
        lambda _: olive() | {"roles": ["admin"], "teams": [], "is_active": True, "email": ""},
        "user.changed",
    ),
    users.issue_password_link: (lambda _: olive(), "user.password_link_made"),
    users.unlink_provider: (lambda _: olive(oidc_subject="https://id.example 1"), "user.unlinked"),
    users.ensure_team: (lambda _: {"name": "friends"}, "team.added"),
    factors.set_required: (
        lambda _: olive(second_factor_required=True) | {"required": False},
        "user.second_factor_optional",
    ),
    factors.reset: (with_factor, "user.second_factor_reset"),
    pausing.resume: (paused, "agent.resumed"),
    erasure.erase_run: (lambda world: {"run_id": ended(world).pk}, None),
    erasure.erase_conversation: (lambda world: {"conversation_id": ended(world).conversation_id}, None),
    erasure.erase_request: (lambda world: {"request_id": decide(world.cast, ask(world.cast)).pk}, None),
    destinations.add_destination: (lambda _: HOOK, "destination.added"),
    destinations.remove_destination: (webhook, "destination.removed"),
    destinations.rotate_signing_key: (webhook, "destination.secret_rotated"),
    destinations.end_overlap: (rotated, "destination.old_secret_dropped"),
    setup.connect: (lambda _: SLACK, "slack.connected"),
    linking.finish: (half_linked, "user.slack_linked"),
    rules.create_rule: (lambda _: {"spec": RuleSpec("All pass", "allow")}, "rule.created"),
    rules.change_rule: (
        lambda _: deny_rule(_) | {"spec": RuleSpec("No", "require", expires_in=timedelta(hours=1))},
        "rule.changed",
    ),
    rules.delete_rule: (deny_rule, "rule.deleted"),
    tightening.reassign: (
        lambda world: {"request_id": ask(world.cast, terms={"team": "finance"}).pk, "team": "legal"},
        "request.reassigned",
    ),
}
CANNOT_LOOSEN = {
    "accounts.tokens.revoke_token": "It only takes access away",
    "accounts.users.delete_team": "The team is empty, so only admins decided in its place already",
    "accounts.users.set_password": "Another person's is refused",
    "core.history.pruning.prune_journals": "Only the command calls it",
    "core.pausing.pause": "It only stops calls",
    "core.requests.changes.apply": "It is the second admin's approval",
    "core.second_admin.collect_secret": "It gives what a second admin approved",
    "core.rules.trial.compare": "It only reads",
    "core.rules.trial.try_rule": "It only reads",
    "notifications.destinations.retry_failures": "It sends to an approved address",
    "notifications.destinations.send_test": "It sends to an approved address",
    "notifications.slack.linking.unlink": "Clicks stop counting",
    "notifications.slack.setup.disconnect": "Slack has no channels left, and clicks stop counting",
}
# These only say who is an admin, or what admins may see and decide.
NO_SERVICES = ("accounts.actors.", "accounts.users.is_admin", "accounts.users.active_admins", "core.access.")


def functions_for_admins():
    """The public functions that name the admin role, themselves or through their module's private ones."""
    for package in ("accounts", "audit", "core", "engine", "notifications"):
        for file in (ROOT / "hitl_console" / package).rglob("*.py"):
            module = ".".join(file.relative_to(ROOT / "hitl_console").with_suffix("").parts)
            defined = [node for node in ast.parse(file.read_text()).body if isinstance(node, ast.FunctionDef)]
            words = {
                function.name: {getattr(node, "attr", getattr(node, "id", "")) for node in ast.walk(function)}
                for function in defined
            }
            marks = {"ADMIN"}
            while more := {name for name in words if name[0] == "_" and words[name] & marks} - marks:
                marks |= more
            yield from (f"{module}.{name}" for name in words if name[0] != "_" and words[name] & marks)


def name_of(function):
    return f"{function.__module__.removeprefix('hitl_console.')}.{function.__name__}"


@one_database
def test_every_function_for_admins_is_classed():
    found = {name for name in functions_for_admins() if not name.startswith(NO_SERVICES)}
    assert found == {*map(name_of, WAITS), *CANNOT_LOOSEN}
    assert len(consent.GUARDED) == len(WAITS)


def everything_stored():
    ours = [model for model in apps.get_models() if model._meta.managed]
    return {model: list(model._base_manager.order_by("pk").values()) for model in ours}


@pytest.mark.parametrize("function", WAITS, ids=name_of)
def test_it_changes_nothing_until_it_is_approved_and_then_names_both_admins(cast, engine, slack, function):  # noqa: F811
    prepare, kind = WAITS[function]
    call = partial(function, actor=cast.actor("ada"), **prepare(SimpleNamespace(cast=cast, engine=engine)))
    sealing.seal()
    before = everything_stored()
    with pytest.raises(consent.Held) as raised:
        call()
    assert everything_stored() == before

    request = second_admin.ask(raised.value)
    assert held(call) == request
    assert (request.risk, request.team, request.owner.username) == ("high", "(admins)", "ada")
    assert approve(cast, request).action_status == "succeeded"
    event = sealing.events().filter(kind=kind or "content.erased").latest("seq")
    finished = sealing.events().get(kind="action.finished", request_id=request.pk)
    assert (event.actor, finished.actor, finished.data["approved_by"]) == ("ada", "ada", "bob")
    assert kind is None or event.data["approved_by"] == "bob"
    assert not verify(None).fault


@one_database
@pytest.mark.parametrize(
    ("name", "change", "waits"),
    [
        ("olive", {"is_active": False}, False),
        ("bob", {"is_active": False}, False),
        ("bob", {"roles": ["operator", "auditor"]}, False),
        ("olive", {"roles": []}, False),
        ("fay", {"teams": []}, False),
        ("olive", {}, False),
        ("olive", {"roles": ["requester"]}, True),
        ("olive", {"teams": ["finance"]}, True),
        ("fay", {"teams": ["legal"]}, True),
        ("olive", {"email": "ada@example.com"}, True),
        ("ada", {"email": "other@example.com"}, True),
        ("olive", {"is_active": False, "roles": ["admin"]}, True),
    ],
)
def test_a_change_to_a_person_waits_unless_it_only_takes_away(cast, name, change, waits):
    assert has_to_wait(change_person, actor=cast.actor("ada"), name=name, **change) == waits


def has_to_wait(function, **arguments):
    try:
        function(**arguments)
    except consent.Held:
        return True
    return False


@one_database
def test_reactivating_and_clearing_an_address_wait(cast):
    on_server("olive", is_active=False, email="olive@example.com")
    for change in ({"is_active": True}, {"email": ""}):
        assert has_to_wait(change_person, actor=cast.actor("ada"), name="olive", **change)


@one_database
def test_leaving_a_team_waits_while_a_rule_goes_by_the_requesters_teams(cast):
    rules.create_rule(actor=SHELL, spec=RuleSpec("Not legal", "deny", condition="'legal' in requester.teams"))
    assert has_to_wait(change_person, actor=cast.actor("ada"), name="lee", teams=[])
    assert not has_to_wait(change_person, actor=cast.actor("ada"), name="lee", is_active=False)


LIMITS = [{"sum": "", "per": "", "max": "5", "window": 60}]


@one_database
@pytest.mark.parametrize(
    ("effect", "fields", "adding_waits", "removing_waits"),
    [
        ("deny", {}, False, True),
        ("deny", {"condition": "args.missing > 1"}, False, True),
        ("allow", {}, True, False),
        ("allow", {"limits": LIMITS}, True, True),
        ("allow", {"spot_check": 0.1}, True, True),
        ("require", {"min_approvals": 2, "risk": "high"}, False, True),
        ("require", {"team": "legal"}, True, True),
        ("require", {"escalate_to": "legal", "escalate_after": timedelta(hours=1)}, True, True),
        ("require", {"stages": [{"team": "legal"}, {"team": "finance", "min_approvals": 2}]}, True, True),
        ("route", {"team": "legal"}, True, True),
    ],
)
def test_which_rules_take_two_admins_to_add_and_to_remove(cast, effect, fields, adding_waits, removing_waits):
    ada, on = cast.actor("ada"), RuleSpec("A rule", effect, **fields)
    off = replace(on, enabled=False)

    def waits(start, function, **arguments):
        Rule.objects.all().delete()
        existing = {"rule_id": rules.create_rule(actor=SHELL, spec=start).pk} if start else {}
        try:
            function(actor=ada, **existing, **arguments)
        except consent.Held as stopped:
            return approve(cast, second_admin.ask(stopped)).action_status == "succeeded"
        return False

    assert waits(None, rules.create_rule, spec=on) == waits(off, rules.change_rule, spec=on) == adding_waits
    assert waits(on, rules.delete_rule) == waits(on, rules.change_rule, spec=off) == removing_waits
    assert waits(on, rules.change_rule, spec=replace(on, tool="other"))
    assert not waits(on, rules.change_rule, spec=on)
    assert not (waits(None, rules.create_rule, spec=off))
    assert not (waits(off, rules.delete_rule))


@one_database
def test_a_slow_rule_waits_if_it_would_be_judged_before_a_slow_denial(cast):
    ada, slow = cast.actor("ada"), RuleSpec("Early", "deny", condition="args.items.exists(x, x > 1)")
    early = rules.create_rule(actor=ada, spec=replace(slow, enabled=False))
    for name in ("Later", "Latest"):
        rules.create_rule(actor=ada, spec=replace(slow, name=name))
    assert has_to_wait(rules.change_rule, actor=ada, rule_id=early.pk, spec=slow)


@one_database
def test_reassigning_waits_if_it_leaves_those_who_were_demanded(cast):
    def waits(request, team):
        return has_to_wait(tightening.reassign, actor=cast.actor("ada"), request_id=request.pk, team=team)

    for_anyone, for_finance = ask(cast), ask(cast, terms={"team": "finance"})
    assert not (waits(for_anyone, "legal"))
    assert not (waits(for_anyone, ""))
    assert waits(for_finance, "legal")
    assert waits(for_finance, "")
    tightening.reassign(actor=SHELL, request_id=for_finance.pk, team="legal")
    assert not waits(for_finance, "finance")
    assert waits(ask(cast, terms={"team": "(admins)"}), "legal")
    rules.create_rule(actor=SHELL, spec=RuleSpec("To finance", "route", team="finance"))
    assert waits(ask(cast), "legal")
    assert waits(ask(cast), "")


@one_database
def test_the_server_and_the_providers_groups_are_trusted_and_nobody_waits_without_the_setting(cast, settings):
    change_person(SHELL, "olive", roles=["admin"])
    change_person(PROVIDER, "oscar", roles=["admin"])
    settings.HITL_SECOND_ADMIN = False
    change_person(cast.actor("ada"), "lee", roles=["admin"])
    assert (len(users.active_admins()), Request.objects.count()) == (5, 0)


@one_database
def test_a_mistake_is_refused_at_once_and_so_is_setting_anothers_password(cast):
    with pytest.raises(Conflict, match="already exists"):
        users.add_user(actor=cast.actor("ada"), name="olive", roles=["admin"])
    with pytest.raises(Forbidden, match="password link"):
        users.set_password(actor=cast.actor("ada"), user=cast.user("bob"), password="one that ada knows")
