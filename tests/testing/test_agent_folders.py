"""Folders of agents as developers lay them out, each loaded in a process of its own."""

import json
import shutil
import subprocess
import sys

import pytest

from hitl_console.base.values import digest
from hitl_console.core import runs
from hitl_console.griptape.agents.loading import load_agents
from tests.support import commands
from tests.support.engine import decide
from tests.support.waiting import wait_for_request, wait_for_status
from tests.worker.helpers import wait_until_waiting

pytestmark = pytest.mark.slow

AGENT = """
from griptape.structures import Agent
from hitl_console import register
print("imported", __name__)

@register("{}")
def build():
    return Agent()
"""
NEVER = "\nprint('imported', __name__)\nraise SystemExit('This file is no agent.')\n"
LOAD = """
import json, sys
from hitl_console.griptape.agents.loading import load_agents
loaded = load_agents(sys.argv[1:])
modules = {name: agent.factory.__module__ for name, agent in loaded.agents.items()}
print(json.dumps([modules, loaded.errors]))
"""
USES_THE_SDK = "from agents import Runner\n"


def write(folder, files):
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source)


def python_in(folder, *arguments, **env):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=commands.user_environment(**env),
        capture_output=True,
        text=True,
    )


def pytest_in(folder, *arguments, **env):
    """Like the `pytest` command, -P keeps the working directory off the path."""
    return python_in(
        folder, "-P", "-m", "pytest", "-q", *commands.WITHOUT_OUR_PLUGINS, *arguments, **env
    ).stdout


class Loaded:
    def __init__(self, folder, *sources, **env):
        done = python_in(folder, "-P", "-c", LOAD, *(sources or ["agents"]), **env)
        assert done.returncode == 0, done.stderr
        *lines, result = done.stdout.splitlines()
        self.imported = sorted(line.removeprefix("imported ") for line in lines)
        self.modules, self.errors = json.loads(result)
        self.log = done.stderr


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def sdk(tmp_path):
    """The environment in which a stand-in for OpenAI's `agents` is installed."""
    write(tmp_path / "installed", {"agents/__init__.py": "class Runner: ...\n"})
    return {"PYTHONPATH": str(tmp_path / "installed")}


def test_a_missing_folder_is_an_error_only_if_it_was_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("HITL_AGENTS", raising=False)
    assert load_agents(["agents"]).errors == []
    monkeypatch.setenv("HITL_AGENTS", "agents")
    assert "There is no folder" in load_agents(["agents"]).errors[0]


@pytest.mark.long
def test_the_starter_leaves_an_installed_agents_package_usable(project, sdk):
    assert commands.run(project, "init", **sdk).stderr == ""
    for file in ("support.py", "test_support.py"):
        path = project / "agents" / file
        path.write_text(USES_THE_SDK + path.read_text())

    assert python_in(project, "-c", USES_THE_SDK, **sdk).stderr == ""
    assert "1 passed" in pytest_in(project, "agents", **sdk)
    assert "1 passed" in python_in(project, "-m", "pytest", *commands.WITHOUT_OUR_PLUGINS, **sdk).stdout
    loaded = Loaded(project, **sdk)
    assert (loaded.modules, loaded.errors, loaded.log) == ({"support": "hitl_agents.support"}, [], "")


@pytest.mark.long
def test_a_regular_package_keeps_its_name_and_is_told_what_it_hides(project, sdk):
    write(project, {"agents/__init__.py": ""})
    notice = f"{project / 'agents'} hides the installed package 'agents'"
    assert notice in commands.run(project, "init", **sdk).stderr
    output = pytest_in(project, "agents", **sdk)
    assert ("1 passed" in output, notice in output) == (True, True), output
    loaded = Loaded(project, **sdk)
    assert (loaded.modules, loaded.errors, notice in loaded.log) == ({"support": "agents.support"}, [], True)
    assert Loaded(project).log == ""

    write(project, {"agents/triage.py": USES_THE_SDK})
    failure, why = Loaded(project, **sdk).errors
    assert "cannot import name 'Runner'" in failure
    assert why.startswith(notice)


def test_an_absolute_import_that_reaches_the_installed_package_is_explained(project, sdk):
    write(project, {"agents/one.py": "import agents.two", "agents/two.py": ""})
    assert "`import agents` gives the installed package" in Loaded(project, **sdk).errors[1]


def test_names_do_not_depend_on_where_the_project_is(project, tmp_path):
    files = {"a/bots/x.py": "a", "b/bots/x.py": "b", "team-c/x.py": "c", "x.py": "d"}
    write(project, {file: AGENT.format(name) for file, name in files.items()})
    moved = shutil.copytree(project, tmp_path / "release-2")
    assert Loaded(moved, "a/bots", "b/bots", "team-c", "x.py").modules == {
        "a": "bots.x",
        "b": "hitl_bots_2.x",
        "c": "hitl_team_c.x",
        "d": "hitl_agents.x",
    }


KEEPS_A_CLASS = """
from dataclasses import dataclass
from griptape.artifacts import TextArtifact
from griptape.structures import Pipeline
from griptape.tasks import CodeExecutionTask
from hitl_console import ask, register, step

@dataclass
class Quote:
    made_in: str

def work(task):
    quote = step("quote", lambda: Quote(__name__))
    ask("Go on?")
    return TextArtifact(f"{quote.made_in} {isinstance(quote, Quote)}")

@register("quoting")
def build():
    return Pipeline(tasks=[CodeExecutionTask(on_run=work)])
"""


@pytest.mark.long
def test_runs_resume_under_whichever_name_their_folder_had(bare_stack, cast, tmp_path, sdk):
    by_digest = f"agents_{digest(str(tmp_path / 'agents'))[:8]}"
    write(tmp_path, {f"{folder}/quoting.py": KEEPS_A_CLASS for folder in ("agents", by_digest)})
    bare_stack.env["HITL_HOLD_SECONDS"] = "0"
    waiting = {}
    for name in (by_digest, "agents"):
        worker = bare_stack.start_worker(HITL_AGENTS=name)
        waiting[name] = runs.start_run(actor=cast.actor("rita"), agent="quoting")
        wait_until_waiting(waiting[name], held=False)
        bare_stack.kill(worker)

    bare_stack.start_worker(HITL_AGENTS="agents", **sdk)
    for name, run in waiting.items():
        decide(cast.actor("ada"), wait_for_request(run), "answer", answer="Yes")
        assert wait_for_status(run, "succeeded").output == f"{name}.quoting True"


def test_agents_load_from_any_depth_once_each_and_apart_from_broken_files(project):
    write(
        project / "agents",
        {
            "shared.py": "from hitl_console import register\nprint('imported', __name__)",
            "billing/__init__.py": AGENT.format("billing"),
            "billing/eu/rates.py": "print('imported', __name__)",
            "billing/eu/vat.py": "from . import rates\nfrom ... import shared" + AGENT.format("vat"),
            "billing/eu/wrong.py": AGENT.format("wrong") + "1 / 0",
            "billing/eu/zones.py": "from .vat import build" + AGENT.format("zones"),
            "ops/deep/er/__init__.py": AGENT.format("deeper"),
            "ops/aliased.py": "import hitl_console as hitl\nhitl.register('aliased')(lambda: None)",
            "ops/passed_on.py": "from ..shared import register\nregister('passed_on')(lambda: None)",
            "ops/typo.py": AGENT.format("typo") + "def (",
            "ops/sunk/__init__.py": "print('imported', __name__)\nimport missing_package",
            "ops/sunk/one.py": AGENT.format("one"),
            "ops/sunk/two.py": AGENT.format("two"),
            "team-a/bot.py": AGENT.format("bot"),
            "v1.2/old.py": AGENT.format("old"),
        },
    )
    (project / "agents/ops/loop").symlink_to(project / "agents")
    loaded = Loaded(project)
    assert set(loaded.modules) == {"billing", "vat", "zones", "deeper", "aliased", "passed_on", "bot"}
    assert loaded.modules["vat"] == "agents.billing.eu.vat"
    assert len(loaded.imported) == len(set(loaded.imported))
    expected = ["wrong.py:9 failed", "typo.py:9 failed", "'missing_package'", "a dot in its name"]
    assert [part in error for part, error in zip(expected, loaded.errors, strict=True)] == [True] * 4


def test_what_is_not_an_agent_is_not_imported(project):
    elsewhere = ["tests", ".old", "env", "__pycache__", "node_modules/x", "a/migrations"]
    tests = ["a/test_x.py", "a/x_test.py", "a/conftest.py", "a/__main__.py"]
    files = dict.fromkeys([*(f"{folder}/x.py" for folder in elsewhere), *tests], AGENT.format("x"))
    scripts = {
        "data/server.py": NEVER,
        "data/tidy.py": "import atexit, hitl_console\natexit.register(print)  # register it" + NEVER,
        "data/hooks.py": "from atexit import register\nregister(print)" + NEVER,
        "data/python2.py": "print 'register'",
    }
    write(project / "agents", files | scripts | {"env/pyvenv.cfg": "", "a/real.py": AGENT.format("real")})
    loaded = Loaded(project)
    assert (loaded.imported, loaded.errors) == (["agents.a.real"], [])


@pytest.mark.parametrize("source", ["agents/billing", "agents/billing/vat.py"])
def test_a_subfolder_that_is_a_source_too_keeps_its_own_name(project, source):
    write(project, {"agents/billing/vat.py": AGENT.format("vat")})
    assert Loaded(project, "agents", source).imported == ["billing.vat"]


NESTED_TEST = """
from ..shared import built

def test_it(hitl):
    hitl.script("Done.")
    assert hitl.start("vat", "Go.").output == "Done."
    assert built == ["vat"]
"""


@pytest.mark.long
@pytest.mark.parametrize("started_in", [".", "agents/billing"])
def test_the_kit_finds_an_agent_in_a_subfolder_and_shares_its_modules(project, started_in):
    vat = "from ..shared import built" + AGENT.format("vat").replace("return", "built.append('vat'); return")
    write(
        project,
        {
            "pyproject.toml": "",
            "agents/shared.py": "built = []",
            "agents/billing/vat.py": vat,
            "agents/billing/test_vat.py": NESTED_TEST,
            # pytest's own way to reach a neighbour.
            "agents/test_plain.py": "import shared\ndef test_it(): assert shared.built == []",
        },
    )
    output = pytest_in(project / started_in, str(project))
    assert "2 passed" in output, output
