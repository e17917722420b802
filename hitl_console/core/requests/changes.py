"""Making or voiding an admin's change, whose request comes from `core/second_admin.py`.

An approval locks the request, then all users, then the change's subject. So nothing that has locked a user
or a subject may lock such a request: it is never assigned, and is voided only after the commit.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass, replace
from typing import Any, get_type_hints
from uuid import UUID

from django.db.models import Q, QuerySet
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from hitl_console.accounts import consent, users
from hitl_console.accounts.actors import SYSTEM, Actor, actor_for
from hitl_console.accounts.models import Role
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, Problem
from hitl_console.core import copies
from hitl_console.core.actions import lifecycle as actions
from hitl_console.core.locks import lock_request
from hitl_console.core.models import Change, Request, RequestStatus
from hitl_console.core.requests import closing

RESTORED = "The database was restored from a copy, and this may have been decided since."


class Void(Conflict):
    def __init__(self, request_id: UUID, because: str) -> None:
        super().__init__("change_void", f"This change is void, so nothing was changed. {because}")
        self.request_id, self.because = request_id, because


def apply(request: Request, approver: Actor) -> None:
    """Make the change, in the transaction that has just approved its request. Raises `Void`."""
    everyone = users.lock_everyone()
    # Under the lock, or an admin could approve while another takes their role away.
    actor_for(everyone[approver.user_id or 0], approver.via).require(Role.ADMIN, "Approving a change")
    change = Change.objects.get(pk=request.pk)
    stored = change.raw_call
    if because := RESTORED if copies.is_unnoticed() else _why_void(change):
        raise Void(request.pk, because)
    if stored["name"] not in consent.GUARDED:
        raise Void(request.pk, "It was asked for under another version of the console.")
    # Any recent sign-in that it takes was checked when it was asked for.
    author = actor_for(everyone[request.owner_id], change.via, may_approve_high_risk=True)
    author = replace(author, approved_by=approver.name)
    actions.start(request, author)
    try:
        call = consent.Call(
            stored["name"], _arguments(stored), lambda now: to_jsonable_python(now) == stored["facts"]
        )
        change.secret_name, change.secret = consent.replay(author, call)
    except Problem as problem:
        raise Void(request.pk, problem.message) from None
    change.raw_call = None
    change.save()
    actions.report(request, author, failed=False, result="The change is made.")


@contextmanager
def cancelling_void() -> Iterator[None]:
    """Around a decision's transaction. A void change takes its approval back with it, and is then ended."""
    try:
        yield
    except Void as void:
        _void(void.request_id, void.because)
        raise


def void_stale(changed: Collection[str] = ()) -> None:
    """End the changes that can no longer be made. `changed` has subjects that have just changed."""
    for change in waiting().defer("raw_call", "secret"):
        is_overtaken = change.subject.startswith(tuple(changed))
        if because := _why_void(change) or (consent.subject_changed().message if is_overtaken else ""):
            _void(change.pk, because)


def waiting() -> QuerySet[Change]:
    return Change.objects.filter(raw_call__isnull=False)


def _why_void(change: Change) -> str:
    author = Request.objects.select_related("owner").only("owner").get(pk=change.pk).owner
    if not users.is_admin(author):
        return f"{author.username}, who asked for it, is no longer an active admin."
    if change.token and change.token.revoked_at:
        return "The token that asked for it was revoked."
    kind, name, *rest = change.subject.split("/")
    if (
        kind == "requests"
        and "team" in rest
        and Request.objects.filter(~Q(status="pending"), pk=name).exists()
    ):
        return "The request that it would reassign no longer waits."
    return ""


def _void(request_id: UUID, because: str) -> None:
    with transaction():
        if (request := lock_request(request_id)).status == RequestStatus.PENDING:
            closing.cancel(request, SYSTEM, because)


def _arguments(stored: dict[str, Any]) -> dict[str, Any]:
    hints = get_type_hints(consent.GUARDED[stored["name"]].function)
    del hints["actor"], hints["return"]
    readers = {name: TypeAdapter(hint) for name, hint in hints.items() if hint is UUID or is_dataclass(hint)}
    given = stored["arguments"].items()
    return {name: readers[name].validate_python(value) if name in readers else value for name, value in given}
