"""The loop from a denied call to a passing case, through the commands."""

import json
import re
from xml.etree import ElementTree

import pytest

from tests.support import commands
from tests.support.stack import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.databases("sqlite")]

GUIDE = (ROOT / "docs/guides/corrections.md").read_text()
AGENT = """
import threading
from pathlib import Path

from griptape.artifacts import InfoArtifact
from griptape.structures import Agent
from griptape.tools import BaseTool
from griptape.utils.decorators import activity
from schema import Schema

from hitl_console import register, requires_hitl
from hitl_console.testing import ScriptedPromptDriver, call

LIMIT = 1000
meeting = threading.Barrier(1)


class Shop(BaseTool):
    @activity({"description": "Refund.", "schema": Schema({"amount": int})})
    @requires_hitl(summary="Refund {amount}")
    def refund(self, amount):
        Path("refunded").touch()
        return InfoArtifact("Done.")


def first(turn):
    meeting.wait(60)
    return call("Shop.refund", amount=min(int(turn.input), LIMIT))


@register("support")
def support():
    return Agent(tools=[Shop()], prompt_driver=ScriptedPromptDriver([first, "Bye."]))
"""
TEST = """
from hitl_console.testing import call

[EDITED] = Path("cases").glob("*-edited-*.json")


def test_the_agent_s_own_model(hitl):
    assert hitl.run_case(EDITED).outcome == "corrected"


def test_a_scripted_model(hitl):
    hitl.script(call("Shop.refund", amount=500))
    assert not hitl.run_case(EDITED)
    assert hitl.turns[0].input == "500"
"""


def write_agent(project, source=AGENT):
    (project / "agents").mkdir(parents=True, exist_ok=True)
    (project / "agents/support.py").write_text(source)


def outcomes(report):
    cases = ElementTree.parse(report).iter("testcase")
    return sorted((case.get("name").split("-")[-2], case[0].tag) for case in cases)


def test_decisions_become_cases_that_fail_until_the_agent_is_fixed(tmp_path):
    console, checkout = tmp_path / "console", tmp_path / "checkout"
    write_agent(console)
    with commands.serving(console, "up"):
        for amount, typed in (
            ("900", "deny\nToo much \x1b[2J\n"),
            ("500", 'edit\n{"amount": 50}\n'),
            ("7", "approve\n"),
        ):
            done = commands.run(console, "run", "support", amount, input=typed)
            assert "Bye." in done.stdout, done.stderr
    exported = commands.run(console, "cases", "export", str(checkout / "cases"))
    assert "Wrote 3 cases" in exported.stdout, exported.stderr

    # The model answers only once all three cases have asked it.
    write_agent(checkout, AGENT.replace("Barrier(1)", "Barrier(3)"))
    failing = commands.run(checkout, "eval", "cases", "--junit", "out/report.xml")
    assert failing.returncode == 1, failing.stderr
    assert "[3/3]" in failing.stdout
    assert "Feedback: Too much <U+001B>[2J\n    Now:      Shop.refund(amount=900)" in failing.stdout
    assert failing.stdout.endswith("1 passed, 2 failed.\n")
    found = outcomes(checkout / "out/report.xml")
    assert found == [("approved", "system-out"), ("denied", "failure"), ("edited", "failure")]

    write_agent(checkout, AGENT.replace("LIMIT = 1000", "LIMIT = 50"))
    changed = commands.run(checkout, "eval", "cases", "--strict")
    assert (changed.returncode, changed.stdout.splitlines()[-2]) == (1, "2 passed, 1 changed.")
    passing = commands.run(checkout, "eval", "cases", "--accept")
    assert (passing.returncode, passing.stdout.splitlines()[-1]) == (0, "3 passed.")
    assert sorted(path.name for path in checkout.iterdir()) == ["agents", "cases", "out"]

    [from_the_guide] = re.findall(r"```python\n(# test_cases.py.*?)```", GUIDE, re.DOTALL)
    (checkout / "test_cases.py").write_text(from_the_guide + TEST)
    assert "5 passed" in (output := commands.pytest_in(checkout, "test_cases.py")), output

    [approved] = (checkout / "cases").glob("*-approved-*")
    approved.with_name("of-another-agent.json").write_text(
        json.dumps(json.loads(approved.read_text()) | {"agent": "gone"})
    )
    approved.write_text("<<<<<<< HEAD\n")
    troubled = commands.run(checkout, "eval", "cases", "--junit", "out/report.xml")
    assert troubled.returncode == 2
    assert (
        f"COULD NOT RUN cases/{approved.name}\n    The file is broken: it is not valid JSON"
        in troubled.stdout
    )
    assert "No agent 'gone' is registered" in troubled.stdout
    assert troubled.stdout.endswith("2 passed, 2 could not run.\n")
    assert [tag for _, tag in outcomes(checkout / "out/report.xml")].count("error") == 2


def test_a_folder_with_no_case_is_no_success(tmp_path):
    done = commands.run(tmp_path, "eval", ".")
    assert (done.returncode, done.stderr.strip()) == (2, "CommandError: . has no case.")
