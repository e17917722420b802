"""The same scenarios against the fake console and the real one."""

import secrets
from datetime import timedelta

import httpx
import pytest

from hitl_client import AlreadyUsed, Client, ConsoleError, Denied, Expired, TimedOut, Withdrawn
from hitl_client.api import Api
from hitl_client.testing import FakeConsole
from hitl_client.transport import carry_out
from hitl_console.base import clock
from tests.api.calls import Caller
from tests.api.conftest import transport  # noqa: F401
from tests.support.evidence import TABLE

pytestmark = pytest.mark.databases("sqlite")

REFUND = {"order": "A-1", "amount": 120}


class RealRequest:
    """The latest request, with the verbs of a fake one."""

    def __init__(self, operator):
        self.operator = operator

    @property
    def evidence(self):
        return self._latest()["evidence"]

    def approve(self, edit=None, feedback=""):
        self._decide("approve", feedback=feedback, arguments=edit and self._latest()["arguments"] | edit)

    def deny(self, feedback=""):
        self._decide("deny", feedback=feedback)

    def answer(self, answer):
        self._decide("answer", answer=answer)

    def expire(self):
        clock.offset += timedelta(days=1)

    def _latest(self):
        return self.operator.everything("/requests")[-1]

    def _decide(self, action, **fields):
        self.operator.decide(self._latest(), action, **fields).raise_for_status()


class World:
    def __init__(self, url, token, http, expect):
        self.client, self.api = Client(url, token, http=http), Api(url, token, patience=0)
        self.http, self.expect = http, expect

    def ask(self, **options):
        request = self.expect("refund")
        return self.client.ask("refund", REFUND, **options), request

    def run(self, exchange):
        return carry_out(exchange, self.http)

    def create(self, **body):
        return self.run(self.api.create(body, secrets.token_hex()))["id"]

    def codes(self, request_id, *verbs):
        """What each call gives, in turn."""
        codes = []
        for verb in verbs:
            try:
                codes.append(self.run(self.api.call("POST", f"/{request_id}/{verb}", {})) and "ok")
            except ConsoleError as error:
                codes.append(error.code)
        return codes


@pytest.fixture
def real(cast, transport):  # noqa: F811
    operator = Caller("http://localhost", cast.token("olive"), transport=transport)
    with operator, httpx.Client(transport=transport) as http:
        yield World("http://localhost", cast.token("rita"), http, lambda _tool: RealRequest(operator))


@pytest.fixture
def fake():
    with FakeConsole() as console, httpx.Client() as http:
        yield World(
            None, None, http, lambda tool: console.expect(tool) if tool else console.expect_question()
        )


@pytest.fixture(params=["fake", "real"])
def world(request, database):
    return request.getfixturevalue(request.param)


def test_evidence_of_the_wrong_shape_is_refused(world):
    with pytest.raises(ConsoleError, match="Evidence item 2: The type diff takes before and after"):
        world.client.ask("refund", REFUND, evidence=[TABLE, {"type": "diff", "after": "b"}])
    _, request = world.ask(evidence=[TABLE])
    assert request.evidence == [TABLE]


def test_a_status_has_the_stages(world):
    ticket, _ = world.ask(stages=[{}, {"team": "finance", "min_approvals": 2}])
    assert world.client.status(ticket).stages == [
        {"teams": [], "min_approvals": 1, "approvals": 0, "status": "open"},
        {"teams": ["finance"], "min_approvals": 2, "approvals": 0, "status": "waiting"},
    ]
    ticket, request = world.ask()
    request.approve()
    assert world.client.status(ticket).stages == [
        {"teams": [], "min_approvals": 1, "approvals": 1, "status": "complete"}
    ]


def test_an_edit_is_used_once_and_its_result_is_kept(world):
    ticket, request = world.ask(redact=["order"], transcript=[{"role": "user", "text": "Refund me"}])
    with pytest.raises(TimedOut):
        world.client.wait(ticket, timeout=0)
    assert world.codes(ticket.id, "start", "finish") == ["request_pending", "not_started"]
    request.approve(edit={"amount": 80}, feedback="Less")
    assert world.client.status(ticket).arguments == {"order": "[redacted]", "amount": 80}
    approval = world.client.wait(ticket)
    assert (approval.arguments, approval.edited, approval.feedback) == (REFUND | {"amount": 80}, True, "Less")
    world.client.finish(approval, "No funds", failed=True)
    with pytest.raises(AlreadyUsed) as used:
        world.client.wait(ticket)
    assert (used.value.status, used.value.result) == ("failed", "No funds")
    assert world.codes(ticket.id, "start", "finish", "cancel") == [
        "already_started",
        "already_finished",
        "already_started",
    ]


def test_an_approval_that_is_not_used_in_time_is_void(world):
    ticket, request = world.ask(use_within=timedelta(microseconds=1))
    request.approve()
    with pytest.raises(Withdrawn, match="not used within") as refused:
        world.client.wait(ticket)
    assert (refused.value.code, world.client.status(ticket).execution) == ("approval_void", "skipped")
    ticket, request = world.ask(use_within=3600)
    request.approve()
    assert world.client.wait(ticket).arguments == REFUND


def test_an_edit_that_changes_nothing_is_none(world):
    ticket, request = world.ask()
    request.approve(edit={"amount": 120})
    assert not world.client.wait(ticket).edited


@pytest.mark.parametrize(
    ("end", "error", "code"),
    [
        (lambda request, withdraw: request.deny("No"), Denied, "request_denied"),
        (lambda request, withdraw: request.expire(), Expired, "request_expired"),
        (lambda request, withdraw: withdraw(), Withdrawn, "request_cancelled"),
        (lambda request, withdraw: (request.approve(), withdraw()), Withdrawn, "approval_void"),
    ],
)
def test_each_refusal(world, end, error, code):
    ticket, request = world.ask(expires_in=3600)
    end(request, lambda: world.client.withdraw(ticket))
    with pytest.raises(error) as refusal:
        world.client.wait(ticket)
    assert [refusal.value.code, *world.codes(ticket.id, "start", "cancel")] == [code] * 3


def test_a_key_names_one_call_and_a_claim_one_start(world):
    ticket, request = world.ask(key="k")
    assert world.client.ask("refund", REFUND, key="k").id == ticket.id
    with pytest.raises(ConsoleError) as refusal:
        world.client.ask("refund", {}, key="k")
    assert refusal.value.code == "idempotency_key_reused"
    request.approve()
    for _ in range(2):
        started = world.run(world.api.call("POST", f"/{ticket.id}/start", {"claim": "c" * 16}))
        assert started["execution"] == {"status": "running", "result": None}
    assert world.codes(ticket.id, "start") == ["already_started"]
    assert world.codes("00000000-0000-0000-0000-000000000000", "start") == ["not_found"]


def test_a_question(world):
    request = world.expect(None)
    made = world.create(kind="question", summary="Which seat?", schema={"type": "string", "enum": ["A", "B"]})
    request.answer("B")
    status = world.client.status(made)
    assert (status.status, status.answer) == ("answered", "B")
    assert world.codes(made, "start", "cancel") == ["request_answered"] * 2


@pytest.mark.parametrize(
    "decide", [lambda request: request.approve(edit={"amount": 1}), lambda request: request.deny()]
)
def test_a_call_is_rejoined_until_it_is_started_after_its_decision(world, decide):
    call = {"tool": "refund", "arguments": REFUND, "context": {"session": 1}, "rejoin": True}
    world.expect("refund")
    other = world.create(**call | {"context": {"session": 2}})
    request = world.expect("refund")
    first = world.create(**call)
    assert first != other
    assert world.codes(first, "start") == ["request_pending"]
    assert world.create(**call) == first
    decide(request)
    assert world.create(**call) == first
    world.codes(first, "start")
    world.expect("refund")
    assert world.create(**call) != first


def test_a_request_made_without_rejoin_or_withdrawn_is_not_rejoined(world):
    made = []
    for options in ({}, {"rejoin": True}, {"rejoin": True, "on_behalf_of": "sam"}):
        world.expect("refund")
        made.append(world.create(tool="refund", arguments=REFUND, **options))
    world.client.withdraw(made[1])
    world.expect("refund")
    made.append(world.create(tool="refund", arguments=REFUND, rejoin=True))
    assert len(set(made)) == 4


def test_a_start_is_taken_back_or_reported_as_never_run(world):
    call, claim = {"tool": "refund", "arguments": REFUND, "rejoin": True}, "c" * 16
    request = world.expect("refund")
    made = world.create(**call)
    request.approve()
    world.run(world.api.start_as(claim, made, 0))
    world.run(world.api.release(claim, made, ""))
    with pytest.raises(ConsoleError, match="taken back"):
        world.run(world.api.start_as(claim, made, 0))
    assert (world.create(**call), world.codes(made, "start")) == (made, ["ok"])
    for reason in ("Refused.", "Again."):
        world.run(world.api.skip(made, reason))
    status = world.client.status(made)
    assert (status.execution, status.result) == ("skipped", "Refused.")
