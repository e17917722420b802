"""What the engine needs from Griptape: running an agent, and making and reading results."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from griptape.artifacts import BaseArtifact, ErrorArtifact, InfoArtifact
from griptape.structures import Structure

from hitl_console.core.evidence import images
from hitl_console.engine.attempts.host import Host
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.engine.exceptions import RunFailure
from hitl_console.engine.registry import Registration
from hitl_console.engine.runner import Finished, Runner
from hitl_console.griptape import changes, evidence, observers
from hitl_console.griptape.agents import defaults
from hitl_console.griptape.artifacts import ArtifactCodec
from hitl_console.griptape.memory import conversations, task_memory
from hitl_console.griptape.models import cut_replies, public_turns
from hitl_console.griptape.patches import hooks
from hitl_console.griptape.templates import pasted


class _Artifacts:
    """Implements the engine's `Results`: in Griptape, a tool's or a task's result is an artifact."""

    codec = ArtifactCodec()

    def notice(self, text: str) -> InfoArtifact:
        return InfoArtifact(text)

    def error(self, text: str, exception: Exception | None = None) -> ErrorArtifact:
        return ErrorArtifact(text, exception=exception)

    def exception_in(self, result: Any) -> Exception | None:
        if not isinstance(result, ErrorArtifact):
            return None
        return result.exception or RuntimeError(result.value)


def new_runner(agents: Mapping[str, Registration], **options: Any) -> Runner:
    """The engine, set up for Griptape. `options` are those of `Host`."""
    hooks.apply()
    return Runner(Host(agents, _Artifacts(), **options), run_agent)


@observers.observing()
def run_agent(scope: Scope) -> Finished:
    attempt, run = scope.attempt, scope.attempt.run
    registration = attempt.host.agents[run.agent]
    defaults.use(registration.defaults)
    pasted.begin(attempt)
    conversations.begin()
    attempt.structure = structure = registration.factory()
    if not isinstance(structure, Structure):
        raise RunFailure(f"The factory of {run.agent} must return an Agent, Pipeline or Workflow.")
    if hasattr(structure, "_hitl_used"):
        raise RunFailure(
            f"The factory of {run.agent} returned an agent that has run before. Build a new one inside it."
        )
    structure._hitl_used = True
    # Give the new structure what earlier runs and attempts left.
    pasted.start_running(attempt, structure.tasks)
    conversations.attach(attempt, structure)
    task_memory.restore(attempt, structure)
    changes.begin(attempt)
    with task_memory.keeping_notes(scope, structure):
        structure.run(*([run.raw_input] if run.raw_input else []))
        outputs = _outputs_of(structure)
    conversations.keep_turns(scope, structure)
    if pictures := evidence.images_in(outputs):
        attempt.store(images.store_output, attempt.lease, pictures)
    output = "\n\n".join(map(attempt.codec.text_of, outputs))
    return Finished(output, cut_replies.reach_output(attempt), partial(conversations.commit, scope))


def _outputs_of(structure: Structure) -> list[BaseArtifact]:
    """Griptape returns normally from a failed run, and a Workflow's `output` varies between rebuilds."""
    last = public_turns.last_tasks(structure)
    for task in structure.tasks if structure.fail_fast else last:
        if isinstance(task.output, ErrorArtifact):
            error = task.output.exception
            raise RunFailure(task.output.value or f"A task raised {type(error).__name__}.") from error
    return [task.output for task in last if task.output is not None]
