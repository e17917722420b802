"""Code that raised reads as failed, and those who may see it get the traceback."""

import re
from functools import partial

import pytest
from griptape.artifacts import ErrorArtifact
from griptape.structures import Agent, Pipeline
from griptape.tasks import CodeExecutionTask, PromptTask

from hitl_console import step
from hitl_console.core.history import erasure
from hitl_console.testing import call
from tests.support.agents import calling, echoing, tool
from tests.web.visiting import visitor, words

KEY = "sk-ant-api03-" + "x7Qp" * 12


def break_down(*_):
    raise ValueError(f"<b>No</b> such order, with {KEY}")


def report_it():
    try:
        break_down()
    except ValueError as error:
        return ErrorArtifact("It went wrong", exception=error)


def page(cast, run, by="audrey"):
    return words(visitor(cast, by).get(f"/runs/{run.pk}/"))


FAILURES = {
    "tool": calling(break_down),
    "gated tool": calling(break_down, options={}),
    "off-prompt tool": calling(break_down, off_prompt=True),
    "error artifact": calling(report_it),
    "before the activity": calling(lambda: "done", on_before_run=break_down),
    "after the activity": calling(lambda: "done", on_after_run=break_down),
    "step": calling(lambda: step("look up", break_down)),
    "code task": lambda: Pipeline(tasks=[CodeExecutionTask(on_run=break_down)]),
    "task's input": lambda: Pipeline(tasks=[PromptTask(break_down, prompt_driver=echoing())]),
    "factory": break_down,
}


@pytest.mark.parametrize("where", FAILURES)
def test_a_failure_shows_with_its_masked_traceback_to_auditors_alone_until_it_is_erased(engine, cast, where):
    run = engine.start_agent(FAILURES[where])
    for request in engine.pending(run):
        assert engine.decide(request).action_status == "failed"
    seen = page(cast, run)
    assert ("Result not passed on" if where == "after the activity" else "Failed") in seen
    assert re.search(r'Traceback .*test_tracebacks.py", line \d+, in break_down', seen)
    assert "ValueError: <b>No</b> such order" in seen
    assert KEY not in seen
    assert "hitl_console/engine/gates" not in seen
    assert "Traceback" not in page(cast, run, "rita")
    erasure.erase_run(actor=cast.actor("ada"), run_id=run.pk)
    assert not run.details.exists()


def test_a_run_that_went_on_after_a_tool_raised_says_so_at_the_top(engine, cast):
    run = engine.start_agent(calling(break_down))
    assert "Succeeded 1 call failed" in page(cast, run, "rita")
    assert "Succeeded 1 call failed" in words(visitor(cast, "rita").get("/runs/"))
    assert "call failed" not in page(cast, engine.start_agent(calling(lambda: "fine")), "rita")


def test_a_denial_that_fails_its_task_has_no_traceback(engine, cast):
    task = partial(PromptTask, prompt_driver=echoing(call("Tool.act")), reflect_on_tool_use=False)
    run = engine.start_agent(lambda: Agent(tasks=[task(tools=[tool(break_down, options={})])]))
    assert engine.decide(engine.request(run), "deny").run.status == "failed"
    assert "Traceback" not in page(cast, run)


def test_a_retry_that_succeeds_leaves_no_traceback(engine, cast):
    run = engine.start_agent(FAILURES["code task"])
    engine.deploy(lambda: Pipeline(tasks=[CodeExecutionTask(on_run=lambda _: "fine")]))
    assert engine.retry(run).status == "succeeded"
    assert "Traceback" not in page(cast, run)


def test_a_call_that_failed_before_its_activity_does_not_start_when_the_run_resumes(engine):
    done, hooks = [], [break_down, None]

    def factory():
        flaky = tool(lambda: done.append("flaky"), on_before_run=hooks.pop(0))
        gated = tool(lambda: "approved", name="Gated", options={})
        return Agent(tools=[flaky, gated], prompt_driver=echoing(call("Tool.act"), call("Gated.act")))

    run = engine.decide(engine.request(engine.start_agent(factory))).run
    assert (run.status, done) == ("succeeded", [])
    assert re.fullmatch(r"<b>No</b> such order.* \| approved", run.output)
