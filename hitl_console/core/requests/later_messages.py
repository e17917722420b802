"""What the requester has written since the turn that a request belongs to. It may say "never mind"."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from uuid import UUID

from django.db.models import TextField
from django.db.models.functions import Substr

from hitl_console.accounts.actors import Actor
from hitl_console.base import sql
from hitl_console.core import shared_runs
from hitl_console.core.models import Request, Run

BRIEF_CHARACTERS = 300
_MOST_READ_WHOLE = 50
_COLUMNS = ("conversation_id", "created_at", "on_behalf_of", "raw_on_behalf_of")


@dataclass(frozen=True)
class Message:
    run_id: UUID
    # Masked. None if the reader may not see it.
    text: str | None
    customer: str = ""


def in_brief(actor: Actor | None, requests: Iterable[Request]) -> dict[UUID, list[Message]]:
    """By run, oldest first. Each text has one character more than `BRIEF_CHARACTERS` if it goes on."""
    run_ids = list({each.run_id for each in requests if each.run_id and not each.for_requester})
    followed = (
        sql.select(Run, id=run_ids, is_followed=True, only=" ".join(("id", *_COLUMNS))) if run_ids else []
    )
    if not followed:
        return {}
    turns = Run.objects.filter(
        conversation_id__in={run.conversation_id for run in followed},
        created_at__gt=min(run.created_at for run in followed),
        erased_at=None,
    )
    start = Substr("input", 1, BRIEF_CHARACTERS + 1, output_field=TextField())
    later = list(turns.only(*_COLUMNS).annotate(start=start).order_by("created_at"))
    seen, of_others = shared_runs.split(actor, turns) if actor else (set(), set())

    def may_read(run: Run, turn: Run) -> bool:
        is_nobodys = turn.pk not in of_others and turn.beneficiary == run.beneficiary
        return actor is not None and (turn.pk in seen or is_nobodys)

    return {
        run.pk: [
            Message(turn.pk, turn.start, turn.on_behalf_of) if may_read(run, turn) else Message(turn.pk, None)
            for turn in later
            if turn.conversation_id == run.conversation_id and turn.created_at > run.created_at
        ]
        for run in followed
    }


def whole(actor: Actor, request: Request) -> list[Message]:
    """All of them for one request, and the latest ones uncut."""
    messages = next(iter(in_brief(actor, [request]).values()), [])
    readable = [each.run_id for each in messages if each.text][-_MOST_READ_WHOLE:]
    texts = dict(Run.objects.filter(pk__in=readable).values_list("pk", "input")) if readable else {}
    return [replace(each, text=texts.get(each.run_id, each.text and cut(each.text))) for each in messages]


def cut(text: str) -> str:
    return text if len(text) <= BRIEF_CHARACTERS else f"{text[:BRIEF_CHARACTERS]}…"
