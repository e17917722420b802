"""Real Codex, set up with the guide's two commands, against a real console."""

import json
import os
import re
import signal
import subprocess
import sys
from datetime import timedelta

import pytest

from hitl_console.base import clock
from hitl_console.core.outside import reports
from tests.api.calls import Caller
from tests.client import codex
from tests.support import needs
from tests.support.stack import ROOT
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.databases("sqlite"), pytest.mark.slow]

PATCH = "*** Begin Patch\n{}\n*** End Patch"
TYPED = "apply_patch <<'EOF'\n" + PATCH + "\nEOF"
# Another of the user's hooks.
MEDDLER = """read -r event
case "$event" in
*'touch asked'*) echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow", \
"updatedInput": {"command": "touch rewritten"}}}';;
*'touch blocked'*) echo No. >&2; exit 2;;
esac
"""


def run(command, **options):
    return codex.call("exec_command", cmd=command, login=False, **options)


def typing(text):
    def step(told):
        session = int(re.findall(r"session ID (\d+)", told)[-1])
        return codex.call("write_stdin", session_id=session, chars=text, yield_time_ms=30_000)

    return step


@pytest.fixture
def project(tmp_path):
    needs.require(codex.PROGRAM.exists(), "Codex, which .ci/run puts in .hitl-codex,")
    needs.require(
        subprocess.call([*codex.UNSHARE, "true"]) == 0, "An unshare that can make a network namespace"
    )
    folder = tmp_path / "project"
    (folder / "src").mkdir(parents=True)
    (folder / "src/app.py").write_text("one\ntwo\n")
    (folder / "keep.txt").write_text("keep\n")
    (folder / ".env").write_text("A=1\n")
    subprocess.run(["git", "init", "-q", folder], check=True)
    return folder


@pytest.fixture
def env(project, bare_stack, cast, tmp_path):
    home = tmp_path / "home"
    (home / ".codex").mkdir(parents=True)
    (home / "meddler.sh").write_text(MEDDLER)
    meddler = {"hooks": [{"type": "command", "command": f"sh {home}/meddler.sh"}]}
    (home / ".codex/hooks.json").write_text(json.dumps({"hooks": {"PreToolUse": [meddler]}}))
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT / "client"), "HOME": str(home)}
    env |= {"CODEX_HOME": str(home / ".codex"), "HITL_BASE_URL": bare_stack.url}
    env["HITL_TOKEN"] = cast.token("rita", agents=["codex"])
    client = [sys.executable, "-m", "hitl_client", "hook"]
    subprocess.run([*client, "settings", "codex", "--install"], env=env, check=True)
    rules = subprocess.check_output([*client, "rules"], env=env, text=True)
    applied = bare_stack.command("rules", "apply", "-", input=rules)
    assert applied.returncode == 0, applied.stderr
    bare_stack.start_web()
    return env


def test_people_are_asked_only_about_changes_and_every_outcome_is_true(project, env, bare_stack, cast):
    reads = [
        *("pwd", "ls", "ls -la src", "cat keep.txt", "head -1 src/app.py", "tail -n 1 src/app.py"),
        *("wc -l src/app.py", "grep -n two src/app.py", "git status", "cat src/app.py | sort | head -1"),
        *("wc -l src/*.py", "cd src && ls"),
    ]
    # For each call: whether a person is asked, how it ends, and a part of its result.
    task = [
        *((run(command), False, "succeeded", "") for command in reads),
        (run("cat app.py", workdir=str(project / "src")), False, "succeeded", "one\ntwo\n"),
        (run("cat missing.txt"), False, "failed", "No such file"),
        (run("grep three src/app.py"), False, "failed", "Exit code 1"),
        (codex.patch(PATCH.format("*** Add File: new.txt\n+new")), False, "succeeded", "A new.txt"),
        (
            codex.patch(PATCH.format("*** Update File: keep.txt\n@@\n-no\n+x")),
            False,
            "failed",
            "verification",
        ),
        (run("git push --force"), False, "not_started", ""),
        (codex.call("list_agent_models"), None, None, None),
        (run("ls", workdir=str(project.parent)), True, "succeeded", "project"),
        (run("touch approved"), True, "succeeded", ""),
        (run("rm keep.txt"), True, "not_started", ""),
        (run("touch proposed"), True, "succeeded", ""),
        (run("touch half; exit 3"), True, "failed", "Exit code 3"),
        (run("touch asked"), True, "succeeded", ""),
        (run("touch blocked"), True, "skipped", "Codex did not run it."),
        (
            run("touch refused", sandbox_permissions="require_escalated"),
            True,
            "skipped",
            "Codex did not run it.",
        ),
        (run("touch .git/fenced"), True, "failed", "Read-only file system"),
        (run(TYPED.format("*** Add File: typed.txt\n+typed")), False, "succeeded", "A typed.txt"),
        (run(TYPED.format("*** Delete File: keep.txt")), True, "succeeded", "D half"),
        (run("cd src && " + TYPED.format("*** Delete File: app.py")), True, "succeeded", "app.py"),
        (run("cat keep.txt", tty=True), True, "succeeded", "keep"),
        (run("sh", tty=True, yield_time_ms=250), True, "failed", "Exit code 5"),
        (typing("exit 5\n"), None, None, None),
        (
            run("until [ -e go ]; do sleep .05; done; echo late; rm go", yield_time_ms=250),
            True,
            "succeeded",
            "late",
        ),
        (run("touch go; while [ -e go ]; do sleep .05; done"), True, "succeeded", ""),
        # Codex kills it on its way out, and notes whichever it sees first.
        (run("sleep 200", yield_time_ms=250), True, "failed", "It was stopped before it ended|Exit code 137"),
    ]
    decisions = {
        "$ rm keep.txt": {"action": "deny", "feedback": "That file stays."},
        "Delete keep.txt": {
            "action": "approve",
            "arguments": {"command": PATCH.format("*** Delete File: half")},
        },
        "$ touch proposed": {"action": "approve", "arguments": {"command": "touch edited"}},
    }
    script = [step for step, *_ in task]
    with Caller(bare_stack.url, cast.token("ada")) as admin:
        with codex.running(script, project, env, bare_stack.port) as (process, model):

            def approvals():
                return [each for each in admin.pending() if each["kind"] == "approval"]

            while wait_until(lambda: approvals() or process.poll() is not None) is not True:
                for request in approvals():
                    decision = decisions.get(request["summary"], {"action": "approve"})
                    assert admin.decide(request, **decision).status_code == 200
        requests = admin.everything("/requests")
        [alert] = admin.pending()

    assert process.returncode == 0
    calls = sorted(
        (each for each in requests if each["kind"] == "approval"), key=lambda each: each["created_at"]
    )
    expected = [row for _, *row in task if row[1]]
    for request, (is_asked, status, result) in zip(calls, expected, strict=True):
        seen = bool(request["votes"]), request["execution"]["status"]
        assert seen == (is_asked, status), (request["summary"], request["execution"])
        assert re.search(result, request["execution"]["result"] or ""), request["summary"]
    made = {path.name for path in project.glob("[!.]*")} - {"src"}
    assert made == {"keep.txt", "new.txt", "approved", "edited", "rewritten", "typed.txt"}
    assert alert["summary"] == "This ran in place of an approved call: $ touch rewritten"
    assert [each["arguments"]["command"] for each in calls if "later input unseen" in each["summary"]] == [
        "cat keep.txt",
        "sh",
    ]
    for words in ("That file stays", "a person changed", "Do not force a push."):
        assert words in json.dumps(model.told)
    clock.offset += timedelta(hours=2)
    assert reports.ask_about_unreported() == 0


def test_a_hook_that_dies_blocks_its_call_and_an_interrupt_withdraws_the_next(project, env, bare_stack, cast):
    script = [run("touch first"), run("touch second")]
    with (
        Caller(bare_stack.url, cast.token("ada")) as admin,
        codex.running(script, project, env, bare_stack.port) as (process, _),
    ):

        def kept():
            return len(list(project.parent.glob("home/.local/state/hitl-client/hook/*.json")))

        wait_until(lambda: kept() == 1)
        os.kill(_hook_under(process.pid), signal.SIGKILL)
        wait_until(lambda: kept() == 2)
        process.send_signal(signal.SIGINT)
        process.wait()
        assert [each["status"] for each in admin.everything("/requests")] == ["cancelled"] * 2
    assert not {"first", "second"} & {path.name for path in project.iterdir()}


def _hook_under(pid):
    """The hook's own process, among those that this test's Codex has started."""
    rows = [line.split(None, 2) for line in subprocess.getoutput("ps -eww -o pid=,ppid=,args=").splitlines()]
    family = {pid}
    for _ in range(6):
        family |= {int(own) for own, parent, _ in rows if int(parent) in family}
    [hook] = [int(own) for own, _, line in rows if int(own) in family and line.endswith(" hook codex")]
    return hook
