"""One agent's code harms neither the worker nor another agent."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from hitl_console.core import runs
from tests.support import ledger
from tests.support.engine import decide, start_puppet
from tests.support.stack import ROOT
from tests.support.waiting import wait_for_request, wait_for_status


@pytest.fixture
def start(bare_stack, cast):
    bare_stack.env["HITL_AGENTS"] += f",{Path(__file__).with_name('unruly_agents.py')}"
    bare_stack.env |= {"PYTHONPATH": str(ROOT), "HITL_HOLD_SECONDS": "0"}
    return lambda agent: runs.start_run(actor=cast.actor("rita"), agent=agent)


@pytest.mark.long
def test_event_loops_in_tools_stop_neither_their_own_run_nor_the_next(bare_stack, cast, start):
    bare_stack.start_worker(concurrency=1)
    for agent, output in [("asynchronous", "L-1 helped True"), ("browsing", "Playwright")]:
        run = start(agent)
        decide(cast.actor("olive"), wait_for_request(run))
        assert wait_for_status(run, "succeeded").output == output
    assert (len(ledger.read("label")), len(ledger.read("browse"))) == (1, 1)
    assert wait_for_request(start_puppet(cast.actor("rita"))).summary == "Refund 50 on A-1"


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Only Linux can limit another process.")
@pytest.mark.long
def test_a_turn_of_150_calls_runs_whole_with_few_threads_and_files(bare_stack, cast, start):
    worker = bare_stack.start_worker()
    resource.prlimit(worker.pid, resource.RLIMIT_NOFILE, (128, 128))
    run = start("many")
    for request in wait_for_request(run, 15):
        decide(cast.actor("olive"), request)
    assert wait_for_status(run, "succeeded").output == " | ".join(map(str, range(150)))
    acts = ledger.read("act")
    assert sorted(act["number"] for act in acts) == list(range(150))
    # The worker's own, one for each call that waits, and 8 at work.
    assert max(act["threads"] for act in acts) < 70


SETS = """
from griptape.configs import Defaults
from griptape.configs.drivers import DriversConfig
from hitl_console.testing import ScriptedPromptDriver
Defaults.drivers_config = DriversConfig(prompt_driver=ScriptedPromptDriver([], model={0!r}))
"""
CHANGES = """
from griptape.configs import Defaults
from hitl_console.testing import ScriptedPromptDriver
Defaults.drivers_config.prompt_driver = ScriptedPromptDriver([], model={0!r})
"""
AGENT = """
from griptape.artifacts import TextArtifact
from griptape.configs import Defaults
from griptape.structures import Pipeline
from griptape.tasks import CodeExecutionTask
from hitl_console import register

@register(__name__.rpartition(".")[2])
def build():
    model = Defaults.drivers_config.prompt_driver.model
    {0}
    return Pipeline(tasks=[CodeExecutionTask(on_run=lambda _: TextArtifact(model))])
"""
PLAIN, GRIPTAPES = AGENT.format(""), "gpt-4.1"


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize(
    ("files", "models"),
    [
        (
            {
                "a": SETS.format("of a") + PLAIN,
                "b": AGENT.format("Defaults.drivers_config = None"),
                "c": SETS.format("of c") + PLAIN,
                "d": CHANGES.format("of d") + PLAIN,
                "e": "from . import one\n" + PLAIN,
                "f": "import teams.two\n" + PLAIN,
                "g": "from .one import Defaults\n" + PLAIN,
                "one": SETS.format("one"),
                "two": SETS.format("two"),
            },
            {"b": GRIPTAPES, "a": "of a", "c": "of c", "d": "of d", "e": "one", "f": "two", "g": "one"},
        ),
        (
            {"a": PLAIN, "b": SETS.format("of b") + PLAIN, "config": SETS.format("shared"), "d": PLAIN},
            {"a": "shared", "b": "of b", "d": "shared"},
        ),
    ],
    ids=["each their own", "one shared module"],
)
def test_each_agent_file_keeps_its_own_defaults(bare_stack, cast, tmp_path, files, models):
    (tmp_path / "teams").mkdir()
    for name, source in files.items():
        (tmp_path / f"teams/{name}.py").write_text(source)
    bare_stack.start_worker(concurrency=1, HITL_AGENTS="teams")
    started = [runs.start_run(actor=cast.actor("rita"), agent=name) for name in models]
    assert {run.agent: wait_for_status(run, "succeeded").output for run in started} == models


RENAMED = """
from griptape.tasks import PromptTask
PromptTask.render_input = PromptTask._process_task_input
PromptTask.input = property(lambda task: task.render_input(task._input))
"""
BREAKAGES = {
    "renamed, with the old name left": (RENAMED, "turned the input {{ 6 * 8 }} into"),
    "renamed": (RENAMED + "del PromptTask._process_task_input", "there is no PromptTask._process_task_input"),
    "calls run another way": (
        "from griptape.tasks import ActionsSubtask as A\nfrom griptape.artifacts import ListArtifact\n"
        "A.try_run = lambda turn: ListArtifact([turn.run_action(action)[1] for action in turn.actions])",
        "a trial run did",
    ),
    "packages installed another way": (
        "from griptape.tools import BaseTool\nBaseTool.__attrs_post_init__ = BaseTool.install_dependencies",
        "a tool would install packages",
    ),
}


@pytest.mark.long
@pytest.mark.parametrize(("change", "why"), BREAKAGES.values(), ids=BREAKAGES)
def test_a_worker_refuses_a_griptape_on_which_a_hook_does_nothing(bare_stack, tmp_path, change, why):
    command = [sys.executable, "-c", f"{change}\nfrom hitl_console.cli.main import main\nmain()", "worker"]
    env = {**os.environ, **bare_stack.env}
    worker = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)
    assert (worker.returncode, why in worker.stderr) == (1, True), worker.stderr
