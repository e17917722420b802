"""What a client has been told. Each event's id spells that out, so that any process can go on from it."""

import hashlib
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from uuid import UUID

from hitl_console.audit.models import Event, UnsealedEvent
from hitl_console.base.errors import invalid_field
from hitl_console.core.models import Request, Run
from hitl_console.core.runs import public

_EVENT_ID = re.compile(
    r"(\d{1,9})\.([0-9a-f]{,8})\.(\d{1,9})\.([0-9a-f]{,12})\.(r?)([wd]?)\.([0-9a-f]{,12})", re.ASCII
)
_MESSAGE_ID = re.compile(r"(\d{1,9})(?:\.([0-9a-f]{8}))?", re.ASCII)
_WAITING = {"": None, "w": True, "d": False}


@dataclass(frozen=True)
class Position:
    run_id: UUID
    # The client has this many whole messages, and of the next one `length` characters with this digest.
    number: int = 0
    # Sets a message's id apart from that of one which was withdrawn.
    revision: str = ""
    length: int = 0
    digest: str = ""
    has_reply: bool = False
    waits_for_staff: bool | None = None
    # A digest of the questions that it was last asked.
    questions: str = ""

    @property
    def message_id(self) -> str:
        return f"{self.run_id}.{self.number}.{self.revision}".rstrip(".")

    @property
    def event_id(self) -> str:
        waiting = next(letter for letter, value in _WAITING.items() if value is self.waits_for_staff)
        flags = "r" * self.has_reply + waiting
        parts = (self.run_id, self.number, self.revision, self.length, self.digest, flags, self.questions)
        return ".".join(map(str, parts))

    def leads_to(self, text: str) -> bool:
        """Whether the text starts with what the client has of this message."""
        return not self.length or digest_of(text[: self.length]) == self.digest

    def having(self, text: str) -> "Position":
        return replace(self, length=len(text), digest=digest_of(text) if text else "")

    def revised(self) -> "Position":
        return replace(self.having(""), revision=digest_of(self.message_id)[:8])


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def find(run: Run, after: str, seen: Mapping[str, str] | None) -> Position:
    """See `event_stream` for `after` and `seen`."""
    if found := _match(_EVENT_ID, run, after):
        number, revision, length, digest, has_reply, waiting, questions = found.groups()
        return Position(
            run.pk, int(number), revision, int(length), digest, bool(has_reply), _WAITING[waiting], questions
        )
    start = Position(run.pk, public.remarks_before(_question(run, after)) if after else 0)
    if seen is not None and run.attempt > 1 and _was_retried(run):
        # Its failure may have withdrawn a message. A client keeps that id, but does not send it back.
        start = replace(start, revision=secrets.token_hex(4))
    copies = [
        Position(run.pk, int(found[1]), found[2] or "").having(text)
        for message_id, text in (seen or {}).items()
        if (found := _match(_MESSAGE_ID, run, message_id))
    ]
    return max([*copies, start], key=lambda position: (position.number, position.length))


def _match(pattern: re.Pattern[str], run: Run, text: str) -> re.Match[str] | None:
    owner, _, rest = text.partition(".")
    return pattern.fullmatch(rest) if owner == str(run.pk) else None


def _was_retried(run: Run) -> bool:
    retries = (each.objects.filter(run_id=run.pk, kind="run.retried") for each in (UnsealedEvent, Event))
    return any(each.exists() for each in retries)


def _question(run: Run, request_id: str) -> Request:
    with suppress(ValueError, Request.DoesNotExist):
        return run.requests.only("run", "created_at").get(pk=UUID(request_id), for_requester=True)
    raise invalid_field("Last-Event-ID", "This is not the id of an event of this run.")
