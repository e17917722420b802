"""The installed gateway between the mcp package's clients and npm's server-filesystem."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from hitl_console.core.models import Request
from tests.client import installing
from tests.client.gateway.driving import pending
from tests.support import commands, npm
from tests.support.engine import decide
from tests.support.stack import ROOT
from tests.support.waiting import wait_until

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = npm.install("@modelcontextprotocol/server-filesystem@2026.8.31", tmp_path_factory.mktemp("npm"))
    return folder / "node_modules/.bin/mcp-server-filesystem"


@pytest.mark.parametrize("requirement", ["mcp==1.30.*", "mcp>=2,<3"])
def test_approve_edit_deny_cancel_outlast_the_hold_and_restart(
    bare_stack, cast, server, tmp_path, requirement
):
    bare_stack.start_web()
    programs, olive = installing.environment(tmp_path, requirement, ROOT / "client"), cast.actor("olive")
    env = commands.user_environment(HITL_BASE_URL=bare_stack.url, HITL_TOKEN=cast.token("rita"))
    (files := tmp_path / "files").mkdir()

    @contextmanager
    def client(*hold):
        gateway = [programs / "hitl-client", "mcp", "--name", "files", *hold, "--", server, files]
        command = [programs / "python", Path(__file__).with_name("real_client.py"), *gateway]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=env, text=True, **pipes) as process:
            assert "write_file" in json.loads(process.stdout.readline())
            yield process
        assert process.returncode == 0

    def write(process, name):
        print(
            json.dumps(name and {"path": str(files / name), "content": "Hi"}), file=process.stdin, flush=True
        )

    def told(process):
        result = json.loads(process.stdout.readline())
        note = (result.get("structuredContent") or {}).get("hitl_console_note", "")
        return result["isError"], note or " ".join(block["text"] for block in result["content"])

    # Version 2 says when it gives up, so it needs no hold of its own.
    with client(*["--hold", "100"] * ("1.30" in requirement)) as process:
        write(process, "approved")
        request = decide(olive, pending())
        assert (request.call_name, request.risk) == ("files.write_file", "high")
        assert request.schema["required"] == ["path", "content"]
        assert told(process) == (False, f"Successfully wrote to {files / 'approved'}")
        write(process, "edited")
        decide(olive, pending(), arguments={"path": str(files / "edited"), "content": "Dear Kim"})
        assert told(process)[1] == 'Before this call ran, a person changed content from "Hi" to "Dear Kim".'
        write(process, "denied")
        decide(olive, pending(), "deny", feedback="Not there.")
        assert told(process) == (True, "The call was denied and not run. Feedback: Not there.")
        write(process, "cancelled")
        cancelled = pending()
        write(process, None)
        wait_until(lambda: cancelled.refresh_from_db() or cancelled.status == "cancelled")

    with client("--hold", "0.2") as process:
        for _ in range(2):
            write(process, "late")
            assert f"/requests/{pending().pk}/" in told(process)[1]
        decide(olive, pending())
    assert not (files / "late").exists()
    with client("--hold", "0.2") as process:
        write(process, "late")
        assert told(process)[0] is False

    written = {file.name: file.read_text() for file in files.iterdir()}
    assert written == {"approved": "Hi", "edited": "Dear Kim", "late": "Hi"}
    outcomes = Request.objects.order_by("created_at").values_list("action__status", flat=True)
    assert list(outcomes) == ["succeeded", "succeeded", None, None, "succeeded"]
