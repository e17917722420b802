"""An admin's change that waits for a second admin, as a request. `accounts/consent.py` holds it back.

An approval locks the request, then all users, then the change's subject. So nothing that has locked a user
or a subject may lock such a request: it is never assigned, and is voided only after the commit.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import is_dataclass, replace
from typing import Any, get_type_hints
from uuid import UUID

from django.db.models import Q, QuerySet
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from hitl_console._shared.options import ADMINS_ONLY
from hitl_console.accounts import consent, users
from hitl_console.accounts.actors import SYSTEM, Actor, actor_for
from hitl_console.accounts.models import Role
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, Forbidden, NotFound, Problem
from hitl_console.core import access, restores
from hitl_console.core.actions import lifecycle as actions
from hitl_console.core.drafts import Draft
from hitl_console.core.events import record
from hitl_console.core.evidence import Item
from hitl_console.core.locks import lock_request
from hitl_console.core.models import Change, Request, RequestStatus, Risk, Source
from hitl_console.core.requests import closing, opening
from hitl_console.core.terms import Terms, demanding

# In place of an agent's name.
AGENT = "(console)"
_TERMS = Terms(Risk.HIGH, demanding(ADMINS_ONLY), forbid_self_approval=True)
# Of a longer text, a diff leaves unchanged lines out.
_SHOWN_WHOLE = 5


class Void(Conflict):
    def __init__(self, request_id: UUID, because: str) -> None:
        super().__init__("change_void", f"This change is void, so nothing was changed. {because}")
        self.request_id, self.because = request_id, because


def ask(held: consent.Held) -> Request:
    """Store the change as a request, unless its author has asked for the very same and that still waits."""
    author, proposed = held.author, held.proposed
    call = to_jsonable_python({"name": held.call.name, "arguments": held.call.arguments, "facts": proposed})
    restores.notice()
    with transaction():
        assert author.user_id is not None
        # The second of a double click waits here.
        users.lock_user(author.user_id)
        for earlier in _waiting().filter(subject=proposed.subject, request__owner=author.user_id):
            if earlier.raw_call["facts"] == call["facts"]:
                return earlier.request
        draft = Draft(
            Source.CHANGE,
            proposed.summary,
            _TERMS,
            evidence=_evidence(proposed),
            reason="It could loosen control, so it takes a second admin.",
            allowable=False,
        )
        opening.open_request(request := Request(owner_id=author.user_id, agent=AGENT), draft, author)
        Change.objects.create(
            request=request,
            subject=proposed.subject,
            via=author.via,
            token_id=author.token_id,
            raw_call=call,
        )
    return request


def apply(request: Request, approver: Actor) -> None:
    """Make the change, in the transaction that has just approved its request. Raises `Void`."""
    everyone = users.lock_everyone()
    # Under the lock, or an admin could approve while another takes their role away.
    actor_for(everyone[approver.user_id or 0], approver.via).require(Role.ADMIN, "Approving a change")
    change = Change.objects.get(pk=request.pk)
    stored = change.raw_call
    if because := restores.CHANGE_VOID if restores.is_unnoticed() else _why_void(change):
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
    for change in _waiting().defer("raw_call", "secret"):
        is_overtaken = change.subject.startswith(tuple(changed))
        if because := _why_void(change) or (consent.subject_changed().message if is_overtaken else ""):
            _void(change.pk, because)


def collect_secret(*, actor: Actor, request_id: UUID) -> tuple[str, str]:
    """Give the author what the approval made, and forget it. Returns its name and itself."""
    actor.require(Role.ADMIN, "Collecting a secret")
    restores.notice()
    with transaction():
        request = lock_request(request_id)
        if not (change := Change.objects.filter(pk=request_id).first()):
            raise NotFound("change")
        if not access.is_author(actor, request):
            raise Forbidden("not_your_request", "Only whoever asked for a change gets what it made.")
        actor.require_recent_sign_in("Collecting a secret")
        if change.secret is None:
            raise Conflict("no_secret", "There is nothing to collect. A secret is shown only once.")
        Change.objects.filter(pk=request_id).update(secret=None)
        record("change.secret_collected", actor, request, {"summary": request.summary})
    return change.secret_name, change.secret


def is_id_of_one(row_id: str) -> bool:
    return not row_id.isdecimal() and Change.objects.filter(pk=UUID(row_id)).exists()


def open_for(actor: Actor) -> QuerySet[Change]:
    """The changes that wait, and those of the actor's own whose secret they have yet to collect."""
    actor.require(Role.AUDITOR, "Reading changes")
    uncollected = Q(secret__isnull=False, request__owner=actor.user_id)
    found = Change.objects.filter(Q(raw_call__isnull=False) | uncollected).defer("raw_call", "secret")
    return found.select_related("request__owner").order_by("request__created_at")


def _waiting() -> QuerySet[Change]:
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


def _evidence(proposed: consent.Proposed) -> list[Item]:
    before, after = _as_text(proposed.before), _as_text(proposed.after)
    items = [{"type": "diff", "title": "What changes", "before": before, "after": after}]
    if proposed.remark:
        items.append({"type": "text", "title": "Before you approve", "text": proposed.remark})
    if before and after.count("\n") > _SHOWN_WHOLE:
        items.append({"type": "text", "title": "As it will be", "text": after.rstrip("\n")})
    return items


def _as_text(fields: Mapping[str, Any]) -> str:
    """A field to a line. A value's further lines are indented, so that none can pass for a field."""

    def shown(value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return text.replace("\n", "\n    ")

    return "".join(
        f"{name}: {shown(value)}\n" for name, value in fields.items() if value not in ("", None, [])
    )
