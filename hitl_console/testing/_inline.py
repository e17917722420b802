"""A worker's work, done in the calling thread."""

from contextvars import copy_context

from hitl_console.core import runs
from hitl_console.core.requests import deadlines
from hitl_console.engine.runner import Runner


def work_until_idle(runner: Runner) -> None:
    """With no slot to hold in, every wait parks, and every decision rebuilds the agent."""
    runs.reclaim_lapsed()
    deadlines.apply_due()
    while attempt := runner.claim(None, runner.host.agents.keys()):
        runner.work_on(attempt, copy_context())
