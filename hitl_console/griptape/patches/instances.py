"""Patches to single tools, tasks, structures and drivers, made as a run reaches each.

A patch to the class would miss a subclass that overrides the method.
"""

import logging
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial, reduce
from typing import Any

from griptape.artifacts import BaseArtifact
from griptape.drivers.prompt import BasePromptDriver
from griptape.drivers.prompt.amazon_bedrock import AmazonBedrockPromptDriver
from griptape.drivers.prompt.anthropic import AnthropicPromptDriver
from griptape.drivers.prompt.google import GooglePromptDriver
from griptape.drivers.prompt.openai import OpenAiChatPromptDriver
from griptape.drivers.structure_run.local import LocalStructureRunDriver
from griptape.structures import Structure, Workflow
from griptape.tasks import BaseTask, BranchTask, PromptTask

from hitl_console.engine.attempts.attempt import Attempt
from hitl_console.engine.attempts.branches import Branches
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.griptape import structures, turns
from hitl_console.griptape.models import model_calls, model_stops

_CLIENT_METHODS = {
    OpenAiChatPromptDriver: ("chat.completions.create",),
    AnthropicPromptDriver: ("messages.create",),
    AmazonBedrockPromptDriver: ("converse", "converse_stream"),
    GooglePromptDriver: ("models.generate_content", "models.generate_content_stream"),
}


def patch_tool(tool: Any) -> None:
    """Send each try of an activity past the rules and its gate."""
    if tool is not None and getattr(tool.try_run, "func", None) is not turns.try_run:
        tool.try_run = partial(turns.try_run, tool, tool.try_run)


def patch_structure(scope: Scope, structure: Structure) -> None:
    """In Griptape's own pool, tasks that wait would keep the others from starting."""
    if isinstance(structure, Workflow):
        create = structure.create_futures_executor
        # A tool may run the same Workflow in many runs.
        create = create.args[1] if getattr(create, "func", None) is _branches else create
        structure.create_futures_executor = partial(_branches, scope.attempt, create)


def _branches(attempt: Attempt, create: Callable[[], Executor]) -> Branches:
    return Branches(attempt, None if create is ThreadPoolExecutor else create())


def run_patched(task: BaseTask, run: Callable[[], BaseArtifact], scope: Scope) -> BaseArtifact:
    """Journal the task's output. One that only leads to model turns and calls replays those one by one."""
    driver = getattr(task, "structure_run_driver", None)
    if isinstance(task, PromptTask) or isinstance(driver, LocalStructureRunDriver):
        return run()
    # BranchTask.try_run must run on every replay, as it is what skips the other branches.
    is_branch = isinstance(task, BranchTask)
    method, journaled = (
        ("on_run", structures.choose_branch) if is_branch else ("try_run", structures.run_code)
    )
    original = getattr(task, method)
    setattr(task, method, partial(journaled, scope, task, original))
    try:
        return run()
    finally:
        setattr(task, method, original)


def patch_driver(driver: BasePromptDriver) -> None:
    """Learn why a reply stopped, and skip retries that cannot help."""
    # The default hook logs the provider's words, which may quote the key.
    if driver.after_hook is logging.warning:
        driver.after_hook = partial(model_calls.stop_futile_retry, driver)
    watch_client(driver)


def watch_client(driver: BasePromptDriver) -> None:
    """Drivers drop the reason why a reply stopped."""
    for path in (path for cls, paths in _CLIENT_METHODS.items() if isinstance(driver, cls) for path in paths):
        *owners, name = f"client.{path}".split(".")
        # A client that cannot be built fails again in the driver, where the error is explained.
        with suppress(Exception):
            owner = reduce(getattr, owners, driver)
            if getattr(method := getattr(owner, name), "func", None) is not model_stops.send:
                setattr(owner, name, partial(model_stops.send, method))
