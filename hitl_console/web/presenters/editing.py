"""A call's arguments as rows that can be edited in place, and what an edit of them would send."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from hitl_console.accounts.actors import Actor
from hitl_console.base.secrecy import Secrets
from hitl_console.core import access, content, masking
from hitl_console.core.models import Request
from hitl_console.core.requests import editing, progress, stages, summaries, warnings
from hitl_console.core.rules import routing
from hitl_console.web.forms import schema_forms
from hitl_console.web.forms.schema_fields import Field
from hitl_console.web.rendering import diffs
from hitl_console.web.rendering.labels import json_type

_PLAIN_ROWS = 30


@dataclass(frozen=True)
class Row:
    name: str
    type: str
    field: Field | None
    value: Any = None
    # False for an optional argument that only an edit could add.
    is_given: bool = True


@dataclass(frozen=True)
class Arguments:
    rows: list[Row]
    # Those that are shown together as one value. None can be edited, or it would show its old value.
    rest: dict[str, Any]


def arguments_of(request: Request, fields: list[Field]) -> Arguments:
    by_name = {field.name: field for field in fields}
    rows: list[Row] = []
    rest = {}
    for name, value in request.arguments.items():
        if len(rows) < _PLAIN_ROWS or name in by_name or name in request.left_out:
            rows.append(Row(name, json_type(value), by_name.get(name), value))
        else:
            rest[name] = value
    absent = [field for field in fields if field.name not in request.arguments]
    return Arguments([*rows, *(Row(each.name, "optional", each, is_given=False) for each in absent)], rest)


def comparison_context(actor: Actor, request: Request, edited: dict[str, Any]) -> dict[str, Any]:
    """Return the context of inbox/comparison.html. Raises if the schema or a rule refuses the edit."""
    keys = {field.name: field.key for field in schema_forms.edit_fields(request)}
    context: dict[str, Any] = {
        "edits": [(keys[change.name], change) for change in diffs.changes(request.arguments, edited)],
        "headline": _headline(request, edited),
    }
    signed_in = replace(actor, may_approve_high_risk=True)
    if access.refusal(signed_in, request, "approve") is None and (
        edit := editing.check_edit(request, edited)
    ):
        after = copy(request)
        after.raw_arguments, after.raw_parsed = edit.raw_arguments, None
        stages.set_terms(after, edit.verdict.tighten(request.terms), routing.route_of(after).teams)
        for stage in after.stages:
            stage.status, stage.voters = stages.first_status(stage), []
        context["starts_with"] = any(each.turn for each in request.opened_stages) and progress.still_needed(
            after, only_now=True
        )
        context["warnings"] = warnings.warnings_of_edit(actor, request, edited)
        context["new_teams"] = [team for team in after.teams if team not in request.teams]
        context["new_quorum"] = (most := _most(after)) > _most(request) and most
        context["loses_vote"] = access.refusal(signed_in, after, "approve")
    return context


def _most(request: Request) -> int:
    return sum(need.min_approvals for need in request.needs)


def _headline(request: Request, edited: dict[str, Any]) -> str:
    """Made from masked parts. With the request's secrets, it would confirm a guess at one, off the record."""
    shown = copy(request)
    shown.summary_template = masking.scrub(request.summary_template, content.secrets_of(request))
    shown.before_edit = {"summary": request.summary, "preview": "", "arguments": request.arguments}
    return summaries.after_edit(shown, edited, Secrets())[0]
