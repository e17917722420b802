"""Actions on one request: deciding it, previewing an edit, revealing masked values and reassigning it."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.shortcuts import render

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base.errors import Conflict, Invalid, invalid_field
from hitl_console.base.values import clean_text, storable
from hitl_console.core import access
from hitl_console.core.models import Kind, Request
from hitl_console.core.models.rules import Reach
from hitl_console.core.requests import proposals, revealing, tightening, warnings
from hitl_console.core.requests.deciding import Decision
from hitl_console.web.decorators import button
from hitl_console.web.forms import schema_forms
from hitl_console.web.forms.base import read_version
from hitl_console.web.presenters import editing


@button()
def decide(request: HttpRequest, actor: Actor, request_id: UUID) -> HttpResponse:
    item, data = access.get_request(actor, request_id), request.POST
    answer = schema_forms.answer_form(item) if item.kind == Kind.QUESTION else None
    action = "answer" if answer else data.get("action", "")
    if action != "deny" and revealing.must_reveal(actor, item):
        raise Conflict("reveal_first", "Part of this request is masked. Reveal it before you go on.")
    version = read_version(data.get("version", ""))
    must_be_warned = action != "deny" and "warned" in data and item.is_pending and version == item.version
    if must_be_warned:
        _require_warned(warnings.warnings_of(actor, item), data)
    remarks, errors = _read_remarks(data)
    ticked = data.getlist("standing") if action == "approve" else []
    # With both boxes ticked, the tool includes the call.
    reach = next((each.value for each in (Reach.TOOL, Reach.CALL) if each in ticked), "")
    with schema_forms.placing_errors(item, errors):
        decision = Decision(
            action=action,
            version=version,
            **remarks,
            arguments=schema_forms.edited_arguments(item, data) if action == "approve" else None,
            answer=answer.read(data) if answer else None,
            standing=bool(ticked) and not reach,
            for_session=reach,
        )
    # Outside the with block, so that an error is not blamed on an argument named feedback or note.
    if errors:
        raise Invalid("invalid", " ".join(errors.values()), fields=errors)
    with schema_forms.placing_errors(item):
        if must_be_warned and decision.arguments is not None:
            _require_warned(warnings.warnings_of_edit(actor, item, decision.arguments), data)
        typed = {name: storable(data.get(name, "")) for name in _input_names(item) if name in data}
        item = proposals.submit(actor=actor, request_id=request_id, decision=decision, typed=typed)
    return JsonResponse({"status": item.status, "keep_draft": item.is_being_checked})


def _read_remarks(data: QueryDict) -> tuple[dict[str, str], dict[str, str]]:
    """The feedback and the note, and what is wrong with either."""
    remarks, errors = {}, {}
    for name in ("feedback", "note"):
        try:
            remarks[name] = clean_text(data.get(name, ""), name)
        except Invalid as problem:
            errors.update(problem.fields)
    return remarks, errors


def _require_warned(current: list[warnings.RequestWarning], data: QueryDict) -> None:
    if missed := warnings.not_shown(current, " ".join(data.getlist("warned")).split()):
        news = " ".join(warning.text for warning in missed)
        raise Conflict("not_warned", f"Nothing was decided, because this is new: {news}")


def _input_names(item: Request) -> list[str]:
    keys = [key for field in schema_forms.fields_of(item) for key in (field.key, field.zone_key)]
    return [*keys, "feedback", "note", "standing"]


@button()
def compare(request: HttpRequest, actor: Actor, request_id: UUID) -> HttpResponse:
    """Show what approving with these edits would change. Nothing is saved."""
    item = access.get_request(actor, request_id)
    with schema_forms.placing_errors(item):
        edited = schema_forms.edited_arguments(item, request.POST)
        context = editing.comparison_context(actor, item, item.arguments if edited is None else edited)
    return render(request, "inbox/comparison.html", context)


@button()
def reveal(request: HttpRequest, actor: Actor, request_id: UUID) -> HttpResponse:
    return JsonResponse({"revealed": revealing.reveal(actor=actor, request_id=request_id).places})


@button(Role.ADMIN)
def reassign(request: HttpRequest, actor: Actor, request_id: UUID) -> HttpResponse:
    if "team" not in request.POST:
        raise invalid_field("team", "Choose a team.")
    item = tightening.reassign(actor=actor, request_id=request_id, team=request.POST["team"])
    return JsonResponse({"status": item.status})
