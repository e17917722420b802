"""The released hitl-client against today's console. Its wheel is from `uv build client` at that release."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.api.calls import Caller
from tests.support.stack import ROOT
from tests.support.waiting import wait_until

pytestmark = pytest.mark.databases("sqlite")
HERE = Path(__file__).parent
WHEEL = HERE / "0.4.0/hitl_client-0.4.0-py3-none-any.whl"


@pytest.fixture
def start(request, bare_stack, cast, tmp_path):
    """Runs Python with the released client, and sends it the message."""
    bare_stack.start_web()
    env = os.environ | {
        "PYTHONPATH": str(WHEEL),
        "HITL_BASE_URL": bare_stack.url,
        "HITL_TOKEN": cast.token("rita", agents=getattr(request, "param", ())),
        "XDG_STATE_HOME": str(tmp_path),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as cleanup:

        def start(*arguments, message=None):
            command = [sys.executable, *arguments]
            process = cleanup.enter_context(
                subprocess.Popen(command, env=env, cwd=tmp_path, text=True, **pipes)
            )
            cleanup.callback(process.kill)
            if message:
                print(json.dumps(message), file=process.stdin, flush=True)
            return process

        yield start


@pytest.fixture
def admin(start, bare_stack, cast):
    with Caller(bare_stack.url, cast.token("ada")) as caller:
        yield caller


def decide(admin, action, **fields):
    [request] = wait_until(admin.pending)
    reply = admin.decide(request, action, **fields)
    assert reply.status_code == 200, reply.text
    return request


def output(process):
    text = process.stdout.read()
    assert process.wait() == 0
    return json.loads(text)


@pytest.mark.parametrize("start", [["shop"]], indirect=True, ids=["as its agent"])
def test_a_program_asks_acts_reports_and_withdraws(start, admin):
    program = start(HERE / "client_program.py")
    approved = decide(admin, "approve")
    edited = decide(admin, "approve", arguments={"order": "A-2", "amount": 80})
    decide(admin, "deny", feedback="Offer a voucher")
    decide(admin, "answer", answer="Aisle")
    decide(admin, "answer", answer={"day": "2026-12-24"})
    assert output(program) == {
        "client": str(WHEEL / "hitl_client/__init__.py"),
        "approved": {"amount": 5, "card": "4242-9"},
        "used_again": "succeeded",
        "edited": "Refunded 80 on A-2",
        "denied": "Offer a voucher",
        "choice": "Aisle",
        "form": "2026-12-24",
    }
    assert {each["agent"] for each in admin.everything("/requests")} == {"shop"}
    assert approved["arguments"] == {"amount": 5, "card": "[redacted]"}
    assert admin.read(approved)["execution"] == {"status": "succeeded", "result": "Paid"}
    assert admin.read(edited)["execution"] == {"status": "succeeded", "result": "Refunded 80 on A-2"}
    assert [each["tool"] for each in admin.everything("/requests", status="cancelled")] == ["unwanted"]


@pytest.mark.parametrize("start", [["claude-code", "codex"]], indirect=True, ids=["as its host"])
def test_the_hook_shows_a_diff_passes_on_an_edit_reports_and_blocks(start, admin, tmp_path):
    def hook(event):
        call = {"tool_name": "Write", "tool_input": sent, "tool_use_id": "call-1", "tool_response": "Written"}
        message = {"hook_event_name": event, "session_id": "s-1", "cwd": str(tmp_path), **call}
        process = start("-m", "hitl_client", "hook", "claude-code", message=message)
        process.stdin.close()
        return process

    sent = {"file_path": "a.txt", "content": "one\n"}
    asking = hook("PreToolUse")
    request = decide(admin, "approve", arguments=(sent := sent | {"content": "two\n"}))
    assert request["evidence"] == [
        {"type": "diff", "title": "a.txt (new file)", "before": "", "after": "one\n"}
    ]
    reply = output(asking)["hookSpecificOutput"]
    assert (reply["permissionDecision"], reply["updatedInput"]) == ("allow", sent)
    assert hook("PostToolUse").wait() == 0
    assert admin.read(request)["execution"] == {"status": "succeeded", "result": "Written"}

    asking = hook("PreToolUse")
    decide(admin, "deny", feedback="Not now")
    assert output(asking)["hookSpecificOutput"]["permissionDecisionReason"].endswith("Feedback: Not now")


@pytest.mark.parametrize("start", [[], ["desk"]], indirect=True, ids=["as its user", "as its agent"])
def test_the_gateway_passes_on_an_edit(start, admin, tmp_path):
    server = [sys.executable, ROOT / "tests/client/gateway/scripted_server.py", tmp_path / "log"]
    call = {"id": 1, "method": "tools/call", "params": {"name": "pay", "arguments": {"amount": 5}}}
    gateway = start("-m", "hitl_client", "mcp", "--name", "bank", "--", *server, message=call)
    decide(admin, "approve", arguments={"amount": 4})
    assert json.loads(gateway.stdout.readline())["result"]["content"][0]["text"] == '{"amount": 4}'
    gateway.communicate()
