import asyncio
import subprocess
import sys
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

import httpx
import pytest

from hitl_client import (
    AlreadyUsed,
    AsyncClient,
    Client,
    ConsoleError,
    Denied,
    Expired,
    NotApproved,
    TimedOut,
    Unreachable,
    Withdrawn,
)
from hitl_console.core.models import Request
from tests.support.stack import ROOT

pytestmark = pytest.mark.databases("sqlite")

REFUND = {"order": "A-1", "amount": 120}


def only_request(caller):
    [request] = caller.everything("/requests")
    return request


def interrupt(request):
    raise KeyboardInterrupt


def test_importing_it_loads_neither_the_console_nor_django_nor_griptape():
    code = "import sys; from hitl_client import *; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT / "client", capture_output=True, text=True, check=True
    ).stdout.split()
    assert "hitl_client.blocking" in loaded
    assert not [name for name in loaded if name.startswith(("django", "griptape", "hitl_console"))]


def test_it_returns_edited_arguments_and_reports_the_result(client, line, asker):
    line.edits(amount=80)
    approval = client.require_approval("refund", REFUND, expires_in=timedelta(hours=1))
    assert (approval.arguments, approval.edited) == ({"order": "A-1", "amount": 80}, True)
    client.finish(approval, {"receipt": 7})
    assert only_request(asker)["execution"] == {"status": "succeeded", "result": '{"receipt": 7}'}


def test_redacted_values_are_put_back_wherever_they_were_scrubbed(client, line):
    sent = {"key": "sk-123", "pin": 7, "headers": {"auth": ["Bearer sk-123"]}, "memo": "[redacted]", "n": 1}
    assert client.require_approval("call", sent, redact=["key", "pin"]).arguments == sent
    line.edits(n=True)
    approval = client.require_approval("call", sent, redact=["key", "pin"])
    assert approval.arguments == sent
    assert approval.arguments["n"] is True
    assert "sk-123" not in repr(approval)


def test_an_edit_that_holds_a_mask_is_never_acted_on(client, line, asker):
    def approve_as_an_older_console_would(request):
        line.decider.decide(request, "approve")
        edited = request["arguments"] | {"memo": "Use [redacted]"}
        stored = Request.objects.get()
        stored.original_arguments, stored.arguments = stored.arguments, edited
        stored.raw_arguments["memo"] = edited["memo"]
        stored.save()

    line.meanwhile = approve_as_an_older_console_would
    with pytest.raises(Withdrawn, match="memo"):
        client.require_approval("call", {"key": "sk-123", "memo": ""}, redact="key")
    assert only_request(asker)["execution"]["status"] == "skipped"


def test_every_refusal_raises_and_the_function_does_not_run(client, line, decider, admin, pass_time):
    ran = []

    @client.requires_hitl(expires_in=60)
    def refund(amount):
        ran.append(amount)

    line.meanwhile = lambda request: decider.decide(
        request, "deny", feedback="Offer a voucher", note="private"
    )
    with pytest.raises(Denied, match=r"Offer a voucher$") as denial:
        refund(1)
    assert denial.value.feedback == "Offer a voucher"
    for meanwhile, error in [
        (lambda request: pass_time(61), Expired),
        (lambda request: client.withdraw(request["id"]), Withdrawn),
        (lambda request: (decider.decide(request, "approve"), admin.rule(effect="deny")), Withdrawn),
        (None, Denied),
    ]:
        line.meanwhile = meanwhile
        with pytest.raises(error):
            refund(1)
    assert ran == []


def test_lost_replies_make_one_request_and_one_action(client, line, asker, admin):
    ran = []
    line.lose_replies_to = ["requests", "start", "start", "finish"]
    client.requires_hitl()(lambda: ran.append(1))()
    assert (ran, line.lose_replies_to) == ([1], [])
    assert only_request(asker)["execution"]["status"] == "succeeded"
    assert len(admin.everything("/audit", kind="action.started")) == 1


def test_a_key_rejoins_its_request_and_never_acts_twice(client, line, decider, asker):
    line.meanwhile = interrupt
    with pytest.raises(KeyboardInterrupt):
        client.require_approval("refund", REFUND, key="注文 1")
    decider.decide(only_request(asker), "approve")
    approval = client.require_approval("refund", REFUND, key="注文 1")
    with pytest.raises(AlreadyUsed) as during:
        client.require_approval("refund", REFUND, key="注文 1")
    client.finish(approval, "Done")
    with pytest.raises(AlreadyUsed) as after:
        client.require_approval("refund", REFUND, key="注文 1")
    assert (during.value.status, after.value.status, after.value.result) == ("running", "succeeded", "Done")
    with pytest.raises(ConsoleError, match="different call"):
        client.require_approval("refund", {**REFUND, "amount": 9000}, key="注文 1")
    with pytest.raises(ConsoleError, match="already used"):
        client.withdraw(approval.ticket)


def test_a_caller_that_gave_up_on_a_lost_start_keeps_its_one_approval(line, asker):
    line.lose_replies_to = ["start"]
    with Client("http://localhost", asker.token, patience=0, http=httpx.Client(transport=line)) as client:
        with pytest.raises(Unreachable):
            client.require_approval("refund", REFUND, key="k")
        client.require_approval("refund", REFUND, key="k")
        with pytest.raises(AlreadyUsed):
            client.require_approval("refund", REFUND, key="k")


def test_giving_up_withdraws_only_a_request_that_nobody_can_rejoin(client, line, asker):
    line.meanwhile = lambda request: None
    for key in (None, "k"):
        with pytest.raises(TimedOut):
            client.require_approval("refund", REFUND, timeout=0, key=key)
    ticket = client.ask("refund", REFUND)
    with pytest.raises(TimedOut):
        client.wait(ticket, timeout=0)
    assert [request["status"] for request in asker.everything("/requests")] == [
        "cancelled",
        "pending",
        "pending",
    ]
    client.withdraw(ticket)
    client.withdraw(ticket)
    assert len(asker.pending()) == 1


@pytest.mark.parametrize(
    ("error", "why"), [(KeyboardInterrupt, "it was interrupted"), (SystemExit, "it exited")]
)
def test_an_approval_that_its_caller_leaves_says_why(client, line, asker, decider, error, why):
    def approve_and_leave(request):
        decider.decide(request, "approve")
        raise error

    line.meanwhile = approve_and_leave
    with pytest.raises(error):
        client.require_approval("refund", REFUND)
    [request] = asker.everything("/requests")
    assert request["execution"] == {"status": "skipped", "result": f"The caller stopped waiting: {why}."}


def test_an_approval_that_outwaits_a_pause_says_so(client, line, asker, decider, admin):
    line.meanwhile = lambda request: (admin.post("/agents/rita/pause"), decider.decide(request, "approve"))
    with pytest.raises(TimedOut):
        client.require_approval("refund", REFUND, timeout=0.2)
    [request] = asker.everything("/requests")
    assert (
        request["execution"]["result"]
        == "The caller stopped waiting: its time ran out while its agent was paused."
    )


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (httpx.Response(200, text="<h1>Sign in</h1>"), "unexpected_reply"),
        (httpx.Response(200, json={"status": "approved"}), "unexpected_reply"),
        (httpx.Response(302, headers={"Location": "/"}), "unexpected_reply"),
        (httpx.Response(502), "unreachable"),
    ],
)
def test_a_reply_that_is_not_the_consoles_approves_nothing(reply, code):
    http = httpx.Client(transport=httpx.MockTransport(lambda request: reply))
    with (
        Client("http://localhost", "token", patience=0, http=http) as client,
        pytest.raises(ConsoleError) as error,
    ):
        client.require_approval("refund", REFUND)
    assert error.value.code == code


@dataclass
class Address:
    city: str


def test_the_decorator_takes_any_signature_and_restores_types(client, line, asker):
    class Shop:
        @client.requires_hitl(ignore="db", summary="Ship to {to}")
        def ship(
            self,
            db: "Missing",  # noqa: F821
            price: Decimal,
            /,
            to: Address,
            *tags: str,
            on: date = date(2030, 1, 1),
            **more,
        ):
            return self, db, price, to, tags, on, more

    line.edits(price="9.50", to={"city": "Oslo"}, tags=["b"], on="2030-02-03")
    shop, db, extra = Shop(), object(), {1, 2}
    result = shop.ship(db, Decimal(5), Address("Rome"), "a", extra=extra)
    assert result == (shop, db, Decimal("9.50"), Address("Oslo"), ("b",), date(2030, 2, 3), {"extra": extra})
    assert list(only_request(asker)["arguments"]) == ["price", "to", "tags", "on", "more"]


def test_the_decorator_works_bare_and_hides_cls_only_as_the_first_parameter(client, asker):
    @client.requires_hitl
    def book(flight: str, cls: str):
        return cls

    assert book("LH 400", "first") == "first"
    assert only_request(asker)["arguments"] == {"flight": "LH 400", "cls": "first"}


def test_arguments_that_cannot_be_those_approved_do_not_run(client, line, decider, asker):
    ran, names = [], ["a"]

    @client.requires_hitl()
    def delete(names: list[str], on: date = date(2030, 1, 1)):
        ran.append(names)

    line.meanwhile = lambda request: (names.append("b"), decider.decide(request, "approve"))
    with pytest.raises(NotApproved, match="changed them"):
        delete(names)
    line.edits(on="soon")
    with pytest.raises(NotApproved, match="does not fit"):
        delete(names)
    assert ran == []
    assert [request["execution"]["status"] for request in asker.everything("/requests")] == ["skipped"] * 2


def test_when_can_skip_asking_and_a_broken_option_asks_at_high_risk(client, line, decider, asker):
    previews = []

    @client.requires_hitl(preview=previews.append, when=lambda call: call.args["amount"] > 20)
    def refund(amount):
        return amount

    assert (refund(5), previews) == (5, [])
    line.meanwhile = lambda request: decider.decide(request, "deny")
    with pytest.raises(Denied):
        refund("a lot")
    assert only_request(asker)["risk"] == "high"


def test_a_failure_and_a_huge_result_reach_the_history(client, asker):
    with pytest.raises(ZeroDivisionError):
        client.requires_hitl()(lambda: 1 / 0)()
    assert len(client.requires_hitl()(lambda: "\ud800\x00" * 2**20)()) == 2**21
    failed, huge = [request["execution"] for request in asker.everything("/requests")]
    assert failed == {"status": "failed", "result": "ZeroDivisionError: division by zero"}
    assert huge["result"].endswith("[1,997,152 characters were not kept]")


def test_a_result_that_cannot_be_reported_is_still_returned(line, asker, caplog):
    class Mute:
        def __str__(self):
            raise RuntimeError

    line.lose_replies_to = ["finish"]
    with Client("http://localhost", asker.token, patience=0, http=httpx.Client(transport=line)) as client:
        assert client.requires_hitl()(lambda: "done")() == "done"
        assert "was not recorded" in caplog.text
        assert isinstance(client.requires_hitl()(lambda: Mute())(), Mute)


def test_mistakes_are_named_before_anything_is_asked(client, asker):
    async def later(): ...

    for mistake, message in [
        (lambda: client.requires_hitl()(later), "AsyncClient"),
        (lambda: client.requires_hitl()(lambda: (yield)), "generator"),
        (lambda: client.requires_hitl(key="fixed")(lambda: 1), "function of the call"),
        (lambda: client.require_approval("t", {}, min_approval=2), "no option 'min_approval'"),
        (lambda: client.requires_hitl()(lambda db: 1)(object()), "'db' cannot be shown"),
        (lambda: client.requires_hitl()(lambda rows: 1)(iter([1])), "'rows' cannot be shown"),
    ]:
        with pytest.raises(TypeError, match=message):
            mistake()
    assert asker.everything("/requests") == []


def test_the_async_client_gates_retries_and_withdraws_when_cancelled(line, asker):
    async def main():
        async with AsyncClient(
            "http://localhost", asker.token, http=httpx.AsyncClient(transport=line)
        ) as client:

            @client.requires_hitl
            async def refund(amount: int):
                return amount

            line.edits(amount=80)
            line.lose_replies_to = ["start"]
            assert await refund(120) == 80

            loop, waiting = asyncio.get_running_loop(), asyncio.Event()
            line.meanwhile = lambda request: loop.call_soon_threadsafe(waiting.set)
            call = asyncio.create_task(refund(1))
            await waiting.wait()
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call

    asyncio.run(main())
    done, abandoned = asker.everything("/requests")
    assert (done["execution"]["result"], abandoned["status"]) == ("80", "cancelled")


@pytest.mark.parametrize("option", ["team", "min_approvals"])
def test_only_admins_get_a_call_whose_deciders_cannot_be_worked_out(client, line, admin, decider, option):
    refund = client.requires_hitl(timeout=0.1, **{option: lambda call: call.context["tenant"]})(lambda: 1)
    with pytest.raises(TimedOut):
        refund()
    assert (only_request(admin)["team"], decider.everything("/requests")) == ("(admins)", [])
