"""Conversation memories. Each gets its own earlier turns, and its store gets each new turn once."""

import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from griptape.artifacts import TextArtifact
from griptape.drivers.memory.conversation.local import LocalConversationMemoryDriver
from griptape.memory.structure import BaseConversationMemory, SummaryConversationMemory
from griptape.memory.structure import Run as Turn
from griptape.structures import Structure

from hitl_console.base.values import digest
from hitl_console.core import overlaps
from hitl_console.engine import steps
from hitl_console.engine.attempts.attempt import Attempt
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.griptape import recordings
from hitl_console.griptape.memory import stores, task_memory
from hitl_console.griptape.models import cut_replies
from hitl_console.griptape.task_traits import is_named

_TURNS_KEY = "turns"
_STRUCTURES = "structure"
_STORED_KEY = "stored"
_STORE_POLL_SECONDS = 0.05
# A memory holds pairs of a message and its reply, so a late reply brings its message with it.
_SENT_EARLIER = "(This message was sent before the previous one, and is answered only now.)\n"
_ADDED_IN_A_CALL = "a turn that a call added to the conversation"


@dataclass
class _Memory:
    memory: BaseConversationMemory
    # The same in every run, if the memory belongs to the run's own structure. Blank for a sub-agent's.
    name: str
    # The turns that it started with, and those that have yet to reach its store.
    known: list[tuple[str, str]]
    added: list[Turn] = field(default_factory=list)


_memories: ContextVar[dict[int, _Memory]] = ContextVar("hitl_memories")


def begin() -> None:
    _memories.set({})


def attach(attempt: Attempt, structure: Structure) -> None:
    """Give each memory of the run's structure the conversation so far."""
    kept = {step.run_id: attempt.value_of(step) for step in attempt.remembered if step.key == _TURNS_KEY}
    for name, memory in _named_memories(structure):
        tracked = _tracked(memory)
        if tracked.name:
            continue
        tracked.name = name
        if recordings.playing.get():
            # By now the developer's store also holds what came after the case's turn.
            memory.conversation_memory_driver, memory.runs = LocalConversationMemoryDriver(), []
        if stores.has_store(memory) and attempt.run.has_overlap:
            _set_aside_turns_beside(attempt, tracked)
        is_written = name == _STRUCTURES or structure.conversation_memory_strategy == "per_task"
        # A store has the history already, and so has a memory that the factory did not build anew.
        if is_written and not stores.has_store(memory) and not hasattr(memory, "_hitl_used"):
            _recall(attempt, memory, name, kept)
        memory._hitl_used = True
    _restore_turns_of_finished_calls(attempt)


def share_unwritten_turns(scope: Scope, structure: Structure) -> None:
    """A sub-agent that has just loaded its store must also know the turns that wait to be written there."""
    if structure is scope.attempt.structure:
        return
    for _, memory in _named_memories(structure):
        if stores.has_store(memory) and memory.autoload and id(memory) not in _memories.get({}):
            driver = memory.conversation_memory_driver
            for other in list(_memories.get({}).values()):
                if stores.are_one(driver, other.memory.conversation_memory_driver):
                    memory.runs += other.added
            _tracked(memory)


def add_turn(outer: Scope, memory: BaseConversationMemory, add: Any, run: Turn) -> BaseConversationMemory:
    """`add` is Griptape's own way, less the write to the store."""
    tracked, scope, turn = _tracked(memory), outer.next("h"), run
    # An attempt that was cut off may have written this very turn. The id tells.
    turn.id = digest([str(scope.attempt.run.pk), scope.key])[:32]
    was_written = not tracked.name and steps.recall(scope)
    copies = [each for each in memory.runs if each.id == turn.id]
    if was_written and not copies:
        copies = [each for each in memory.runs if stores.text_of(each) == stores.text_of(turn)][-1:]
    if copies:
        memory.runs[:] = [each for each in memory.runs if not any(each is copy for copy in copies)]
    with cut_replies.aside():
        add(turn)
    in_call = any(each.in_body for each in outer.lineage())
    if tracked.name or not in_call:
        tracked.added.append(turn)
        if in_call:
            steps.keep(scope, _ADDED_IN_A_CALL, [tracked.name, turn.id, *stores.text_of(turn)])
    elif stores.has_store(memory) and not was_written:
        # This cannot wait for the run's end: once the call has finished, no replay builds its sub-agent.
        stores.write(memory, tracked.known, [turn])
        tracked.known.append(stores.text_of(turn))
        steps.keep(scope, "a turn in a sub-agent's store", True)
    return memory


def trim(memory: BaseConversationMemory) -> None:
    if memory.max_runs:
        del memory.runs[: -memory.max_runs]


def keep_turns(scope: Scope, structure: Structure) -> None:
    """Store what a follow-up's memories need besides this run's input and output.

    Only this run's own turns, so that erasing an earlier run takes them out of later prompts.
    """
    attempt, kept = scope.attempt, {}
    for tracked in _memories.get().values():
        if not tracked.name or stores.has_store(memory := tracked.memory):
            continue
        own: dict[str, Any] = {}
        if structure.conversation_memory_strategy == "per_task" or len(tracked.added) > 1:
            own["turns"] = [list(stores.text_of(turn)) for turn in tracked.added]
        if isinstance(memory, SummaryConversationMemory) and memory.summary:
            own["summary"] = [_digest_of(list(attempt.history)), memory.summary, memory.summary_index]
        if own:
            kept[tracked.name] = own
    if kept:
        step = steps.step_at(scope.child(_TURNS_KEY), "memory", "conversation memory")
        # Every step of this kind names the task memory that it fills.
        attempt.record(step, {"memory": None, "memories": kept})


def commit(scope: Scope) -> None:
    """Call once the run has succeeded."""
    attempt = scope.attempt
    unwritten = [each for each in _memories.get().values() if each.added and stores.has_store(each.memory)]
    if not unwritten:
        return
    # A driver replaces all its turns, so two that wrote at once would lose one.
    while (is_late := attempt.store(overlaps.take_store, attempt.lease, attempt.run.conversation_id)) is None:
        time.sleep(_STORE_POLL_SECONDS)
    for tracked in unwritten if is_late else ():
        tracked.added[0].input = TextArtifact(_SENT_EARLIER + tracked.added[0].input.to_text())
    written = {each.name: [digest(stores.text_of(turn)) for turn in each.added] for each in unwritten}
    step = steps.step_at(scope.child(_STORED_KEY), "memory", "conversation memory")
    attempt.record(step, {"memory": None, "written": written})
    for tracked in unwritten:
        stores.write(tracked.memory, tracked.known, tracked.added)


def _set_aside_turns_beside(attempt: Attempt, tracked: _Memory) -> None:
    """A resumed run loads its store anew, and must not find there what was said while it was under way."""
    turns = tracked.memory.runs
    for step in attempt.store(overlaps.steps_beside, attempt.run, _STORED_KEY):
        for theirs in attempt.value_of(step)["written"].get(tracked.name, ()):
            if found := [at for at, turn in enumerate(turns) if digest(stores.text_of(turn)) == theirs]:
                del turns[found[-1]]
    tracked.known = list(map(stores.text_of, turns))


def _tracked(memory: BaseConversationMemory) -> _Memory:
    memories = _memories.get({})
    if id(memory) not in memories:
        known = list(map(stores.text_of, memory.runs)) if stores.has_store(memory) else []
        memories.setdefault(id(memory), _Memory(memory, "", known))
    return memories[id(memory)]


def _named_memories(structure: Structure) -> Iterator[tuple[str, BaseConversationMemory]]:
    if structure.conversation_memory is not None:
        yield _STRUCTURES, structure.conversation_memory
    for position, task in enumerate(structure.tasks):
        if (memory := getattr(task, "conversation_memory", None)) is not None:
            yield f"task {task.id}" if is_named(task) else f"position {position}", memory


def _recall(attempt: Attempt, memory: BaseConversationMemory, name: str, kept: dict[Any, Any]) -> None:
    for number, (run_id, whole) in enumerate(attempt.history.items()):
        own = kept.get(run_id, {}).get("memories", {}).get(name, {})
        for at, (asked, said) in enumerate(own.get("turns", [whole])):
            memory.runs.append(_turn(_SENT_EARLIER * (not at and run_id in attempt.overtaken) + asked, said))
        trim(memory)
        if isinstance(memory, SummaryConversationMemory) and "summary" in own:
            # With other turns before it, a summary tells of one that is erased, or lacks one.
            before, *summary = own["summary"]
            if before == _digest_of(list(attempt.history)[:number]):
                memory.summary, memory.summary_index = summary


def _digest_of(run_ids: list[UUID]) -> str:
    return digest(list(map(str, run_ids)))


def _restore_turns_of_finished_calls(attempt: Attempt) -> None:
    named = {tracked.name: tracked for tracked in _memories.get().values() if tracked.name}
    notes = [step for step in attempt.steps.values() if (step.kind, step.name) == ("note", _ADDED_IN_A_CALL)]
    for note in sorted(notes, key=lambda step: step.pk):
        name, turn_id, asked, said = attempt.value_of(note)
        if name in named and task_memory.is_settled(attempt, note):
            turn = _turn(asked, said, id=turn_id)
            named[name].memory.runs.append(turn)
            named[name].added.append(turn)


def _turn(asked: str, said: str, **fields: Any) -> Turn:
    # Providers refuse an empty message.
    return Turn(
        input=TextArtifact(asked or "(no input)"), output=TextArtifact(said or "(no output)"), **fields
    )
