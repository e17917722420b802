"""An outside agent reports that it ran other arguments than were approved."""

from typing import Any

from hitl_console.accounts.actors import SYSTEM, Actor
from hitl_console.base import sql
from hitl_console.base.secrecy import Secrets
from hitl_console.base.values import digest, whole_numbers
from hitl_console.core import masking
from hitl_console.core.actions import lifecycle as actions
from hitl_console.core.drafts import Draft
from hitl_console.core.events import record
from hitl_console.core.models import Request, Source
from hitl_console.core.requests import opening, summaries
from hitl_console.core.terms import Demand, Terms

_REASON = (
    "Its agent reports that the call was changed after its approval, as another hook can do. "
    "The details are what really ran, and nobody approved them. Check what it did, and what changed it."
)


def note(approval: Request, actor: Actor, arguments: dict[str, Any]) -> None:
    """Record what ran, and tell people once. A question reaches every channel, and stays until it is seen."""
    action = actions.of(approval)
    if action.ran_with is not None or _digest(arguments) == _digest(approval.raw_arguments):
        return
    alert = follow_up_to(approval)
    if not approval.erased_at:
        opening.open_request(alert, _alert(approval, arguments), SYSTEM)
    action.ran_with = {} if approval.erased_at else alert.arguments
    sql.update(action, "ran_with")
    record("action.substituted", actor, approval, {"summary": approval.summary, "ran_with": action.ran_with})


def follow_up_to(approval: Request) -> Request:
    return Request(
        about=approval,
        owner_id=approval.owner_id,
        on_behalf_of=approval.beneficiary,
        agent=approval.agent,
        mcp_server=approval.mcp_server,
        raw_context=approval.raw_context,
        transcript=approval.transcript,
    )


def _alert(approval: Request, arguments: dict[str, Any]) -> Draft:
    calls = (approval.raw_arguments, arguments)
    redacted = frozenset(text for each in calls for text in masking.secrets_in(each, approval.redact))
    # A value that the approval redacts may have moved to another argument.
    arguments = masking.mask(arguments, approval.redact, Secrets(redacted, credentials=False))
    ran = summaries.fill_for_caller(approval.summary_template, arguments) or approval.call_name
    return Draft(
        source=Source.ASK,
        summary=f"This ran in place of an approved call: {ran}",
        # Any one of those who could approve it will do.
        terms=Terms(approval.risk, (Demand(approval.teams),) if approval.teams else ()),
        tool=approval.tool,
        activity=approval.activity,
        arguments=arguments,
        schema={"type": "string", "enum": ["I have checked it"]},
        reason=_REASON,
    )


def _digest(arguments: dict[str, Any]) -> str:
    return digest(whole_numbers(arguments))
