"""A request's masked content: what pages, replies and events show of it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from hitl_console.base import limits
from hitl_console.base.secrecy import Secrets
from hitl_console.base.values import dump_json, storable
from hitl_console.core import masking, run_secrets
from hitl_console.core.drafts import Draft
from hitl_console.core.evidence import Item
from hitl_console.core.evidence import storage as evidence_storage
from hitl_console.core.models import Kind, Request, RequestStatus, Rule, Source
from hitl_console.core.rules import policy, routing

# Each finds the secrets that others covered in the one before.
_MOST_SEARCHES = 5


def fill(request: Request, draft: Draft) -> list[Item]:
    """Set the masked copies of a new request's content. Gives its evidence."""
    if request.run:
        run_secrets.note(request.run)
    secrets = secrets_of(request)
    request.arguments = masking.mask(draft.arguments, draft.redact, secrets)
    request.context = masking.scrub(request.raw_context, secrets, named_levels=0)
    request.transcript = masking.scrub_output(request.transcript, secrets)
    masking.mask_beneficiary(request, secrets)
    request.schema = masking.mask_schema(draft.schema, secrets)
    request.raw_texts = {} if request.schema == draft.schema else {"schema": draft.schema}
    # A reason may quote an error.
    request.reason = _fit(draft.reason, secrets.for_output)
    request.explanation = _fit(draft.explanation, secrets)
    request.summary_template = draft.summary_template
    set_texts(request, draft.summary, draft.preview, secrets)
    return evidence_storage.replace(request, draft.evidence, secrets)


def fill_again(request: Request, draft: Draft) -> list[Item]:
    """The same after an edit, for what a worker has worked out again."""
    request.raw_arguments = draft.arguments
    secrets = secrets_of(request)
    request.arguments = masking.mask(draft.arguments, request.redact, secrets)
    set_texts(request, draft.summary, draft.preview, secrets)
    return evidence_storage.replace(request, draft.evidence, secrets)


def secrets_of(request: Request, credentials: Collection[str] = ()) -> Secrets:
    if request.run is None:
        secrets = Secrets(own_redactions(request).redacted)
    else:
        secrets = run_secrets.of(request.run)
        if request.kind != Kind.RECOVERY and request.source != Source.ASK and _was_decided(request):
            secrets = replace(secrets, redacted=_unseen(request, secrets.redacted))
    calls = [request.raw_arguments, (request.before_edit or {}).get("arguments"), request.raw_answer]
    echoes = secrets.echoes.union(credentials, masking.credentials_in(calls))
    # One that the arguments show anyway must not go missing from a summary of them.
    if echoes:
        echoes -= masking.shown_in(masking.mask(request.raw_arguments, request.redact, secrets), echoes)
    return replace(secrets, echoes=echoes)


def own_redactions(request: Request) -> Secrets:
    """All that stays masked in a reveal, and for the token that asked."""
    return Secrets(frozenset(masking.secrets_in(request.raw_arguments, request.redact)), credentials=False)


def _unseen(request: Request, redacted: Collection[str]) -> frozenset[str]:
    """What people decided on stays in the record, even if a later call declares it a secret."""
    seen = [request.arguments, request.original_arguments]
    if request.source == Source.CONFIRM:
        seen += [request.summary, request.preview]
    own = own_redactions(request).redacted.intersection(redacted)
    others = set(redacted) - own
    for _ in range(_MOST_SEARCHES):
        if not (found := masking.shown_in(seen, others)):
            return own | others
        others -= found
    return own


def _was_decided(request: Request) -> bool:
    return request.status in (RequestStatus.APPROVED, RequestStatus.DENIED, RequestStatus.ANSWERED)


def unless_erased(request: Request, words: str) -> str:
    """For words that come in from outside. They may quote what was erased."""
    return "" if request.erased_at else words


def shown(request: Request, text: str) -> str:
    """Text about the request, fit to show: scrubbed, and cut with a notice if it is huge."""
    return text and _fit(text, secrets_of(request).for_output)


def _fit(text: str, secrets: Secrets) -> str:
    text = storable(masking.scrub(text, secrets))
    extra = len(text) - limits.ARGUMENT_BYTES
    return (
        text if extra <= 0 else f"{text[: limits.ARGUMENT_BYTES]}\n[{extra:,} more characters were not kept]"
    )


def set_texts(request: Request, summary: str, preview: str, secrets: Secrets) -> None:
    """Store the masked summary and preview, and keep the unmasked ones for a reveal."""
    own = own_redactions(request)
    request.summary, request.preview = _fit(summary, secrets), _fit(preview, secrets)
    request.raw_texts = {name: value for name, value in request.raw_texts.items() if name == "schema"}
    for name, text in (("summary", summary), ("preview", preview)):
        if (revealed := _fit(text, own)) != getattr(request, name):
            request.raw_texts[name] = revealed
    request.revealed_to = []


def set_feedback(request: Request, feedback: str) -> None:
    request.raw_feedback, request.feedback = feedback, shown(request, feedback)


def result(request: Request, result: Any, ran_with: Any = None) -> tuple[str, str | None]:
    """Text or any JSON, masked. Then, if that differs, as an outside agent reads its own result back."""

    also_redacted = masking.secrets_in(ran_with or {}, request.redact)

    def masked_with(secrets: Secrets) -> str:
        secrets = replace(secrets, redacted=secrets.redacted.union(also_redacted))
        # Before it becomes text, as JSON's escapes could keep a secret from matching.
        is_text = isinstance(result, str)
        return _fit(result if is_text else dump_json(masking.scrub(result, secrets, named_levels=0)), secrets)

    masked = masked_with(secrets_of(request, masking.credentials_in([ran_with])).for_output)
    real = masked if request.run_id else masked_with(own_redactions(request))
    return masked, None if real == masked else real


def applied_rules(
    request: Request, verdict: policy.Verdict, decider: Rule | None = None
) -> list[dict[str, Any]]:
    """The rules as the request shows them. Call this once its masked arguments are set."""
    if verdict.broken and request.has_masks:
        verdict = verdict.with_errors_only_from(request)
    return shown_rules(request, verdict.applied(decider))


def route_faults(request: Request, route: routing.Route) -> list[dict[str, Any]]:
    """The same for the routes whose errors left the request to admins."""
    is_left = not route.verdict.matched and any(stage.routed_to for stage in request.stages)
    return applied_rules(request, route.verdict) if is_left else []


def shown_rules(request: Request, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return entries and masking.scrub(entries, secrets_of(request))
