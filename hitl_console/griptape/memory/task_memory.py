"""Task memory in the journal, so that a resumed run and a follow-up have it without embedding it again."""

from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from griptape.artifacts import BaseArtifact, ListArtifact
from griptape.drivers.vector.local import LocalVectorStoreDriver
from griptape.memory import TaskMemory
from griptape.memory.meta import ActionSubtaskMetaEntry
from griptape.memory.task.storage import TextArtifactStorage
from griptape.structures import Structure

from hitl_console.core.models import Step, StepState
from hitl_console.engine import steps
from hitl_console.engine.attempts.attempt import Attempt, cannot_replay
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.engine.exceptions import RunFailure
from hitl_console.griptape import observers, turns
from hitl_console.griptape.activities import tools_of

_NOTES_KEY = "notes"


def store(outer: Scope, memory: TaskMemory, invoke: Any, namespace: str, artifact: BaseArtifact) -> Any:
    """In place of `TaskMemory.store_artifact`, which is `invoke`."""
    observers.note_lost_change()
    attempt, storage = outer.attempt, memory.get_storage_for(artifact)
    off_prompt = turns.follows_call(outer)
    is_the_runs = any(memory is own for own in _memories_of(attempt.structure))
    in_body = any(scope.in_body for scope in outer.lineage())
    if storage is None or not (off_prompt or (in_body and is_the_runs)):
        return invoke(namespace, artifact)
    with outer.next("k" if off_prompt else "n").entered() as scope:
        step = steps.step_at(scope, "memory" if is_the_runs else "note", "task memory")
        if off_prompt and (done := attempt.steps.get(scope.key)):
            kept = attempt.value_of(done)
            if not is_the_runs or namespace != kept["namespace"]:
                _restore(memory, {**kept, "namespace": namespace}, done)
            if kept["error"]:
                raise kept["error"]
            return kept["refusal"]
        kept = {"memory": memory.name, "namespace": namespace, "storage": type(storage).__name__}
        before = {id(entry) for entry in _local_entries(storage, namespace)}
        refusal = error = None
        try:
            refusal = invoke(namespace, artifact)
        except Exception as raised:
            if off_prompt and outer.key in attempt.steps and attempt.steps[outer.key].state == StepState.DONE:
                raise RunFailure(
                    f"The result of step {outer.key} cannot be put in task memory: {raised}. Retry the run."
                ) from None
            error = raised
        entries = [entry for entry in _local_entries(storage, namespace) if id(entry) not in before]
        parts = artifact.value if isinstance(artifact, ListArtifact) else [artifact]
        kept |= {
            "error": error,
            "refusal": refusal,
            "entries": [
                [entry.id, array("d", entry.vector or ()).tobytes(), entry.meta] for entry in entries
            ],
            "artifacts": [] if isinstance(storage, TextArtifactStorage) else list(parts),
        }
        attempt.record(step, kept)
        if error:
            raise error
        return refusal


def restore(attempt: Attempt, structure: Structure) -> None:
    """Put back what the conversation's earlier runs stored, and this run's finished work."""
    memories = {memory.name: memory for memory in _memories_of(structure)}
    own = [step for step in attempt.steps.values() if step.kind == "memory" and is_settled(attempt, step)]
    for step in [*attempt.remembered, *sorted(own, key=lambda step: step.pk)]:
        kept = attempt.value_of(step)
        if step.key == _NOTES_KEY:
            structure.meta_memory.entries += [ActionSubtaskMetaEntry(**entry) for entry in kept["entries"]]
            for name, memory in memories.items():
                memory.namespace_metadata.update(kept["namespaces"].get(name, {}))
        elif kept["memory"] in memories:
            _restore(memories[kept["memory"]], kept, step)


@contextmanager
def keeping_notes(scope: Scope, structure: Structure) -> Iterator[None]:
    """Store what tells the model of a follow-up which results this run put in memory.

    Only this run's own, so that erasing an earlier run leaves no copy.
    """
    earlier = len(structure.meta_memory.entries)
    known = {memory.name: set(memory.namespace_metadata) for memory in _memories_of(structure)}
    yield
    entries = [
        {"thought": entry.thought, "actions": entry.actions, "answer": entry.answer}
        for entry in structure.meta_memory.entries[earlier:]
        if isinstance(entry, ActionSubtaskMetaEntry)
    ]
    if entries:
        namespaces = {
            memory.name: {
                name: str(note)
                for name, note in memory.namespace_metadata.items()
                if name not in known.get(memory.name, ())
            }
            for memory in _memories_of(structure)
        }
        step = steps.step_at(scope.child(_NOTES_KEY), "memory", "task memory")
        scope.attempt.record(step, {"entries": entries, "namespaces": namespaces})


def is_settled(attempt: Attempt, step: Step) -> bool:
    """Whether the code that stored this has finished. If not, it will run and store it again."""
    key = step.key
    while key := key.rpartition("/")[0]:
        if key in attempt.steps and attempt.steps[key].state == StepState.DONE:
            return True
    return False


def _restore(memory: TaskMemory, kept: dict[str, Any], step: Step) -> None:
    if kept["error"] or kept["refusal"]:
        return
    namespace = kept["namespace"]
    try:
        [storage] = [
            each for each in memory.artifact_storages.values() if type(each).__name__ == kept["storage"]
        ]
        for vector_id, vector, meta in kept["entries"]:
            storage.vector_store_driver.upsert_vector(
                array("d", vector).tolist(), vector_id=vector_id, namespace=namespace, meta=meta
            )
        for artifact in kept["artifacts"]:
            storage.store_artifact(namespace, artifact)
    except Exception as error:
        raise cannot_replay(step.key, step.name, f"its {kept['storage']} cannot be filled: {error}") from None
    memory.namespace_storage[namespace] = storage


def _local_entries(storage: Any, namespace: str) -> list[Any]:
    """The entries of an in-memory vector store. Other stores outlive the worker, so need no copy."""
    driver = getattr(storage, "vector_store_driver", None)
    if not isinstance(driver, LocalVectorStoreDriver):
        return []
    with driver.thread_lock:
        return driver.load_entries(namespace=namespace)


def _memories_of(structure: Structure) -> Iterator[TaskMemory]:
    if structure.task_memory:
        yield structure.task_memory
    for task in structure.tasks:
        for tool in tools_of(task):
            yield from tool.input_memory or ()
            yield from (
                memory for memories in (tool.output_memory or {}).values() for memory in memories or ()
            )
