"""The gateway between a client and a server that send exactly what each test says, with a real console."""

import os
import signal
import subprocess
import sys

import pytest

from hitl_console.base.errors import Invalid
from hitl_console.core import pausing, rules
from hitl_console.core.models import Request
from tests.client.gateway.driving import ended, pending
from tests.support.engine import decide
from tests.support.stack import ROOT
from tests.support.waiting import wait_until
from tests.web.helpers import client_of

pytestmark = pytest.mark.databases("sqlite")
NEW_PROTOCOL = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}


def test_all_but_tool_calls_pass_untouched_and_no_call_passes_unseen(gateway):
    relay = gateway("--pass", "look")
    odd = '{"result" : {"é": 1.10, "n": 1e400},"id":"x"}'
    relay.send(odd.encode())
    relay.send({"method": "say", "params": {"line": odd}})
    assert relay.process.stdout.readline().decode() == f"{odd}\n"
    relay.send({"id": 1, "method": "env"})
    assert relay.reply()["result"] == {"token": None}
    relay.call(2, "look", page=1)
    assert relay.texts() == ['{"page": 1}']

    call = '{"id":3,"method":"tools/call","params":{"name":"pay"}}'
    for line, code in [
        (call[:-1], -32700),
        (call[:-1] + ',"method":"x"}', -32700),
        (call.replace("method", "Method"), -32700),
        (call.replace('"name"', '"name":"look","Name"'), -32700),
        (call.replace('"pay"', '"pay","arguments":[1]'), -32602),
    ]:
        relay.send(line.encode())
        assert relay.reply()["error"]["code"] == code, line
    relay.send(f"[{call}]".encode())
    assert [(each["id"], each["error"]["code"]) for each in relay.reply()] == [(3, -32600)]
    relay.send(call.replace('"id":3,', "").encode())
    assert relay.lines_at_server()[0] == odd.encode()
    assert (relay.calls_at_server(), Request.objects.count()) == ([{"page": 1}], 0)

    relay.send({"method": "exit"})
    assert relay.process.wait() == 3


def test_edits_denials_and_rules_apply_and_the_model_is_told(gateway, cast):
    relay, olive = gateway(), cast.actor("olive")
    relay.call(1, to="Kim {amount}", amount=120)
    request = pending()
    assert (request.call_name, request.summary, request.risk) == (
        "bank.pay",
        "pay: to Kim {amount}, amount 120",
        "medium",
    )
    with pytest.raises(Invalid, match="greater than the maximum"):
        decide(olive, request, arguments={"to": "Kim", "amount": 900})
    decide(olive, request, arguments={**request.arguments, "amount": 80}, feedback="Less tax.")
    assert relay.texts() == [
        '{"to": "Kim {amount}", "amount": 80}',
        "Before this call ran, a person changed amount from 120 to 80.\n"
        "Feedback from the person who approved it: Less tax.",
    ]
    assert ended(request) == ("succeeded", '{"to": "Kim {amount}", "amount": 80}')

    for number in (2, 3):
        relay.call(number, "wipe", {"_meta": NEW_PROTOCOL})
        assert decide(olive, pending(), "deny", feedback="Never.").risk == "high"
        assert relay.reply()["result"] == {
            "content": [{"type": "text", "text": "The call was denied and not run. Feedback: Never."}],
            "isError": True,
            "resultType": "complete",
        }

    relay.call(4, "look", reply={"error": {"code": 1, "message": "No such page"}})
    decide(olive, request := pending())
    assert relay.reply()["error"]["code"] == 1
    assert ended(request) == ("failed", "No such page")

    rules.create_rule(
        actor=cast.actor("ada"), spec=rules.RuleSpec("Looking is free", "allow", tool="bank.look")
    )
    relay.call(5, "look")
    assert (relay.texts(), len(relay.calls_at_server())) == (["{}"], 3)


def test_the_server_gets_a_credential_that_people_see_masked(gateway, cast):
    relay = gateway()
    relay.call(1, to="https://kim:swordfish@bank", amount=120)
    request = pending()
    assert request.summary == "pay: to https://kim:[redacted]@bank, amount 120"
    decide(cast.actor("olive"), request, arguments={**request.arguments, "amount": 80})
    assert relay.texts()[0] == '{"to": "https://kim:swordfish@bank", "amount": 80}'
    assert ended(request) == ("succeeded", '{"to": "https://kim:[redacted]@bank", "amount": 80}')


def test_one_approval_runs_one_call_and_only_while_its_caller_waits(gateway, cast):
    olive, brief = cast.actor("olive"), gateway("--hold", "0")
    brief.call(1, amount=5)
    [told], request = brief.texts(), pending()
    assert f"/requests/{request.pk}/" in told
    brief.process.send_signal(signal.SIGTERM)
    brief.process.wait()

    namesake = gateway("--hold", "0", cwd=ROOT / "docs")
    namesake.call(1, amount=5)
    assert str(request.pk) not in namesake.texts()[0]
    decide(olive, Request.objects.exclude(pk=request.pk).get(), "deny")

    relay = gateway()
    relay.call(1, amount=5.0)
    relay.cancel(1, "Request timed out")
    assert relay.calls_at_server() == []
    decide(olive, request)
    relay.call(2, amount=5)
    relay.call(3, amount=5)
    first = relay.reply()["id"]
    twin = pending()
    assert (ended(request)[0], relay.calls_at_server()) == ("succeeded", [{"amount": 5}])

    relay.cancel(5 - first, "The user pressed stop")
    wait_until(lambda: twin.refresh_from_db() or twin.status == "cancelled")
    relay.call(4, amount=6)
    left = pending()
    relay.process.stdin.close()
    assert (relay.process.wait(), relay.process.stdout.read()) == (0, b"")
    assert decide(olive, left).action_status == "not_started"
    assert Request.objects.count() == 4


def test_pages_show_the_server_while_rules_match_the_tokens_user(gateway, cast):
    spec = rules.RuleSpec("Two for Rita", "require", agent="rita", min_approvals=2)
    rules.create_rule(actor=cast.actor("ada"), spec=spec)
    gateway().call(1, amount=5)
    request, ada = pending(), client_of(cast.user("ada"))
    assert (request.agent, request.min_approvals) == ("rita", 2)
    for path in ("/", f"/requests/{request.pk}/detail/", "/history/", f"/history/requests/{request.pk}/"):
        assert "bank (MCP)" in ada.get(path).text, path


def test_an_approval_for_a_paused_agent_is_given_up_and_says_why(gateway, cast):
    relay = gateway()
    relay.call(1, amount=5)
    request = pending()
    pausing.pause(actor=cast.actor("ada"), agent="rita")
    decide(cast.actor("olive"), request)
    why = "The call was approved but not run, as an admin has paused its agent."
    assert (relay.texts(), ended(request), relay.calls_at_server()) == ([why], ("skipped", why), [])


def test_a_call_that_goes_on_through_input_or_a_task_stays_one_action(gateway, cast):
    relay, olive = gateway(), cast.actor("olive")
    asks = {"result": {"resultType": "input_required", "requestState": "s1"}}
    again = {"requestState": "s1", "inputResponses": {}}
    relay.call(1, amount=120, reply=asks)
    decide(olive, request := pending(), arguments={"amount": 80, "reply": asks})
    assert relay.reply()["result"] == asks["result"]
    relay.call(2, params=again, amount=499, reply=asks)
    decide(olive, pending(), "deny")
    assert relay.reply()["result"]["isError"]
    relay.call(3, params=again, amount=120, reply=asks)
    assert "changed amount from 120 to 80" in relay.texts()[1]
    assert ended(request)[0] == "succeeded"
    relay.call(4, params=again, amount=120, reply=asks)
    decide(olive, pending(), "deny")
    assert relay.reply()["result"]["isError"]
    assert [call["amount"] for call in relay.calls_at_server()] == [80, 80]

    relay.call(5, reply={"result": {"resultType": "task", "taskId": "t", "status": "working"}})
    decide(olive, request := pending(), feedback="Go on.")
    assert relay.reply()["result"]["taskId"] == "t"
    relay.send({"id": 6, "method": "tasks/get", "params": {"taskId": "t"}})
    assert "Go on." in relay.reply()["result"]["result"]["content"][0]["text"]
    assert ended(request)[0] == "succeeded"


@pytest.mark.long
def test_with_a_wrong_token_or_the_console_away_calls_fail_closed(gateway, bare_stack):
    stranger = gateway(HITL_TOKEN="wrong")
    stranger.call(1)
    assert "Send a token" in stranger.texts()[0]
    bare_stack.kill(bare_stack.web)
    relay = gateway()
    relay.call(1)
    assert "did not answer" in relay.texts()[0]
    assert relay.calls_at_server() == []


@pytest.mark.parametrize(
    ("arguments", "token", "message"),
    [
        (["--name", "x", "--", "no-such-program"], "t", "Cannot start no-such-program"),
        (["--name", "x", "--", "cat"], "", "set HITL_TOKEN"),
        (["--name", "x", "--hold", "45s", "--", "cat"], "t", "give a number of seconds"),
    ],
)
def test_a_mistake_in_its_set_up_is_named(arguments, token, message):
    env = os.environ | {"PYTHONPATH": str(ROOT / "client"), "HITL_TOKEN": token}
    command = [sys.executable, "-m", "hitl_client", "mcp", *arguments]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
