"""An action that its agent knows it did not run is no mystery for people to solve."""

import asyncio
from contextlib import suppress

import httpx
import pytest

from hitl_client import AsyncClient, Client, Unreachable
from hitl_console.accounts.actors import SHELL
from hitl_console.core import pausing
from hitl_console.core.history import erasure
from hitl_console.core.models import Action, Rejoining
from hitl_console.core.outside import reports
from tests.api.calls import refusal

MINE, OTHER, THIRD = "a" * 16, "b" * 16, "c" * 16
HOUR = 3600
on_sqlite = pytest.mark.databases("sqlite")


def state(response):
    assert response.status_code == 200, response.text
    return response.json()["execution"]["status"]


@pytest.fixture
def approved(asker, decider):
    def make(**fields):
        decider.decide(request := asker.ask(**fields), "approve")
        return request

    return make


def test_only_its_own_claim_takes_a_start_back_and_the_approval_then_serves_once(asker, admin, approved):
    request = approved(rejoin=True)
    asker.act(request, "start", claim=MINE)
    assert refusal(asker.act(request, "start", claim=OTHER)) == (409, "already_started")
    assert state(asker.act(request, "release", claim=OTHER)) == "running"
    beside = asker.ask(rejoin=True)
    assert beside["id"] != request["id"]
    asker.act(beside, "cancel")
    for _ in range(2):
        assert state(asker.act(request, "release", claim=MINE, reason="It left.")) == "not_started"
    [event] = admin.everything("/audit", kind="action.released")
    assert event["data"] == {"because": "It left."}
    assert asker.ask(rejoin=True)["id"] == request["id"]
    assert state(asker.act(request, "start", claim=THIRD)) == "running"
    assert state(asker.act(request, "release", claim=MINE)) == "running"
    asker.act(request, "finish")
    assert state(asker.act(request, "release", claim=THIRD)) == "succeeded"
    assert refusal(asker.act(request, "finish", status="skipped")) == (409, "already_finished")
    assert not Rejoining.objects.exists()


def test_a_request_with_a_claim_is_started_at_once_and_only_for_that_claim(asker, admin, decider):
    def ask(key):
        body = {"agent": "shop", "tool": "refund", "arguments": {"b": 1.0, "a": 2}, "claim": MINE}
        return asker.post("/requests", json=body, headers={"Idempotency-Key": key})

    held = ask("held").json()
    decider.decide(held, "approve")
    assert ask("held").json()["execution"]["status"] == "not_started"
    asker.act(held, "start", claim=OTHER)
    assert refusal(ask("held")) == (409, "already_started")

    admin.rule(effect="allow")
    started = ask("allowed").json()
    assert started["execution"]["status"] == "running"
    assert ask("allowed").json() == asker.read(started) == started
    assert refusal(asker.act(started, "start", claim=OTHER)) == (409, "already_started")
    assert len(admin.everything("/audit", kind="action.started")) == 2
    assert state(asker.act(started, "release", claim=MINE)) == "not_started"
    assert ask("allowed").json()["execution"]["status"] == "not_started"

    pausing.pause(actor=SHELL, agent="shop")
    assert ask("paused").json()["execution"]["status"] == "not_started"


@on_sqlite
def test_a_start_that_arrives_after_its_release_is_refused(asker, approved):
    request = approved()
    for claim in (MINE, OTHER):
        asker.act(request, "release", claim=claim)
    for claim in (MINE, OTHER):
        assert refusal(asker.act(request, "start", claim=claim)) == (409, "claim_released")
    assert state(asker.act(request, "start")) == "running"


@on_sqlite
@pytest.mark.parametrize(
    ("verb", "body", "ending"),
    [
        ("release", {"claim": MINE, "reason": "Kim left."}, "skipped"),
        ("finish", {"status": "skipped", "result": "Kim left."}, "skipped"),
        ("finish", {"status": "unknown", "result": "Kim left."}, "unknown"),
    ],
)
def test_an_erased_action_keeps_no_reason_and_never_starts_again(asker, approved, cast, verb, body, ending):
    request = approved()
    asker.act(request, "start", claim=MINE)
    erasure.erase_request(actor=cast.actor("ada"), request_id=request["id"])
    assert state(asker.act(request, verb, **body)) == ending
    assert Action.objects.get().void_because == ""
    assert asker.act(request, "start", claim=OTHER).status_code == 409


@on_sqlite
def test_giving_back_does_not_lengthen_an_approvals_life(asker, approved, pass_time):
    request = approved(use_within=60)
    asker.act(request, "start", claim=MINE)
    pass_time(61)
    assert state(asker.act(request, "release", claim=MINE)) == "skipped"


@on_sqlite
def test_a_limit_counts_an_approval_once_until_it_is_skipped(asker, admin):
    admin.rule(effect="allow", limits=[{"max": 2, "window": HOUR}])
    request = asker.ask()
    for claim in (MINE, OTHER):
        assert state(asker.act(request, "start", claim=claim)) == "running"
        asker.act(request, "release", claim=claim)
    assert [asker.ask()["status"] for _ in range(2)] == ["approved", "pending"]
    asker.act(request, "start")
    for _ in range(2):
        skipped = asker.act(request, "finish", status="skipped", result="The host refused it.")
        assert skipped.json()["execution"] == {"status": "skipped", "result": "The host refused it."}
    assert [asker.ask()["status"] for _ in range(2)] == ["approved", "pending"]
    assert refusal(asker.act(request, "start")) == (409, "approval_void")
    assert refusal(asker.act(request, "finish", status="skipped", result=[1])) == (422, "invalid")


@on_sqlite
@pytest.mark.parametrize(
    ("verb", "body", "is_answered", "ending"),
    [
        ("release", {"claim": MINE}, False, "not_started"),
        ("release", {"claim": MINE}, True, "skipped"),
        ("finish", {"status": "skipped"}, False, "skipped"),
        ("finish", {"status": "skipped"}, True, "skipped"),
    ],
)
def test_said_late_it_settles_the_recovery(
    asker, decider, approved, pass_time, verb, body, is_answered, ending
):
    asker.act(request := approved(), "start", claim=MINE)
    pass_time(HOUR + 1)
    reports.ask_about_unreported()
    [recovery] = decider.pending()
    if is_answered:
        decider.decide(recovery, "mark_done").raise_for_status()
    assert (state(asker.act(request, verb, **body)), decider.pending()) == (ending, [])


@on_sqlite
@pytest.mark.parametrize("action", ["approve", "deny"])
def test_a_call_rejoins_no_decision_that_is_older_than_its_own_use_within(asker, decider, pass_time, action):
    decider.decide(request := asker.ask(rejoin=True), action)
    assert asker.ask(rejoin=True, use_within=HOUR)["id"] == request["id"]
    pass_time(HOUR + 1)
    assert asker.ask(rejoin=True, use_within=HOUR)["status"] == "pending"


class Cut(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """The console takes a start, but its caller gets `error`. The next `outage` calls do not arrive."""

    def __init__(self, line, error, outage=0):
        self.line, self.error, self.outage = line, error, outage

    def handle_request(self, request):
        if self.outage and not self.error:
            self.outage -= 1
            raise httpx.ConnectError("Away.")
        response = self.line.handle_request(request)
        if request.url.path.endswith("/start") and (error := self.error):
            self.error = None
            raise error
        return response

    async def handle_async_request(self, request):
        with suppress(KeyboardInterrupt):
            return await asyncio.to_thread(self.handle_request, request)
        raise asyncio.CancelledError


def executions(asker):
    return [request["execution"]["status"] for request in asker.everything("/requests")]


@on_sqlite
@pytest.mark.parametrize(
    ("error", "raised"), [(httpx.ReadTimeout("Slow."), Unreachable), (KeyboardInterrupt(), KeyboardInterrupt)]
)
@pytest.mark.parametrize(("key", "left"), [("k", "not_started"), (None, "skipped")])
def test_the_client_gives_back_a_start_that_it_did_not_see_through(asker, line, error, raised, key, left):
    with Client(
        "http://localhost", asker.token, patience=0, http=httpx.Client(transport=Cut(line, error))
    ) as client:
        with pytest.raises(raised):
            client.require_approval("refund", {}, key=key)
        assert executions(asker) == [left]


@on_sqlite
def test_after_an_outage_the_client_gives_it_back_with_its_next_call(asker, line):
    http = httpx.Client(transport=Cut(line, httpx.ReadTimeout("Slow."), outage=1))
    with Client("http://localhost", asker.token, patience=0, http=http) as client:
        with pytest.raises(Unreachable):
            client.require_approval("refund", {}, key="k")
        assert executions(asker) == ["running"]
        client.finish(client.require_approval("refund", {}, key="k"))
    assert executions(asker) == ["succeeded"]


@on_sqlite
def test_a_task_that_is_cancelled_as_it_starts_gives_its_approval_back(asker, line):
    async def call():
        http = httpx.AsyncClient(transport=Cut(line, KeyboardInterrupt()))
        async with AsyncClient("http://localhost", asker.token, http=http) as client:
            await client.require_approval("refund", {}, key="k")

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(call())
    assert executions(asker) == ["not_started"]
