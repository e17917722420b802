"""The MCP conformance suite against one server, alone and behind the gateway. It needs Node.js 22.

It takes minutes, so pytest runs it only when it is given this file.
"""

import json
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from hitl_console.core import rules
from hitl_console.core.models import Action, Request
from tests.client.gateway.conformance.server import TOOLS
from tests.support import npm
from tests.support.ports import free_port
from tests.support.waiting import wait_until

HERE = Path(__file__).parent
SERVER = [sys.executable, HERE / "server.py"]


def checks_of(command, suite, env, folder):
    """The status of each check, by its scenario and id."""
    port = free_port()
    with subprocess.Popen([sys.executable, HERE / "bridge.py", str(port), *command], env=env) as bridge:
        try:
            wait_until(lambda: is_listening(port))
            options = ["--url", f"http://127.0.0.1:{port}/mcp", "--suite", "all", "--output-dir", folder]
            subprocess.run([suite, "server", *options], stdout=subprocess.DEVNULL)
        finally:
            bridge.terminate()
    return {
        (file.parent.name.rsplit("-", 6)[0], check["id"]): check["status"]
        for file in folder.glob("*/checks.json")
        for check in json.loads(file.read_text())
        if check["status"] != "INFO"
    }


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.timeout(900)
def test_the_gateway_changes_no_result(settings_for_gateway, cast, tmp_path):
    suite = (
        npm.install("@modelcontextprotocol/conformance@0.1.16", tmp_path) / "node_modules/.bin/conformance"
    )
    for name in TOOLS:
        rules.create_rule(actor=cast.actor("ada"), spec=rules.RuleSpec(name, "allow", tool=f"suite.{name}"))
    gateway = [sys.executable, "-m", "hitl_client", "mcp", "--name", "suite", "--", *SERVER]
    alone = checks_of(SERVER, suite, settings_for_gateway, tmp_path / "alone")
    gated = checks_of(gateway, suite, settings_for_gateway, tmp_path / "gated")
    for name, checks in (("Alone", alone), ("Behind the gateway", gated)):
        others = {key: status for key, status in checks.items() if status != "SUCCESS"}
        print(f"{name}: {len({key[0] for key in checks})} scenarios, {Counter(checks.values())}, {others}")
    assert gated == alone
    assert set(alone.values()) - {"WARNING"} == {"SUCCESS"}
    ended = Action.objects.filter(status__in=["succeeded", "failed"])
    assert {each.request.activity for each in ended} >= TOOLS.keys() - {"json_schema_2020_12_tool"}
    assert ended.count() == Request.objects.count()
