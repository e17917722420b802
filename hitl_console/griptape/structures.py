"""Giving structures and tasks their places in the run."""

from collections.abc import Callable
from typing import Any

from griptape.artifacts import BaseArtifact, ErrorArtifact, InfoArtifact, JsonArtifact, ListArtifact
from griptape.structures import Structure
from griptape.tasks import BaseTask, BranchTask, PromptTask

from hitl_console.base.values import digest
from hitl_console.engine import steps
from hitl_console.engine.attempts import places, scopes
from hitl_console.engine.attempts.attempt import cannot_replay
from hitl_console.engine.attempts.scopes import Scope
from hitl_console.engine.exceptions import Interruption, RunFailure
from hitl_console.griptape import changes
from hitl_console.griptape.task_traits import find_move, name_of, texts_in, traits_of
from hitl_console.griptape.templates import pasted


def run_structure(outer: Scope, structure: Structure, run: Callable[..., Structure], args: Any) -> Structure:
    def inputs() -> list[Any]:
        return [texts_in(args), list(map(traits_of, structure.tasks))]

    with places.take(
        outer, "s", f"the same {type(structure).__name__}", inputs, structure
    ).entered() as scope:
        _pin_shape(scope, structure)
        return run(*args)


def run_task(outer: Scope, task: BaseTask, invoke: Callable[[Scope], BaseArtifact]) -> BaseArtifact:
    structure: Any = task.structure
    if structure is None or structure is not outer.subject:
        return _run_task(places.take(outer, "t", name_of(task), lambda: traits_of(task), task), task, invoke)
    scope = outer.child(f"t{scopes.index_of(task, structure.tasks)}", task)
    tasks = len(structure.tasks)
    output = _run_task(scope, task, invoke)
    if len(structure.tasks) != tasks:
        raise RunFailure(
            f"The task {name_of(task)} added or removed tasks, which a resumed run would not know of. "
            "Build them all in the factory and choose with a BranchTask, or run a sub-structure."
        )
    return output


def require_replayed(scope: Scope) -> None:
    """Fail if a prompt task has skipped a step that an earlier attempt stored: the agent has changed."""
    if isinstance(scope.subject, PromptTask):
        for key, name in scope.attempt.recorded[scope.key].items():
            if key not in scope.children:
                raise cannot_replay(key, name, f"the agent no longer gets there{_last_error(scope.subject)}")


def _last_error(task: PromptTask) -> str:
    errors = [part.output for part in (task, *task.subtasks) if isinstance(part.output, ErrorArtifact)]
    return f" ({errors[-1].value})" if errors else ""


def _run_task(scope: Scope, task: BaseTask, invoke: Callable[[Scope], BaseArtifact]) -> BaseArtifact:
    with scope.entered():
        # Griptape counts a suspended task as finished, and would run its children on no input.
        for sibling in scope.parent.children.copy().values() if scope.parent else ():
            if sibling.interruption and getattr(sibling.subject, "id", None) in task.parent_ids:
                scope.interruption = sibling.interruption
                task.state = BaseTask.State.FINISHED
                raise sibling.interruption
        output = pasted.hand(invoke(scope))
        if not scope.interruption:
            require_replayed(scope)
        return output


def run_code(
    scope: Scope, task: BaseTask, code: Callable[[], BaseArtifact], source: Any = None
) -> BaseArtifact:
    def body() -> BaseArtifact:
        steps.enter_body(scope)
        with changes.keeping(scope):
            return code()

    source = source or getattr(task, "on_run", code)
    # A failure that the structure carries on from must be the same on every replay. One that ends the run may
    # be retried.
    carries_on = bool(task.structure and not task.structure.fail_fast and task.child_ids)
    try:
        changes.replay(scope, scope.key_of("changes"))
        outcome = steps.run_action(
            scope,
            steps.step_at(scope, "task", name_of(task)),
            body,
            source,
            ends_run_if_failed=not carries_on,
        )
        return steps.deliver(scope.attempt, outcome)
    except Interruption as interruption:
        # Set before Griptape marks the task finished, so that no child task starts in between.
        scope.interruption = interruption
        raise


def choose_branch(
    scope: Scope, task: BranchTask, choose: Callable[[BranchTask], Any], _: BranchTask
) -> BaseArtifact:
    """Children are stored by position, as their ids may be generated anew."""

    def positions() -> JsonArtifact:
        choice = choose(task)
        ids = [item.value for item in choice] if isinstance(choice, ListArtifact) else [choice.value]
        if strangers := set(ids) - set(task.child_ids):
            raise ValueError(f"Branch task returned invalid child task id {strangers}")
        return JsonArtifact(
            {"list": isinstance(choice, ListArtifact), "children": list(map(task.child_ids.index, ids))}
        )

    stored: Any = run_code(scope, task, positions, choose)
    if isinstance(stored, ErrorArtifact):
        raise ValueError(stored.value)
    chosen = [InfoArtifact(task.child_ids[index]) for index in stored.value["children"]]
    return ListArtifact(chosen) if stored.value["list"] else chosen[0]


def _pin_shape(scope: Scope, structure: Structure) -> None:
    """Fail if tasks were added, removed, rewired or swapped: stored steps would land on the wrong ones."""
    tasks, attempt = structure.tasks, scope.attempt
    begun = {
        key: name for key, name in attempt.recorded[scope.key].items() if key.startswith(scope.key_of("t"))
    }
    if len(tasks) == 1 and scope.key_of("shape") not in attempt.steps:
        return
    structure.resolve_relationships()
    positions = {task.id: index for index, task in enumerate(tasks)}
    shape = [(name_of(task), sorted(positions[parent] for parent in task.parent_ids)) for task in tasks]
    step = steps.step_at(
        scope.child("shape"), "shape", f"the tasks of the {type(structure).__name__}", digest(shape)
    )
    traits = list(map(traits_of, tasks))
    if done := attempt.replay(step):
        # A journal from before version 0.5 has no traits.
        if done.value and (move := find_move([name for name, _ in shape], attempt.value_of(done), traits)):
            raise cannot_replay(step.key, step.name, f"task {move[0] + 1} is now task {move[1] + 1}")
        return
    for key, name in begun.items():
        raise cannot_replay(key, name, "the agent now has more tasks")
    attempt.record(step, traits)
