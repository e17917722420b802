"""What Slack is shown of a request, and whether that is enough to decide it there."""

import json
from html import escape
from typing import Any

from hitl_console.base.hidden import hides_something
from hitl_console.base.values import keys_in, leaves
from hitl_console.core.evidence import has_evidence
from hitl_console.core.models import Kind, Request, Risk, Source
from hitl_console.core.requests import revealing
from hitl_console.core.requests.warnings import Code, RequestWarning
from hitl_console.notifications import early

# Slack takes 3,000 characters in a block. All together stay well under its limit for a whole message.
TEXT_CHARACTERS = 2900
_ALL_CHARACTERS = 8000
_CHOICES = 10
# What these warn of can be looked into only in the console.
_NEED_THE_CONSOLE = (Code.MAY_HAVE_RUN, Code.LATER_MESSAGES, Code.COMMENTS, Code.MASKED, Code.INVISIBLE)


def console_only(request: Request, warnings: list[RequestWarning]) -> str:
    """Why the request must be decided in the console, or nothing if Slack can show all that it takes.

    Messages and clicks both ask here.
    """
    if request.erased_at:
        return "Its content was erased."
    if request.risk == Risk.HIGH:
        return "It is high risk."
    if request.kind == Kind.RECOVERY:
        return "An action gave no result, and someone must find out what happened."
    if request.original_arguments is not None:
        return "Its arguments were edited."
    if has_evidence(request):
        return "It comes with evidence, which Slack cannot show."
    if grave := [warning for warning in warnings if warning.code in _NEED_THE_CONSOLE]:
        return grave[0].text
    if revealing.conceals_something(request):
        return "Part of it is masked."
    if request.kind == Kind.QUESTION and not _is_simple(request.schema):
        return "Its answer takes a form that Slack cannot show."
    labels = list(choices_of(request))
    if early.quotes_input(request, labels):
        return "It quotes the run's input, in which nothing has been redacted yet."
    sizes = [size_of(text) for text in (request.summary, *details_of(request).values(), *labels)]
    if max(sizes) > TEXT_CHARACTERS or sum(sizes) > _ALL_CHARACTERS:
        return "It is too long for Slack to show whole."
    prose = [request.summary, request.reason, *request.held_because, request.on_behalf_of, request.agent]
    exact = [
        request.call_name,
        request.preview,
        *labels,
        *leaves([request.arguments, request.context]),
        *keys_in([request.arguments, request.context]),
    ]
    if any(map(hides_something, prose)) or any(hides_something(text, exact=True) for text in exact):
        return "It holds invisible characters or long blank stretches."
    return ""


def details_of(request: Request) -> dict[str, str]:
    """The texts under the summary, by their headings."""
    # As JSON, so that types and spaces show, and no value can pose as another argument.
    arguments = json.dumps(request.arguments, ensure_ascii=False, indent=2)
    if request.is_call:
        call = {
            "Exact call": f"{request.call_name}\n{arguments}",
            "Left out, so shown with their defaults": ", ".join(request.left_out),
        }
    else:
        call = {
            "Asked by the tool": request.call_name if request.source != Source.ASK else "",
            "Details": arguments if request.arguments else "",
        }
    beneficiary = (
        "" if request.on_behalf_of in ("", request.owner.username) else f" for {request.on_behalf_of}"
    )
    details = {
        **call,
        "Preview": request.preview,
        "Why it was held": "\n".join([request.reason, *request.held_because]).strip(),
        "Started by": f"{request.owner.username}{beneficiary}",
        "Context": json.dumps(request.context, ensure_ascii=False, indent=2) if request.context else "",
    }
    return {heading: text for heading, text in details.items() if text.strip()}


def choices_of(request: Request) -> dict[str, Any]:
    """A simple question's answers by their labels. Empty if it is answered with text."""
    if request.kind != Kind.QUESTION:
        return {}
    if request.schema == {"type": "boolean"}:
        return {"Yes": True, "No": False}
    return {choice: choice for choice in request.schema.get("enum", ())}


def escaped(text: str) -> str:
    """Slack reads `&`, `<` and `>` as markup unless they are written as entities."""
    return escape(text, quote=False)


def size_of(text: str) -> int:
    """Counted the longest way: escaped, and with two for a character such as an emoji."""
    return len(escaped(text).encode("utf-16-le", "replace")) // 2


def _is_simple(schema: dict[str, Any]) -> bool:
    """Text, yes or no, or one of a few texts. The tool has no checks of its own to run on these."""
    if schema in ({"type": "string"}, {"type": "boolean"}):
        return True
    choices = schema.get("enum")
    return (
        schema in ({"enum": choices}, {"type": "string", "enum": choices})
        and 0 < len(choices or ()) <= _CHOICES
        # A button would not show the spaces around its label.
        and all(isinstance(choice, str) and choice and choice == choice.strip() for choice in choices or ())
    )
