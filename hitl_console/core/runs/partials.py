"""A message that the model is still writing, as it travels through Redis: masked, then encrypted.

Each has all the text so far. So one that is lost or repeated changes nothing, and a reader can join late.
"""

from dataclasses import replace
from uuid import UUID

from pydantic import BaseModel, ValidationError

from hitl_console.base import encryption
from hitl_console.base.secrecy import Secrets, unfinished
from hitl_console.base.values import storable
from hitl_console.core import run_secrets
from hitl_console.core.runs import public


class Partial(BaseModel, frozen=True, extra="forbid"):
    run_id: UUID
    # Of two partials, the one with the higher attempt and sequence is the newer.
    attempt: int
    sequence: int
    # How many of the run's messages came before this one.
    number: int
    text: str

    def is_newer_than(self, other: "Partial | None") -> bool:
        return other is None or (self.attempt, self.sequence) > (other.attempt, other.sequence)

    def seal(self) -> str:
        return encryption.encrypt(self.model_dump_json())


def unseal(sealed: str) -> Partial | None:
    """None unless a holder of the data key made it."""
    try:
        # `decrypt` also takes the plain text of old rows.
        if sealed.startswith(tuple(map(encryption.start_for, encryption.key_ids()))):
            return Partial.model_validate_json(encryption.decrypt(sealed))
    except (ValidationError, ValueError, encryption.Unreadable):
        pass
    return None


def public_part(text: str, secrets: Secrets) -> str:
    """As much of an unfinished message as will start its stored copy."""
    # The stored copy also masks where a message repeats a credential of its own.
    if echoes := run_secrets.echoes_in_result(text):
        echoes &= run_secrets.echoes_in_result(text[: unfinished.settled_length(secrets, text)])
        secrets = replace(secrets, echoes=secrets.echoes | echoes)
    return public.without_reasoning(storable(unfinished.mask_settled(secrets, text)), is_whole=False)
