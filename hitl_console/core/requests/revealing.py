"""Values that are masked because they look like a credential, or match a secret of the run.

A model chooses its arguments, so it could give a value that form, or first pass it as a redacted argument.
"""

from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from hitl_console.accounts.actors import Actor
from hitl_console.base.db import transaction
from hitl_console.core import access, masking
from hitl_console.core.events import record
from hitl_console.core.evidence import Item, storage
from hitl_console.core.locks import lock_request
from hitl_console.core.models import Kind, Request, Source


@dataclass(frozen=True)
class Concealed:
    arguments: dict[str, Any] = field(default_factory=dict)
    summary: str | None = None
    preview: str | None = None
    # A question's masked choices and defaults, by the label that stands for each.
    choices: dict[str, Any] = field(default_factory=dict)
    evidence: list[Item] = field(default_factory=list)

    @property
    def places(self) -> list[str]:
        others = [name for name in ("summary", "preview", "choices", "evidence") if getattr(self, name)]
        return [*(f"arguments.{name}" for name in self.arguments), *others]


def concealed_in(request: Request) -> Concealed:
    """The unmasked values. Show only `.places` to someone who has not revealed them."""
    return replace(_concealed_in_row(request), evidence=storage.concealed_items(request))


def conceals_something(request: Request) -> bool:
    """Takes no query."""
    return request.conceals_evidence or bool(_concealed_in_row(request).places)


def concealed_arguments(request: Request) -> dict[str, Any]:
    redact = set(request.redact)
    return {
        name: value
        for name, value in request.raw_arguments.items()
        if name not in redact and (name, value) not in request.arguments.items()
    }


def _concealed_in_row(request: Request) -> Concealed:
    raw, is_question = request.raw_texts, request.kind == Kind.QUESTION
    return Concealed(
        arguments=concealed_arguments(request),
        summary=raw.get("summary"),
        preview=raw.get("preview"),
        choices=masking.values_behind(raw.get("schema"), request.schema) if is_question else {},
    )


def may_reveal(actor: Actor, request: Request) -> bool:
    return access.refusal(actor, request, "deny") is None


def must_reveal(actor: Actor, request: Request) -> bool:
    """Whether this person must reveal concealed values before the page lets them approve."""
    lets_act = request.kind == Kind.APPROVAL or request.source == Source.EVENT
    unseen = request.is_pending and actor.user_id not in request.revealed_to
    return lets_act and unseen and may_reveal(actor, request) and bool(concealed_in(request).places)


def reveal(*, actor: Actor, request_id: UUID) -> Concealed:
    with transaction():
        request = lock_request(request_id)
        access.require_visible(actor, request)
        if refusal := access.refusal(actor, request, "deny"):
            raise refusal
        concealed = concealed_in(request)
        if not concealed.places:
            return concealed
        request.revealed_to = sorted({*request.revealed_to, actor.user_id})
        request.save(update_fields=["revealed_to"])
        data = {"summary": request.summary, "revealed": concealed.places, "version": request.version}
        record("request.revealed", actor, request, data)
    return concealed
