"""The real command against a real console.

Codex's events have the fields that it really sends. The others follow what their makers publish.
"""

import json
import os
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack
from datetime import timedelta

import pytest

from hitl_client.testing import FakeConsole
from hitl_console.accounts.actors import SHELL
from hitl_console.base import clock
from hitl_console.core import overdue, pausing
from hitl_console.core.outside import reports
from hitl_console.web.rendering.diffs import is_unified
from tests.api.calls import Caller
from tests.support.stack import ROOT
from tests.support.waiting import wait_until
from tests.web.visiting import visitor, words

pytestmark = [pytest.mark.databases("sqlite"), pytest.mark.slow]

HOSTS = ["claude-code", "codex", "cursor"]
COMMAND = [sys.executable, "-m", "hitl_client", "hook"]


def event(host, name="PreToolUse", **fields):
    if host == "cursor":
        name = name[0].lower() + name[1:]
        own = {"conversation_id": "s-1", "workspace_roots": ["/project"], "tool_name": "Shell"}
    else:
        own = {
            "session_id": "s-1",
            "transcript_path": None,
            "permission_mode": "default",
            "tool_name": "Bash",
        }
        own |= {"turn_id": "t-1", "model": "gpt-5.5"} if host == "codex" else {}
    call = {"cwd": "/project", "tool_use_id": "call-1", "tool_input": {"command": "rm -rf {build}"}}
    payload = {"hook_event_name": name, **own, **call, **fields}
    if name == "PermissionRequest":
        del payload["tool_use_id"]
    is_about_a_call = name.lower().startswith(("pre", "post", "permission", "before"))
    return {name: value for name, value in payload.items() if is_about_a_call or not name.startswith("tool_")}


def ended(process):
    with process:
        out, err = process.stdout.read(), process.stderr.read()
    return process.returncode, json.loads(out or "{}"), err.decode()


def reply_of(process):
    code, reply, err = ended(process)
    assert (code, err) == (0, "")
    return reply


def denial(host, process):
    """The reason for which the call was blocked."""
    reply = reply_of(process)
    if host == "cursor":
        assert reply.keys() == {"permission", "agent_message", "user_message"}
        assert reply["permission"] == "deny"
        return reply["agent_message"]
    reason = reply["hookSpecificOutput"].pop("permissionDecisionReason")
    assert reply == {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny"}}
    return reason


@pytest.fixture
def hook(tmp_path, monkeypatch):
    """Starts the command. With no payload, its input stays open."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "client"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with ExitStack() as cleanup:
        # Bound and not listening: a console that is away.
        away = cleanup.enter_context(socket.socket())
        away.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HITL_BASE_URL", f"http://127.0.0.1:{away.getsockname()[1]}")
        monkeypatch.setenv("HITL_TOKEN", "a token")
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)

        def start(host, payload, *flags, command=COMMAND, **env):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = subprocess.Popen([*command, host, *flags], env={**os.environ, **env}, **pipes)
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
            if payload is not None:
                process.stdin.write(payload if isinstance(payload, bytes) else json.dumps(payload).encode())
                process.stdin.close()
            return process

        start.away = away
        yield start


@pytest.fixture
def admin(hook, bare_stack, cast, monkeypatch):
    bare_stack.start_web()
    monkeypatch.setenv("HITL_BASE_URL", bare_stack.url)
    monkeypatch.setenv("HITL_TOKEN", cast.token("rita"))
    with Caller(bare_stack.url, cast.token("ada")) as caller:
        yield caller


def asked(admin):
    [request] = wait_until(admin.pending)
    return request


def decide(admin, action, **fields):
    reply = admin.decide(asked(admin), action, **fields)
    assert reply.status_code == 200, reply.text
    return reply.json()


def kept_files(tmp_path):
    return list((tmp_path / "state/hitl-client/hook").iterdir())


@pytest.mark.long
@pytest.mark.parametrize("host", HOSTS)
def test_approving_editing_and_denying_in_each_hosts_format(hook, admin, tmp_path, host):
    process = hook(host, event(host))
    request = decide(admin, "approve")
    assert (request["agent"], request["summary"]) == (host, "$ rm -rf {build}")
    plain = {
        "claude-code": {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}},
        "codex": {},
        "cursor": {"permission": "allow"},
    }
    assert reply_of(process) == plain[host]
    assert admin.read(request)["execution"]["status"] == "running"
    [file] = kept_files(tmp_path)
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    result = {
        "claude-code": {"tool_response": {"stdout": "gone\0", "stderr": "", "interrupted": False}},
        "codex": {"tool_response": "gone\0"},
        "cursor": {"tool_output": json.dumps({"exitCode": 0, "stdout": "gone\0"})},
    }
    assert reply_of(hook(host, event(host, "PostToolUse", **result[host]))) == {}
    execution = admin.read(request)["execution"]
    # Only Codex's transcript has the exit code.
    assert execution["status"] == ("unknown" if host == "codex" else "succeeded")
    assert execution["result"].endswith("gone\\x00")
    assert reply_of(hook(host, event(host, "SessionEnd"))) == {}
    assert kept_files(tmp_path) == []

    # The very same event again needs an approval of its own.
    process, edited = hook(host, event(host)), {"command": "rm -r build/tmp"}
    request = decide(admin, "approve", arguments=edited, feedback="Keep the rest")
    assert request["summary"] == "$ rm -r build/tmp"
    reply = reply_of(process)
    later = reply_of(hook(host, event(host, "PostToolUse", **result[host], tool_input=edited)))
    if host == "cursor":
        assert reply == {"permission": "allow", "updated_input": edited}
        told = later["additional_context"]
    else:
        told = reply["hookSpecificOutput"].pop("additionalContext")
        assert reply["hookSpecificOutput"] == {
            **plain["claude-code"]["hookSpecificOutput"],
            "updatedInput": edited,
        }
    assert 'to "rm -r build/tmp"' in told
    assert "Keep the rest" in told

    process = hook(host, event(host))
    decide(admin, "deny", feedback="Use make clean")
    assert denial(host, process) == "The call was denied and not run. Feedback: Use make clean"


@pytest.mark.long
def test_failures_are_reported_to_the_right_one_of_several_calls(hook, admin):
    admin.rule(effect="allow")
    calls = [
        ("claude-code", "PostToolUseFailure", {"error": "Exit code 1", "is_interrupt": False}),
        ("cursor", "PostToolUseFailure", {"error_message": "Timed out", "failure_type": "timeout"}),
        ("cursor", "PostToolUse", {"tool_output": '{"exitCode": 2, "stderr": "No such file"}'}),
    ]
    for number, (host, _, _) in enumerate(calls):
        reply_of(hook(host, event(host, tool_use_id=f"call-{number}")))
    for number, (host, name, fields) in reversed(list(enumerate(calls))):
        assert reply_of(hook(host, event(host, name, tool_use_id=f"call-{number}", **fields))) == {}
    assert [request["execution"] for request in admin.everything("/requests")] == [
        {"status": "failed", "result": text} for text in ("Exit code 1", "Timed out", "No such file")
    ]


@pytest.mark.long
def test_a_deadline_or_a_signal_blocks_the_call_and_withdraws_its_request(hook, admin):
    assert "Nobody decided within 4 seconds" in denial(
        "codex", hook("codex", event("codex"), "--timeout", "4")
    )
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        process = hook("cursor", event("cursor"))
        assert asked(admin)["expires_at"]
        process.send_signal(number)
        assert number.name in denial("cursor", process)
    assert [request["status"] for request in admin.everything("/requests")] == ["cancelled"] * 4


@pytest.mark.long
def test_an_approval_that_cannot_be_passed_on_is_not_left_open(hook, admin, tmp_path):
    (tmp_path / "file").touch()
    process = hook("codex", event("codex"), XDG_STATE_HOME=str(tmp_path / "file"))
    assert "NotADirectoryError" in denial("codex", process)
    assert [request["status"] for request in admin.everything("/requests")] == ["cancelled"]

    admin.rule(effect="allow")
    process = hook("cursor", None)
    process.stdout.close()
    process.stdin.write(json.dumps(event("cursor")).encode())
    process.stdin.close()
    assert process.wait() == 2
    [request] = admin.everything("/requests", status="approved")
    assert request["execution"]["status"] == "skipped"

    assert "token" in denial("codex", hook("codex", event("codex"), HITL_TOKEN="wrong"))


def test_an_approval_that_a_paused_or_killed_hook_leaves_says_why(hook, admin):
    process = hook("codex", event("codex"))
    request = asked(admin)
    pausing.pause(actor=SHELL, agent="codex")
    decide(admin, "approve")
    why = "The call was approved but not run, as an admin has paused its agent."
    assert denial("codex", process) == why
    assert admin.read(request)["execution"] == {"status": "skipped", "result": why}

    process = hook("cursor", event("cursor"))
    asked(admin)
    process.kill()
    process.wait()
    request = decide(admin, "approve")
    clock.offset += timedelta(minutes=2)
    overdue.settle_all()
    execution = admin.read(request)["execution"]
    assert (execution["status"], "not used within 2m" in execution["result"]) == ("skipped", True)


def test_an_mcp_call_has_a_headline_and_a_result_in_text(hook, admin):
    call = {"tool_name": "mcp__files__move_file", "tool_input": {"source": "a.txt", "destination": "b.txt"}}
    process = hook("claude-code", event("claude-code", **call))
    request = decide(admin, "approve")
    assert (request["tool"], request["summary"]) == (
        "mcp__files__move_file",
        "files.move_file: source a.txt, destination b.txt",
    )
    reply_of(process)
    blocks = [{"type": "text", "text": "Moved."}]
    reply_of(hook("claude-code", event("claude-code", "PostToolUse", **call, tool_response=blocks)))
    assert admin.read(request)["execution"] == {"status": "succeeded", "result": "Moved."}


@pytest.mark.long
def test_a_waiting_call_rides_out_a_restart(hook, admin, bare_stack):
    process = hook("cursor", event("cursor"))
    asked(admin)
    bare_stack.kill(bare_stack.web)
    bare_stack.start_web()
    decide(admin, "approve")
    assert reply_of(process) == {"permission": "allow"}


def test_a_diff_over_the_limits_of_evidence_goes_as_a_preview(hook, admin, tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("".join(f"{number}{' old' * (number % 10 == 0)}\n" for number in range(510)))
    sent = {"file_path": str(path), "old_string": "old", "new_string": "new", "replace_all": True}
    process = hook("cursor", event("cursor", tool_name="Edit", tool_input=sent))
    request = decide(admin, "approve")
    assert reply_of(process) == {"permission": "allow"}
    assert (request["evidence"], request["preview"].count(" new\n")) == ([], 51)
    assert f"@@ {path}, from line 8 @@\n 7\n 8\n 9\n-10 old\n+10 new\n 11\n" in request["preview"]
    assert is_unified(request["preview"])


@pytest.mark.long
def test_a_change_to_40000_rows_reaches_people(hook, admin, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("".join(f"{number},{'old' * (number % 2)}\n" for number in range(80_000)))
    sent = {"file_path": str(path), "old_string": "old", "new_string": "new", "replace_all": True}
    process = hook("cursor", event("cursor", tool_name="Edit", tool_input=sent))
    assert " 0,\n-1,old\n+1,new\n 2,\n" in decide(admin, "approve")["preview"]
    assert reply_of(process) == {"permission": "allow"}


@pytest.mark.long
def test_a_file_edit_shows_as_a_diff_and_only_its_text_can_be_edited(hook, admin, tmp_path):
    path = tmp_path / "{new_string}.py"
    path.write_text("a = 1\nb = 2\n")
    sent = {"file_path": str(path), "old_string": "2", "new_string": "3", "replace_all": False}
    process = hook("claude-code", event("claude-code", tool_name="Edit", tool_input=sent))
    request = asked(admin)
    assert request["summary"] == f"Edit {path}"
    change = {"title": f"{path}, from line 1", "before": "a = 1\nb = 2\n", "after": "a = 1\nb = 3\n"}
    assert (request["evidence"], request["preview"]) == ([{"type": "diff", **change}], "")
    assert admin.decide(request, "approve", arguments=sent | {"file_path": "b.py"}).status_code == 422
    decide(admin, "approve", arguments=sent | {"new_string": ""})
    assert reply_of(process)["hookSpecificOutput"]["updatedInput"] == sent | {"new_string": ""}

    patch = "*** Begin Patch\n*** Add File: a.txt\n+one\n*** End Patch"
    with_mark = (
        b"\xef\xbb\xbf" + json.dumps(event("cursor", tool_name="ApplyPatch", tool_input=patch)).encode()
    )
    process = hook("cursor", with_mark)
    assert asked(admin)["evidence"] == [
        {"type": "diff", "title": "a.txt (new file)", "before": "", "after": "one\n"}
    ]
    decide(admin, "approve", arguments={"input": patch.replace("one", "two")})
    assert reply_of(process)["updated_input"] == patch.replace("one", "two")


@pytest.mark.long
def test_people_see_a_diff_of_secrets_masked_and_the_agent_writes_the_real_text(hook, admin, tmp_path):
    path = tmp_path / ".env"
    path.write_text("DB_PASSWORD=swordfish\n")
    sent = {"file_path": str(path), "content": "DB_PASSWORD=hunter2\nSTRIPE_KEY=4f9c2d7e\nDEBUG=1\n"}
    process = hook("claude-code", event("claude-code", tool_name="Write", tool_input=sent))
    request = asked(admin)
    assert request["evidence"][0]["after"] == "DB_PASSWORD=[redacted]\nSTRIPE_KEY=[redacted]\nDEBUG=1\n"
    edited = request["arguments"]["content"].replace("DEBUG=1", "DEBUG=0")
    decided = decide(admin, "approve", arguments=request["arguments"] | {"content": edited})
    written = reply_of(process)["hookSpecificOutput"]["updatedInput"]["content"]
    assert written == sent["content"].replace("DEBUG=1", "DEBUG=0")
    assert not [each for each in ("swordfish", "hunter2", "4f9c2d7e") if each in str([request, decided])]


@pytest.mark.parametrize(
    ("host", "payload", "flags", "env", "reason"),
    [
        ("claude-code", b"", [], {}, "not a JSON object"),
        ("codex", b"[\xff", [], {}, "not a JSON object"),
        ("cursor", b"[]", [], {}, "not a JSON object"),
        ("cursor", b"[" * 50_000, [], {}, "hook could not get approval"),
        ("codex", event("codex", tool_name=7), [], {}, "no tool_name"),
        ("codex", event("codex", tool_input=None), [], {}, "no tool_input"),
        ("cursor", event("cursor", "beforeShellExecution"), [], {}, "got beforeShellExecution"),
        ("claude-code", event("claude-code"), [], {"HITL_TOKEN": ""}, "HITL_TOKEN is not set"),
        ("claude-code", event("claude-code"), [], {"HITL_BASE_URL": "console"}, "must start with http"),
        ("cursor", event("cursor"), ["--timeout", "nan"], {}, "--timeout"),
        ("codex", event("codex"), ["--wait"], {}, "--wait"),
        ("codex", None, ["--timeout", "0.2"], {}, "time ran out"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_failure_blocks_with_its_reason(hook, host, payload, flags, env, reason):
    assert reason in denial(host, hook(host, payload, *flags, **env))


@pytest.mark.long
def test_a_console_that_is_away_or_silent_blocks_the_call(hook):
    assert "did not answer" in denial("codex", hook("codex", event("codex")))
    hook.away.listen()
    assert "time ran out" in denial("codex", hook("codex", event("codex"), "--timeout", "1"))


@pytest.mark.parametrize("host", ["claude", "claude-code"])
def test_it_blocks_by_exit_code_when_the_hosts_format_is_in_doubt(hook, host):
    code, reply, err = ended(hook(host, event("cursor")))
    assert (code, reply) == (2, {})
    assert "the call was not run" in err


def test_a_failure_in_the_result_event_blocks_nothing(hook):
    result = event("cursor", "PostToolUse", tool_output="done")
    assert reply_of(hook("cursor", result)) == {}, "A call that the hook never saw needs no console."
    with FakeConsole() as console:
        console.expect("Shell").approve(feedback="Well done")
        reply_of(hook("cursor", event("cursor")))
    for process, expected in [
        (
            hook("cursor", result, HITL_TOKEN=""),
            {"additional_context": "Feedback from the person who approved it: Well done"},
        ),
        (hook("cursor", result, "--wait"), {}),
        (hook("corsur", result), {}),
        (hook("cursor", {"hook_event_name": "postToolUseFailure"}), {}),
    ]:
        code, reply, err = ended(process)
        assert (code, reply) == (0, expected)
        assert err.startswith("The result was not reported")


def test_it_sends_its_context_removes_old_files_and_loads_little(hook, tmp_path):
    folder = tmp_path / "state/hitl-client/hook"
    folder.mkdir(parents=True)
    for name in ("old.json", "recent.json"):
        (folder / name).touch()
    os.utime(folder / "old.json", (0, 0))
    code = (
        "import os, sys; from hitl_client._commands.main import main; os._exit = int; main();"
        "print(*(name for name, module in sys.modules.items() if module), file=sys.stderr)"
    )

    def loaded_for(payload):
        command = [sys.executable, "-c", code, "hook"]
        return set(
            ended(hook("claude-code", payload, command=command, CLAUDE_PROJECT_DIR="/root-of-it"))[2].split()
        )

    with FakeConsole() as console:
        request = console.expect("Bash").approve()
        loaded = loaded_for(event("claude-code"))
    context = {name: request.asked["context"][name] for name in ("session", "cwd", "project")}
    assert context == {"session": "s-1", "cwd": "/project", "project": "/root-of-it"}
    assert "socket" in loaded
    assert "http.client" not in loaded
    assert not loaded & {"httpx", "pydantic", "asyncio", "ssl", "argparse", "logging", "difflib", "django"}
    unasked = loaded_for(event("claude-code", "PostToolUse", tool_use_id="never seen"))
    assert "hashlib" not in unasked, "It waits until the console has the request."
    assert {"old.json", "recent.json"} & {file.name for file in kept_files(tmp_path)} == {"recent.json"}


@pytest.mark.parametrize("host", HOSTS)
def test_the_settings_ask_the_team_and_block_a_call_if_the_hook_cannot_start(hook, tmp_path, host):
    settings = reply_of(hook("settings", None, host, "--team", "it's ours"))
    payload = event(host)
    [entry] = settings["hooks"][payload["hook_event_name"]]
    assert "matcher" not in entry
    shell = ["/bin/sh", "-c", entry.get("hooks", [entry])[0]["command"]]
    (tmp_path / "hitl_client.py").write_text("import os; os._exit(1)")
    code, _, complaint = ended(hook(host, None, command=shell, PYTHONPATH=str(tmp_path)))
    # Codex runs the call if exit code 2 comes with no text.
    assert (code, bool(complaint)) == (2, True)
    with FakeConsole() as console:
        request = console.expect(payload["tool_name"]).deny("Not now")
        assert "Not now" in denial(host, hook(host, payload, command=shell))
    assert request.asked["team"] == "it's ours"


def test_only_tools_known_to_be_harmless_pass_unasked(hook):
    def call(tool, **arguments):
        return hook("claude-code", event("claude-code", tool_name=tool, tool_input=arguments), HITL_TOKEN="")

    for process in (call("TodoWrite", todos=[]), call("Agent", prompt="Look around")):
        assert reply_of(process) == {}
    for process in (call("NewTool"), call("Monitor", command="ls"), call("Agent", isolation="remote")):
        assert "could not get approval" in denial("claude-code", process)


def test_calls_with_no_real_result_are_closed_with_what_is_known(hook, admin, tmp_path):
    admin.rule(effect="allow")

    def send(name, number=None, **fields):
        call = {"tool_use_id": f"call-{number}", "tool_input": {"command": f"make {number}"}}
        return reply_of(hook("claude-code", event("claude-code", name, **call | fields)))

    def outcomes():
        requests = sorted(admin.everything("/requests"), key=lambda each: each["created_at"])
        return [each["execution"] and each["execution"]["status"] for each in requests]

    for number in range(4):
        send("PreToolUse", number)
    send("PreToolUse", 4, tool_name="Monitor")
    send("PreToolUse", 5, agent_id="a-1")
    send("PostToolUse", 0, tool_response={"stdout": "", "stderr": "", "backgroundTaskId": "b-1"})
    send("PermissionDenied", 1, reason="Too risky.")
    send("PermissionRequest", 2)
    send("PostToolUse", 4, tool_name="Monitor", tool_response={"taskId": "b-2", "timeoutMs": 1000})
    assert outcomes() == ["unknown", "skipped", "unknown", "running", "unknown", "running"]
    send("PostToolUse", 2, tool_response={"stdout": "", "stderr": "", "interrupted": False})
    send("Stop")
    assert outcomes() == ["unknown", "skipped", "succeeded", "unknown", "unknown", "running"]

    # The subagent's result has another command, and comes during an outage that the session's end makes good.
    result = event("claude-code", "PostToolUseFailure", tool_use_id="call-5", error="Exit code 2")
    assert "not reported" in ended(hook("claude-code", result, HITL_TOKEN=""))[2]
    send("SessionEnd")
    assert outcomes()[5] == "failed"
    [alert] = admin.pending()
    assert alert["summary"] == "This ran in place of an approved call: $ rm -rf {build}"
    assert kept_files(tmp_path) == []
    clock.offset += timedelta(hours=2)
    assert reports.ask_about_unreported() == 0


def test_the_end_of_a_session_ends_its_standing_approvals(hook, admin, cast):
    for session in ("s-1", "s-2"):
        process = hook("codex", event("codex", session_id=session))
        decide(admin, "approve", for_session="tool")
        reply_of(process)
    reply_of(hook("codex", event("codex", "Stop")))
    assert "Allowed in 2 coding sessions with a standing approval" in words(
        visitor(cast, "olive").get("/agents/")
    )
    assert "standing approval" not in words(visitor(cast, "rita").get("/agents/"))
    reply_of(hook("codex", event("codex", "SessionEnd")))
    assert reply_of(hook("codex", event("codex", session_id="s-2"))) == {}
    hook("codex", event("codex"))
    assert asked(admin)["context"]["session"] == "s-1"


def test_a_call_whose_hook_is_killed_before_its_reply_is_known_not_to_have_run(hook, admin, bare_stack):
    admin.rule(effect="allow")
    hook.away.listen()
    process = hook("codex", event("codex"), HITL_BASE_URL=f"http://127.0.0.1:{hook.away.getsockname()[1]}")
    with hook.away.accept()[0] as near, socket.create_connection(("127.0.0.1", bare_stack.port)) as far:
        far.sendall(near.recv(1 << 16))
        assert far.recv(100).startswith(b"HTTP/1.1 201")
        process.kill()
        process.wait()
    [request] = admin.everything("/requests")
    assert request["execution"]["status"] == "running", "An allowed call takes one round trip."
    reply_of(hook("codex", event("codex", "Interrupt")))
    assert [each["execution"]["status"] for each in admin.everything("/requests")] == ["skipped"]


def test_a_host_that_stops_listening_has_its_request_withdrawn(hook):
    with FakeConsole() as console:
        request = console.expect("Bash")
        process = hook("claude-code", event("claude-code"))
        request.wait_until_asked()
        process.stdout.close()
        assert (process.wait(), request.status) == (2, "cancelled")


def test_it_goes_through_a_proxy(hook):
    hook.away.listen()
    proxy = os.environ["HITL_BASE_URL"]
    hook(
        "codex",
        event("codex"),
        HITL_BASE_URL="http://console.invalid",
        http_proxy=proxy,
        no_proxy="",
        NO_PROXY="",
    )
    with hook.away.accept()[0] as connection:
        assert connection.recv(100).startswith(b"POST http://console.invalid/api/v1/requests ")


def test_it_sends_nothing_to_a_console_whose_certificate_it_does_not_trust(hook, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -nodes -newkey ed25519 -subj /CN=c -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    hook.away.listen()
    env = {"HITL_BASE_URL": os.environ["HITL_BASE_URL"].replace("http", "https"), "SSL_CERT_DIR": ""}

    trusting = hook("codex", event("codex"), **env, SSL_CERT_FILE=str(certificate))
    with tls.wrap_socket(hook.away.accept()[0], server_side=True) as connection:
        assert connection.recv(100).startswith(b"POST /api/v1/requests ")
        trusting.kill()
    hook("codex", event("codex"), **env, SSL_CERT_FILE="")
    with pytest.raises(ssl.SSLError, match="UNKNOWN_CA"):
        tls.wrap_socket(hook.away.accept()[0], server_side=True)
