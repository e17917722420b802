import json
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from hitl_console.core.models import Request
from tests.support.engine import start_puppet

# Real ids, or nearly every call would stop at a 404.
CONFIG = """
[dictionaries]
requests = {{ values = {requests} }}
runs = {{ values = {runs} }}
rules = {{ values = {rules} }}
agents = {{ values = ["puppet"] }}
versions = {{ values = [1] }}

[parameters]
"query.wait" = 0
"path.request_id" = {{ dictionary = "requests", probability = 0.9 }}
"path.run_id" = {{ dictionary = "runs", probability = 0.9 }}
"path.rule_id" = {{ dictionary = "rules", probability = 0.9 }}
"body.agent" = {{ dictionary = "agents", probability = 0.7 }}
"body.version" = {{ dictionary = "versions", probability = 0.8 }}
"""
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.databases("postgres")
def test_schemathesis_finds_no_failure_and_no_undocumented_reply(engine, web, cast, admin, tmp_path):
    requests = [admin.ask() for _ in range(16)]
    for request in requests[:8]:
        admin.decide(request, "approve")
    for request in requests[:4]:
        admin.act(request, "start")
    ids = {
        "requests": [request["id"] for request in requests],
        "runs": [str(start_puppet(cast.actor("ada")).pk) for _ in range(3)],
        "rules": [admin.rule(effect="require", tool="other")["id"] for _ in range(8)],
    }
    (tmp_path / "schemathesis.toml").write_text(
        CONFIG.format(**{kind: json.dumps(ids[kind]) for kind in ids})
    )
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{web.url}/api/v1/openapi.json"),
        *("--header", f"Authorization: Bearer {admin.token}", "--checks", CHECKS, "--no-color"),
        *("--seed", "1", "--max-examples", "20", "--phases", "examples,fuzzing", "--no-shrink"),
        # With no worker, a stream never ends.
        *("--exclude-operation-id", "stream_run", "--exclude-operation-id", "chat_with_agent"),
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in web.log()
    assert Request.objects.count() > len(requests)


@pytest.mark.databases("sqlite")
@pytest.mark.long
def test_the_docs_page_makes_a_call_under_the_strict_policy_and_contacts_no_other_host(web, browser, asker):
    complaints, addresses = [], []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: addresses.append(request.url))
        policy = page.goto(f"{web.url}/api/v1/docs").headers["content-security-policy"]
        page.get_by_role("button", name="Authorize").first.click()
        page.locator(".modal-ux input").fill(asker.token)
        page.get_by_role("button", name="Apply credentials").click()
        page.get_by_role("button", name="Close").last.click()
        page.get_by_text("Create Request").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text("Refund 120 on A-1001")
    assert "default-src 'self'" in policy
    assert "unsafe" not in policy
    assert complaints == []
    assert all(address.startswith(web.url) for address in addresses)
