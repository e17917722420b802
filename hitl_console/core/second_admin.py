"""Asking a second admin for a change that `accounts/consent.py` held back, and collecting what it made."""

import json
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from pydantic_core import to_jsonable_python

from hitl_console._shared.options import ADMINS_ONLY
from hitl_console.accounts import consent, users
from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, Forbidden, NotFound
from hitl_console.core import access, restores
from hitl_console.core.drafts import Draft
from hitl_console.core.events import record
from hitl_console.core.evidence import Item
from hitl_console.core.locks import lock_request
from hitl_console.core.models import Change, Request, Risk, Source
from hitl_console.core.requests import changes, opening
from hitl_console.core.terms import Terms, demanding

# In place of an agent's name.
AGENT = "(console)"
_TERMS = Terms(Risk.HIGH, demanding(ADMINS_ONLY), forbid_self_approval=True)
# Of a longer text, a diff leaves unchanged lines out.
_SHOWN_WHOLE = 5


def ask(held: consent.Held) -> Request:
    """Store the change as a request, unless its author has asked for the very same and that still waits."""
    author, proposed = held.author, held.proposed
    call = to_jsonable_python({"name": held.call.name, "arguments": held.call.arguments, "facts": proposed})
    restores.notice()
    with transaction():
        assert author.user_id is not None
        # The second of a double click waits here.
        users.lock_user(author.user_id)
        for earlier in changes.waiting().filter(subject=proposed.subject, request__owner=author.user_id):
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
