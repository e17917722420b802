"""What a worker publishes about an agent, so that pages can show it without importing it."""

import inspect
import logging
from contextvars import copy_context
from datetime import timedelta
from typing import Any

from griptape.structures import Structure
from griptape.tools import BaseTool

from hitl_console.base import clock
from hitl_console.core import masking
from hitl_console.core.models import Agent
from hitl_console.engine.attempts import scopes
from hitl_console.engine.gates.declarations import Gate, gate_of
from hitl_console.engine.registry import Registration
from hitl_console.griptape.activities import tools_of
from hitl_console.griptape.agents import defaults
from hitl_console.griptape.models.scripted import ScriptedPromptDriver

logger = logging.getLogger(__name__)


def describe(registration: Registration) -> Agent:
    description = inspect.getdoc(registration.factory) if inspect.isfunction(registration.factory) else ""
    agent = Agent(
        name=registration.name,
        description=description or "",
        team=registration.team,
        published_at=clock.now(),
    )
    no_run = scopes.NoRun()
    try:
        structure = copy_context().run(_build, registration, no_run)
        agent.activities = [entry for tool in _tools_of(structure) for entry in _activities_of(tool)]
        drivers = [getattr(task, "prompt_driver", None) for task in structure.tasks]
        agent.scripted = any(isinstance(driver, ScriptedPromptDriver) for driver in drivers)
    except (Exception, SystemExit) as error:
        # A factory may need a real run's context. It is still fit to run.
        cause = f"{type(error).__name__}: {error}"
        logger.warning("Cannot list the tools of %s without a run: %s", agent.name, cause)
        agent.listing_error = masking.scrub_output(cause)
    agent.varies_by_run = no_run.was_read
    return agent


def _build(registration: Registration, no_run: scopes.NoRun) -> Structure:
    scopes.run_info.set(no_run)
    defaults.use(registration.defaults)
    structure = registration.factory()
    if not isinstance(structure, Structure):
        raise TypeError(f"It must return an Agent, Pipeline or Workflow, not {type(structure).__name__}.")
    return structure


def _tools_of(structure: Structure) -> list[BaseTool]:
    return list({tool.name: tool for task in structure.tasks for tool in tools_of(task)}.values())


def _activities_of(tool: BaseTool) -> list[dict[str, Any]]:
    return [
        {"tool": tool.name, "activity": tool.activity_name(activity), "gate": _options_of(gate_of(activity))}
        for activity in tool.activities()
    ]


def _options_of(gate: Gate | None) -> dict[str, Any] | None:
    if gate is None:
        return None
    options = {name: _as_json(value) for name, value in vars(gate).items()}
    # The items themselves can be large, and belong to requests.
    return options | {"evidence": "function" if callable(gate.evidence) else bool(gate.evidence) or None}


def _as_json(option: Any) -> Any:
    if callable(option):
        return "function"
    return option.total_seconds() if isinstance(option, timedelta) else option
