"""Creating something at most once for each of a user's keys."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.db.models import Model

from hitl_console.accounts.actors import Actor
from hitl_console.base import sql
from hitl_console.base.db import transaction
from hitl_console.base.errors import invalid_field
from hitl_console.base.values import digest
from hitl_console.core import access
from hitl_console.core.models import IdempotencyKey

HEADER = "Idempotency-Key"
_KEY_CHARACTERS = 255


def is_first_use(actor: Actor, key: Any) -> bool:
    """Use the key up. Call this in the transaction that does the work, so that a failure frees the key."""
    # A second caller waits here on the unique index, until the first commits or fails.
    return IdempotencyKey.objects.get_or_create(user_id=actor.user_id, key_digest=digest(key))[1]


def create_once(*, actor: Actor, key: str, call: Any, create: Callable[[], Model]) -> tuple[str, bool]:
    """Gives the id of what this key created, and whether this call created it.

    A repeat of the key must come with the same `call`.
    """
    key = key.strip()
    if not 0 < len(key) <= _KEY_CHARACTERS:
        raise invalid_field(HEADER, f"The {HEADER} must have 1 to {_KEY_CHARACTERS} characters.")
    # The body's digest outlives an erasure. Mixing the key in stops it from confirming a guess at the body.
    body_digest = digest([key, call])
    with transaction():
        # A second request with the same key waits here, until the first commits or fails.
        sql.lock_digest(digest([HEADER, actor.user_id, key]))
        which = {"user_id": actor.user_id, "key_digest": digest(key)}
        use = sql.first(IdempotencyKey, **which)
        if use is None:
            created_id = str(create().pk)
            sql.insert([IdempotencyKey(**which, body_digest=body_digest, created_id=created_id)])
            return created_id, True
        if use.body_digest != body_digest:
            # As for the same body, so that the reply cannot confirm a guess at another agent's call.
            if not use.created_id.isdigit() and (
                refusal := access.refusal_as_agent(actor, UUID(use.created_id))
            ):
                raise refusal
            message = f"This {HEADER} was already used for a different call. Use a new key for a new call."
            raise invalid_field(HEADER, message, "idempotency_key_reused")
    return use.created_id, False
