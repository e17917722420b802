"""Conditions see who asked, for whom, and the time."""

from datetime import UTC, datetime, timedelta

import pytest

from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.base.errors import Conflict, Invalid
from hitl_console.core.outside import claims
from hitl_console.core.rules import conditions
from tests.support.engine import do
from tests.web.helpers import ask

pytestmark = pytest.mark.databases("sqlite")


@pytest.mark.parametrize(
    "condition",
    ['requester.name == "rex"', '"legal" in requester.teams', 'on_behalf_of.endsWith("@example.com")'],
)
def test_a_rule_can_go_by_who_asked_and_for_whom(engine, cast, condition):
    users.change_user(
        actor=SHELL,
        user_id=cast.user("rex").pk,
        roles=["requester"],
        teams=["legal"],
        is_active=True,
        email="",
    )
    engine.rule("require", condition)
    held = engine.ask(do("lookup", text="a"), by="rex", on_behalf_of="kim@example.com")
    assert (held.rules[0]["error"], engine.start(do("lookup", text="a")).status) == ("", "succeeded")


@pytest.mark.parametrize(("month", "hour"), [(1, 8), (7, 9)])
def test_the_time_is_in_the_zone_that_is_named(month, hour):
    facts = conditions.Facts(now=datetime(2027, month, 4, 7, 30, tzinfo=UTC))
    assert conditions.holds(f'now.getHours("Europe/Berlin") == {hour}', {}, facts)
    assert conditions.holds(f'[{hour}].exists(h, [h].all(i, now.getHours("Europe/Berlin") == i))', {}, facts)


@pytest.mark.parametrize(
    ("zone", "cause"),
    [
        ("", "names no time zone"),
        *((f'"{each}"', "There is no time zone") for each in ("Berlin", "", "localtime")),
    ],
)
def test_a_missing_or_unknown_zone_is_refused_when_the_rule_is_saved(engine, zone, cause):
    with pytest.raises(Invalid, match=cause):
        engine.rule("allow", f"args.amount < 50 && now.getHours({zone}) < 17")


def test_what_a_rule_approved_in_its_hours_does_not_start_outside_them(engine, cast):
    engine.rule("allow", f'now < timestamp("{(clock.now() + timedelta(hours=1)).isoformat()}")')
    request = ask(cast)
    clock.offset += timedelta(hours=2)
    assert (request.automatic, ask(cast).status) == (True, "pending")
    with pytest.raises(Conflict, match="no longer does"):
        claims.start(actor=cast.actor("rita"), request_id=request.pk)
