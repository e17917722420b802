"""A request from an agent that runs elsewhere."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import Any

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base import clock, limits, sql
from hitl_console.base.db import transaction
from hitl_console.base.errors import invalid_field
from hitl_console.base.secrecy import Secrets
from hitl_console.base.values import (
    check_json,
    clean_name,
    clean_text,
    digest,
    dump_json,
    storable,
    whole_numbers,
)
from hitl_console.core import masking
from hitl_console.core.drafts import Draft
from hitl_console.core.evidence import Item
from hitl_console.core.models import (
    ActionStatus,
    Kind,
    OutsideTool,
    Rejoining,
    Request,
    Source,
)
from hitl_console.core.outside import claims
from hitl_console.core.requests import opening, schemas, summaries
from hitl_console.core.terms import Terms

_MOST_SECRETS = 1000


def ask(
    *,
    actor: Actor,
    terms: Terms,
    kind: str = Kind.APPROVAL,
    tool: str = "",
    arguments: dict[str, Any] | None = None,
    activity: str = "",
    agent: str = "",
    schema: dict[str, Any] | None = None,
    context: dict[str, Any] | None = None,
    transcript: Sequence[Mapping[str, str]] = (),
    on_behalf_of: str = "",
    summary: str = "",
    preview: str = "",
    evidence: Sequence[Item] = (),
    editable: bool | Collection[str] = True,
    redact: Collection[str] = (),
    left_out: Collection[str] = (),
    rejoin: bool = False,
    needs_named_rule: bool = False,
    claim: str = "",
    trace_headers: Mapping[str, str] | None = None,
) -> Request:
    """With `rejoin`, give back the request of the same call if its caller has yet to learn its outcome.

    With a `claim`, start the action too if a rule approves it. Call `restores.notice` first.

    `evidence` comes from `evidence.clean`, which can be slow, so call that outside any transaction.
    """
    is_question, arguments = kind == Kind.QUESTION, arguments or {}
    actor.require(Role.REQUESTER, "Asking a question" if is_question else "Asking for an approval")
    assert actor.user_id is not None
    is_unnamed = not (agent or actor.agents)
    agent = actor.acting_as(clean_name(agent, "agent"), default=actor.name)
    check_json(arguments, "arguments")
    check_json(context or {}, "context")
    if schema is not None:
        _check_schema(schema, of_arguments=not is_question)
    known = {*arguments, *(schema or {}).get("properties", ())}
    _check_names("redact", redact, known)
    _check_names("left_out", left_out, set(arguments))
    _check_names("editable", () if isinstance(editable, bool) else editable, known)

    tool, activity = clean_name(tool, "tool", required=not is_question), clean_name(activity, "activity")
    secrets = masking.secrets_in(arguments, redact)
    if len(secrets) > _MOST_SECRETS:
        message = (
            f"The redacted arguments hold over {_MOST_SECRETS:,} texts to hide. Send a reference instead."
        )
        raise invalid_field("redact", message, "redact_too_large")
    # Credentials are masked when the summary is stored, so that a reveal can show them.
    unmasked = masking.mask(arguments, redact, Secrets(frozenset(secrets), credentials=False))
    template = clean_text(summary, "summary", required=is_question)
    draft = Draft(
        source=Source.ASK if is_question else Source.EXTERNAL,
        summary=summaries.fill_for_caller(template, unmasked) or ".".join(filter(None, (tool, activity))),
        summary_template=template,
        terms=terms,
        tool=tool,
        activity=activity,
        arguments=arguments,
        schema=(schema or {"type": "string"}) if is_question else schema,
        # Checked, but kept as it came: the indentation of a diff matters.
        preview=preview if clean_text(preview, "preview") else "",
        evidence=evidence,
        reason=f"{actor.name} asked through the API, for an agent that runs elsewhere.",
        editable=False if is_question else editable,
        redact=list(dict.fromkeys(redact)),
        left_out=list(dict.fromkeys(left_out)),
    )
    request = Request(
        owner_id=actor.user_id,
        asking_tokens=[actor.token_id],
        on_behalf_of=clean_name(on_behalf_of, "on_behalf_of"),
        agent=agent,
        mcp_server=tool if is_unnamed and activity and _is_from_gateway(context or {}) else "",
        needs_named_rule=needs_named_rule,
        raw_context=context or {},
        transcript=_clean_transcript(transcript),
    )
    if rejoin:
        names = [request.owner_id, request.agent, tool, activity]
        call = [*names, whole_numbers(arguments), request.raw_context, request.on_behalf_of, draft.redact]
        masked = whole_numbers(masking.mask(arguments, redact, secrets))
        rejoining = Rejoining(request=request, key=digest([*names, masked]), digest=digest(call))
    with transaction():
        if rejoin and (earlier := _to_rejoin(rejoining, terms.use_within)):
            return earlier
        _list_tool(request, tool, activity)
        opening.open_request(request, draft, actor, trace_headers)
        if rejoin:
            sql.insert([rejoining])
        if claim:
            claims.start_at_once(request, actor, claim)
    return request


def _to_rejoin(asked: Rejoining, use_within: timedelta | None) -> Request | None:
    """Digests are encrypted, so they are compared here, and no unique index can stop two that race."""
    sql.lock_digest(asked.key)
    alike = Rejoining.objects.filter(key__in=[asked.key, ""], request__owner=asked.request.owner_id)
    alike = alike.exclude(request__action__status=ActionStatus.RUNNING)
    if use_within:
        # The earlier call may have set no such time, and a denial has none.
        alike = alike.exclude(request__decided_at__lte=clock.now() - use_within)
    for request_id, its_digest in alike.order_by("request__created_at").values_list("pk", "digest"):
        if its_digest == asked.digest and not (found := Request.objects.get(pk=request_id)).is_too_old_to_use:
            return found
    return None


def _is_from_gateway(context: dict[str, Any]) -> bool:
    """Every release of `hitl-client mcp` marks its calls with this digest of the server's command."""
    return bool(re.fullmatch("[0-9a-f]{12}", str(context.get("server"))))


def _list_tool(request: Request, tool: str, activity: str) -> None:
    """Keep the Agents page's list of outside tools."""
    names = {"owner_id": request.owner_id, "agent": request.agent, "tool": tool, "activity": activity}
    latest = {"last_asked_on": clock.now().date(), "needs_named_rule": request.needs_named_rule}
    if not sql.first(OutsideTool, **names, **latest, only="id"):
        sql.insert([OutsideTool(**names, **latest)], unique=list(names), or_update=list(latest))


def _clean_transcript(transcript: Sequence[Mapping[str, str]]) -> list[dict[str, str]]:
    if len(transcript) > limits.TRANSCRIPT_MESSAGES:
        message = f"The transcript has over {limits.TRANSCRIPT_MESSAGES:,} messages. Send the latest ones."
        raise invalid_field("transcript", message, "transcript_too_large")
    # A model's text can hold what no database can store, and that must not stop the request.
    messages = [
        {"role": clean_name(each["role"], "transcript", required=True), "text": storable(each["text"])}
        for each in transcript
    ]
    check_json(messages, "transcript")
    return messages


def _check_schema(schema: dict[str, Any], *, of_arguments: bool) -> None:
    check_json(schema, "schema")
    # Checking a schema takes about half a millisecond for each of its parts.
    if len(dump_json(schema)) > limits.TEXT_CHARACTERS:
        message = f"The schema is over the limit of {limits.TEXT_CHARACTERS:,} characters."
        raise invalid_field("schema", message, "schema_too_large")
    if "draft-03" in str(schema.get("$schema")):
        raise invalid_field("schema", "The schema must be of draft 4 or later.")
    try:
        schemas.check_schema(schema)
    except (ValueError, OverflowError, RecursionError) as error:
        # jsonschema lets these through from a malformed address or a pattern that Python cannot compile.
        raise invalid_field("schema", f"The schema is not valid JSON Schema: {error}") from None
    if of_arguments and schema.get("type", "object") != "object":
        raise invalid_field("schema", 'The schema describes the arguments, so its type must be "object".')


def _check_names(option: str, names: Collection[str], known: set[str]) -> None:
    # A misspelt name in `redact` would otherwise show the secret to everyone.
    if unknown := [name for name in names if name not in known]:
        raise invalid_field(option, f"{option} names {unknown[0][:100]!r}, which is not an argument.")
