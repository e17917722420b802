"""With HITL_SECOND_ADMIN, a change that could loosen control waits for another admin.

A `guarded` function does its work as usual, and calls `review` with what that comes to. If it must wait, the
transaction ends in `Held` instead of a commit, so every check has been made and nothing is changed.
`core/second_admin.py` stores the call as a request. On approval, `replay` makes the same call again, and
`review` lets it through only if it still comes to exactly what was approved.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import quote

from django.conf import settings
from django.dispatch import Signal

from hitl_console.accounts.actors import SHELL, SYSTEM, Actor
from hitl_console.base.db import after_commit, before_commit
from hitl_console.base.errors import Conflict, Forbidden

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Sent with `subjects`, after the commit that changed them. `core` voids what waits to change those.
subjects_changed = Signal()


@dataclass(frozen=True)
class Proposed:
    """What a call comes to. The second admin reads all of it but `unseen`, so only that may hold a secret."""

    summary: str
    subject: str  # from `subject_of`
    before: Mapping[str, Any] = field(default_factory=dict)
    after: Mapping[str, Any] = field(default_factory=dict)
    # What the second admin should know that the difference does not show.
    remark: str = ""
    # More about the subject that must be the same at the approval.
    unseen: Any = None


class Secret(NamedTuple):
    """What a change makes for its author, who would have been shown it at once."""

    name: str
    make: Callable[[Actor, Any], str]  # from the author, and what the function returned


class Guarded(NamedTuple):
    function: Callable[..., Any]
    secret: Secret | None


@dataclass
class Call:
    name: str
    arguments: dict[str, Any]
    is_approved: Callable[[Proposed], bool] | None = None
    was_reviewed: bool = False


class Held(Forbidden):
    """Pages and the API turn this into a request. To any other caller it is a refusal."""

    def __init__(self, author: Actor, call: Call, proposed: Proposed) -> None:
        super().__init__("second_admin_required", "This change takes the approval of a second admin.")
        self.author, self.call, self.proposed = author, call, proposed


# By names that waiting changes store.
GUARDED: dict[str, Guarded] = {}
# The guarded calls under way. The first answers for those that it makes.
_calls: ContextVar[tuple[Call, ...]] = ContextVar("guarded_calls", default=())


def is_needed_by(actor: Actor) -> bool:
    """Commands on the server, and the provider's groups, are trusted."""
    return settings.HITL_SECOND_ADMIN and actor.via not in (SHELL.via, SYSTEM.via)


def subject_of(*parts: object) -> str:
    """Such as `people/3/link/`. A change to a subject voids those that wait for it, or for a part of it."""
    return "".join(f"{quote(str(part), safe='', errors='replace')}/" for part in parts)


def guarded(name: str, secret: Secret | None = None) -> Callable[[_Function], _Function]:
    """For a function that takes `actor` and other keywords, and calls `review` if it changes anything."""

    def decorate(function: _Function) -> _Function:
        @wraps(function)
        def wrapper(*, actor: Actor, **arguments: Any) -> Any:
            with _making(Call(name, arguments)):
                return function(actor=actor, **arguments)

        GUARDED[name] = Guarded(function, secret)
        return cast(_Function, wrapper)

    return decorate


def review(actor: Actor, proposed: Proposed, *, loosens: bool = True) -> None:
    """Call this once, in the transaction that makes the change, with its subject locked."""
    call, *inner = _calls.get()
    after_commit(_announce, proposed.subject)
    if inner:
        return
    call.was_reviewed = True
    if call.is_approved:
        if not call.is_approved(proposed):
            raise subject_changed()
    elif loosens and is_needed_by(actor):
        # Not at once, as the caller may have checks of its own to make before it commits.
        before_commit(_hold, Held(actor, call, proposed))


def replay(author: Actor, call: Call) -> tuple[str, str | None]:
    """Make an approved call, in the approval's transaction. Gives any secret's name, and the secret."""
    function, secret = GUARDED[call.name]
    with _making(call):
        result = function(actor=author, **call.arguments)
        if not call.was_reviewed:
            raise subject_changed()
        return (secret.name, secret.make(author, result) or None) if secret else ("", None)


def subject_changed() -> Conflict:
    return Conflict("subject_changed", "What it would change was changed after it was asked for.")


@contextmanager
def _making(call: Call) -> Iterator[None]:
    token = _calls.set((*_calls.get(), call))
    try:
        yield
    finally:
        _calls.reset(token)


def _hold(held: list[Held]) -> None:
    if len(held) > 1:
        raise Conflict("several_changes", "Each of these changes takes a second admin. Make them one by one.")
    raise held[0]


def _announce(subjects: list[str]) -> None:
    subjects_changed.send(None, subjects=subjects)
