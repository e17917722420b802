"""Editing a request's arguments. An edit counts as its author's vote, and can only tighten the terms."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from hitl_console.accounts.actors import SYSTEM, Actor
from hitl_console.base.db import transaction
from hitl_console.base.errors import Invalid, invalid_field
from hitl_console.base.secrecy import Secrets
from hitl_console.base.values import changed_names, check_json, same_json
from hitl_console.core import content, masking
from hitl_console.core.actions import lifecycle as actions
from hitl_console.core.drafts import Draft
from hitl_console.core.events import record
from hitl_console.core.locks import Lease, lock_leased_run, request_in
from hitl_console.core.models import Request
from hitl_console.core.requests import (
    assignments,
    closing,
    counting,
    opening,
    precedent,
    restoring,
    schemas,
    stages,
    summaries,
)
from hitl_console.core.rules import policy, routing


@dataclass(frozen=True)
class Edit:
    """An edit that the request's JSON Schema and the rules accept."""

    raw_arguments: dict[str, Any]
    verdict: policy.Verdict


def check_edit(request: Request, submitted: dict[str, Any]) -> Edit | None:
    """None if the submitted arguments change nothing. Raises if they are refused."""
    check_json(submitted, "arguments")
    arguments = _merge(request, submitted)
    changed = changed_names(request.raw_arguments, arguments)
    if not changed:
        return None
    check_json(arguments, "arguments")
    secrets = content.secrets_of(request)
    for name in changed if request.run_id is None else ():
        # An agent that runs elsewhere is never told a redacted value, so it could not get this one.
        if masking.scrub(arguments.get(name), secrets.only_redacted, named_levels=0) != arguments.get(name):
            message = f"{name} would hold a redacted value, which the agent could not be told. Leave it out."
            raise invalid_field(name, message, "not_editable")
    if request.schema:
        schema = request.raw_texts.get("schema", request.schema)
        schemas.validate(arguments, schema, "arguments", before=request.raw_arguments, secrets=secrets)
    verdict = policy.judge_request(request, arguments)
    if rule := verdict.denied_by:
        raise invalid_field("arguments", f"The rule {rule.name!r} forbids these arguments.", "denied_by_rule")
    return Edit(arguments, verdict)


def apply_edit(request: Request, actor: Actor, edit: Edit) -> None:
    arguments, verdict, before = edit.raw_arguments, edit.verdict, request.arguments
    if request.original_arguments is None:
        request.original_arguments = before
    keep_texts(request)
    changed = set(changed_names(request.raw_arguments, arguments))
    request.left_out = [name for name in request.left_out if name not in changed]
    secrets = set_arguments(request, arguments)
    content.set_texts(request, *summaries.after_edit(request, _unmasked(request), secrets), secrets)
    request.version += 1
    request.stale = request.run_id is not None
    stages.set_terms(request, verdict.tighten(request.terms), routing.route_of(request).teams)
    request.rules += [rule for rule in content.applied_rules(request, verdict) if rule not in request.rules]
    closing.set_proposals(request, [])
    request.save()
    request.votes.update(void=True)
    counting.count_again(request)
    data = {"before": before, "after": request.arguments, "version": request.version, "rules": request.rules}
    record(
        "request.edited", actor, request, {"summary": request.summary, **data, "teams": list(request.teams)}
    )
    assignments.end_if_lapsed(request)


def describe_again(lease: Lease, request_id: UUID, version: int, draft: Draft) -> Request:
    with transaction():
        request = request_in(lock_leased_run(lease), request_id)
        if request.version == version and request.stale:
            describe(request, draft)
    return request


def describe(request: Request, draft: Draft) -> None:
    """After an edit, store the summary, preview, evidence and terms that the worker worked out again."""
    items = content.fill_again(request, draft)
    request.fingerprint = precedent.fingerprint_of(request)
    # A draft has a reason of its own only if an option failed. That explains why the risk rises.
    if (fault := content.shown(request, draft.reason)) not in request.reason:
        request.reason = f"{request.reason} {fault}".strip()
    request.stale, request.before_edit, request.raw_parsed = False, None, draft.parsed
    terms = policy.judge_again(request).tighten(request.terms.tightened(draft.terms))
    stages.set_terms(request, terms, routing.route_of(request).teams)
    request.save()
    counting.count_again(request)
    actions.follow_use_within(request)
    record("request.rechecked", SYSTEM, request, opening.description(request, items))
    assignments.end_if_lapsed(request)


def set_arguments(request: Request, raw_arguments: dict[str, Any]) -> Secrets:
    """Saves nothing. Gives the secrets that the request then has."""
    request.raw_arguments = raw_arguments
    secrets = content.secrets_of(request)
    request.arguments = masking.mask(raw_arguments, request.redact, secrets)
    request.fingerprint = precedent.fingerprint_of(request)
    return secrets


def keep_texts(request: Request) -> None:
    """No worker rewrites the texts of an agent that runs elsewhere, so they describe its first arguments."""
    if request.before_edit is None:
        texts = {name: request.raw_texts.get(name, getattr(request, name)) for name in ("summary", "preview")}
        is_first = request.run_id or request.version == 1
        request.before_edit = {
            **texts,
            "arguments": _unmasked(request) if is_first else request.original_arguments,
        }


def _unmasked(request: Request) -> dict[str, Any]:
    return masking.mask(request.raw_arguments, request.redact, content.own_redactions(request))


def _merge(request: Request, submitted: dict[str, Any]) -> dict[str, Any]:
    """The editor saw masked values, so whatever they left alone keeps its raw value."""
    arguments, editable = dict(request.raw_arguments), set(request.editable)
    properties = (request.schema or {}).get("properties", {})
    hides_nothing = same_json(request.arguments, arguments) and "schema" not in request.raw_texts
    if not hides_nothing and (moved := restoring.moved_between(submitted, request.arguments)) is not None:
        raise _unclear(moved)
    for name in changed_names(request.arguments, submitted):
        if name not in editable:
            if name in submitted:
                raise invalid_field(name, f"{name} cannot be edited.", "not_editable")
        elif name not in submitted:
            del arguments[name]
        else:
            value = submitted[name] if hides_nothing else _with_real_text(request, name, submitted[name])
            arguments[name] = schemas.with_declared_numbers(
                value, properties.get(name), arguments.get(name), request.schema
            )
    return arguments


def _with_real_text(request: Request, name: str, edited: Any) -> Any:
    if not masking.has_mask(edited):
        return edited
    if isinstance(edited, str) and edited in (choices := _masked_choices(request, name)):
        return choices[edited]
    real = request.raw_arguments.get(name)
    try:
        value = restoring.restore(edited, request.arguments.get(name), real)
    except restoring.Unclear:
        raise _unclear(name) from None
    masked = masking.mask({name: value}, (), content.secrets_of(request))
    credentials = masking.credentials_in({name: real})
    if masking.shown_in(masked, credentials) - masking.shown_in(edited, credentials):
        message = (
            f"After this edit, a masked value in {name} would no longer be recognised, and would show to "
            "everyone. Keep the name before it, or type the value in its place."
        )
        raise invalid_field(name, message, "not_editable")
    return value


def _unclear(name: str) -> Invalid:
    message = (
        f"{name} holds a redacted value, and after this edit it is not clear which one each {masking.MASK} "
        "stands for, so a secret could go to the wrong place. Leave each where it was, with the words "
        "around it, or type the value in its place."
    )
    return invalid_field(name, message, "not_editable")


def _masked_choices(request: Request, name: str) -> dict[str, Any]:
    """By label, the choices and the default of this argument. Its type may be among the definitions."""
    real, shown = (
        [schema.get("properties", {}).get(name), schema.get("$defs"), schema.get("definitions")]
        for schema in (request.raw_texts.get("schema", {}), request.schema or {})
    )
    return masking.values_behind(real, shown) if "schema" in request.raw_texts else {}
