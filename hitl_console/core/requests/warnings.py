"""What a person should know before they decide a request. The pane, bulk, Slack and the terminal ask here."""

from collections.abc import Collection, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any
from uuid import UUID

from hitl_console.accounts.actors import Actor
from hitl_console.base import sql
from hitl_console.base.hidden import has_invisible
from hitl_console.base.values import digest, keys_in, leaves, same_json, whole_numbers
from hitl_console.core import access, evidence
from hitl_console.core.models import ActionStatus, Comment, Kind, Request, RequestStatus, Rule
from hitl_console.core.requests import counting, editing, later_messages, precedent, revealing, teamwork
from hitl_console.core.rules import policy

_QUOTED_COMMENTS = 3
_QUOTED_MESSAGES = 5
_QUOTED_CHARACTERS = 160
_RESULTS: dict[str, str] = {
    ActionStatus.SUCCEEDED: " Its action succeeded.",
    ActionStatus.FAILED: " Its action failed.",
    ActionStatus.RUNNING: " Its action is running.",
    ActionStatus.UNKNOWN: " Nobody knows yet whether it took effect.",
}

_FINDINGS = {"retry": "run it again", "mark_done": "it was done", "mark_failed": "it failed"}


class Code(StrEnum):
    MAY_HAVE_RUN = "may_have_run"
    RULE_DENIES = "rule_denies"
    CONFLICT = "conflict"
    LATER_MESSAGES = "later_messages"
    COMMENTS = "comments"
    IDENTICAL_APPROVED = "identical_approved"
    IDENTICAL_DENIED = "identical_denied"
    IDENTICAL_WAITING = "identical_waiting"
    ASSIGNED = "assigned"
    RULE_FAILED = "rule_failed"
    MASKED = "masked"
    INVISIBLE = "invisible"
    STALE = "stale"


_IDENTICAL: dict[str, Code] = {
    RequestStatus.APPROVED: Code.IDENTICAL_APPROVED,
    RequestStatus.DENIED: Code.IDENTICAL_DENIED,
}


@dataclass(frozen=True)
class RequestWarning:
    """`text` can quote people, so it must be shown as text."""

    code: Code
    # A few words, for where the sentence does not fit.
    label: str
    text: str
    # The identical request, if the viewer may open it.
    twin: Request | None = None
    # What makes it news again to someone who has read it, such as the id of the latest comment.
    revision: int = 0

    @property
    def mark(self) -> str:
        """A page or a message carries this, to say that it showed the warning."""
        return digest([self.code, self.revision])[:8]


def warnings_for(actor: Actor | None, requests: Iterable[Request]) -> dict[UUID, list[RequestWarning]]:
    """Each request's warnings, the gravest first, in a fixed number of queries, and a few for each recovery.

    With no actor they are for readers whose rights are unknown, as in a channel. They then quote nobody,
    name no rule or decider, and tell only of what the request's own team may see.
    """
    given = list(requests)
    pending = [request for request in given if request.is_pending]
    calls = [each for each in given if each.is_call and _may_still_run(each)]
    rules = _rules_for(calls)
    twins = precedent.twins_of(actor, pending)
    comments = teamwork.comments_on(actor, pending) if actor else {}
    assignees = teamwork.assignee_names(pending) if actor is None or access.sees_notes(actor) else {}
    messages = later_messages.in_brief(actor, pending)
    items = evidence.items_of_each(given)
    return {
        request.pk: [
            *_of_restore(request),
            *_of_rules(actor, request, rules),
            *_of_conflict(actor, request),
            *_of_messages(actor, request, messages),
            *_of_comments(actor, request, comments.get(request.pk, [])),
            *(_of_twin(actor, twin) for twin in twins.get(request.pk, [])),
            *_of_assignee(actor, request, assignees.get(request.assignee_id)),
            *_of_masking(actor, request),
            *_of_characters(actor, request, items.get(request.pk, [])),
            *_of_edits(request),
        ]
        for request in given
    }


def warnings_of(actor: Actor | None, request: Request) -> list[RequestWarning]:
    return warnings_for(actor, [request])[request.pk]


def warnings_of_edit(actor: Actor, request: Request, arguments: dict[str, Any]) -> list[RequestWarning]:
    """What approving with these arguments adds to the request's warnings. Raises if the edit is refused."""
    may_edit = access.refusal(replace(actor, may_approve_high_risk=True), request, "approve") is None
    if not (may_edit and request.is_pending and (edit := editing.check_edit(request, arguments))):
        return []
    after = copy(request)
    editing.set_arguments(after, edit.raw_arguments)
    # Otherwise an operator could test guesses at another person's masked value, by typing each one.
    types_no_secret = same_json(whole_numbers(after.arguments), whole_numbers(arguments))
    may_compare = types_no_secret or actor.user_id == request.owner_id
    twins = precedent.twins_of_unsaved(actor, after) if may_compare else []
    rules = _rules_for([request])
    known, found = (
        [*_of_rules(actor, each, rules), *_of_characters(actor, each, [])] for each in (request, after)
    )
    return [
        # Having read of the unedited call's twin is not having read of this one.
        *(replace(_of_twin(actor, twin), revision=twin.pk.int) for twin in twins),
        *not_shown(found, [each.mark for each in known]),
    ]


def not_shown(warnings: Iterable[RequestWarning], marks: Collection[str]) -> list[RequestWarning]:
    """Those that arose after a page or a message with these marks was made."""
    return [warning for warning in warnings if warning.mark not in marks]


def _rules_for(calls: list[Request]) -> list[Rule]:
    run_ids = [None, *{each.run_id for each in calls if each.run_id}]
    return sql.select(Rule, enabled=True, run_id=run_ids, session=None, order_by="id") if calls else []


def _may_still_run(request: Request) -> bool:
    return request.is_pending or request.is_unused


def _of_restore(request: Request) -> Iterator[RequestWarning]:
    if request.may_have_run and request.is_pending:
        text = "The database was restored from a copy, so this may have run already. Check that first."
        yield RequestWarning(Code.MAY_HAVE_RUN, "May have run already", text)


def _of_rules(actor: Actor | None, request: Request, rules: list[Rule]) -> Iterator[RequestWarning]:
    if not (request.is_call and _may_still_run(request)):
        return

    def named(rule: Rule) -> str:
        return f"The rule “{rule.name}”" if actor else "A rule"

    in_force = [rule for rule in rules if rule.run_id in (None, request.run_id)]
    verdict = policy.judge_again(request, in_force)
    if rule := verdict.denied_by:
        outcome = (
            "If it is approved as it is, its action will be refused."
            if request.is_pending
            else "Its action will be refused, although it was approved."
        )
        text = f"{named(rule)} now denies it. {outcome}"
        yield RequestWarning(Code.RULE_DENIES, "A rule denies it", text)
    # The worker also judged the call as its tool reads it, which can fail where this does not.
    failed = {rule.pk for rule, _ in verdict.broken} | {each["id"] for each in request.rules if each["error"]}
    if request.is_pending and (broken := [rule for rule in in_force if rule.pk in failed]):
        sentences = dict.fromkeys(f"{named(rule)} could not be evaluated for this call." for rule in broken)
        yield RequestWarning(Code.RULE_FAILED, "A rule could not be evaluated", " ".join(sentences))


def _of_conflict(actor: Actor | None, request: Request) -> Iterator[RequestWarning]:
    if sides := counting.conflict_in(request):
        said = [
            f"“{_FINDINGS[action]}”"
            + (f" ({', '.join(vote.user.username for vote in votes)})" if actor else "")
            for action, votes in sides.items()
        ]
        way_out = "Only matching votes add up, and a voter may change theirs."
        text = f"The votes conflict: {' against '.join(said)}. {way_out}"
        yield RequestWarning(Code.CONFLICT, "Votes conflict", text)


def _of_messages(
    actor: Actor | None, request: Request, by_run: dict[UUID, list[later_messages.Message]]
) -> Iterator[RequestWarning]:
    if not (request.run_id and request.is_pending) or request.for_requester:
        return
    if messages := by_run.get(request.run_id):
        quotes = [
            describe_message(each.text and " ".join(later_messages.cut(each.text).split()))
            for each in messages
        ]
        if (earlier := len(quotes) - _QUOTED_MESSAGES) > 0:
            quotes[:earlier] = [f"Read the {earlier} message{'s' * (earlier > 1)} before these too."]
        label = f"{len(messages)} later message{'s' * (len(messages) > 1)}"
        text = "\n".join(quotes) if actor else "The requester has written again since."
        yield RequestWarning(Code.LATER_MESSAGES, label, text, revision=messages[-1].run_id.int)


def describe_message(text: str | None) -> str:
    if text is None:
        return "The requester wrote again later, in a turn that is not for your teams."
    return f"The requester wrote later: “{text}”"


def _of_comments(actor: Actor | None, request: Request, comments: list[Comment]) -> Iterator[RequestWarning]:
    if actor is None:
        # The requester who answers it must not learn of comments.
        if request.is_pending and request.comment_count and not request.for_requester:
            yield RequestWarning(Code.COMMENTS, "Comments", "A colleague has commented on it.")
    elif others := [comment for comment in comments if comment.user_id != actor.user_id]:
        quotes = [f"{each.user.username} commented: “{_brief(each.text)}”" for each in others]
        if (earlier := len(quotes) - _QUOTED_COMMENTS) > 0:
            quotes[:earlier] = [f"Read the {earlier} earlier comment{'s' * (earlier > 1)} too."]
        label = f"{len(others)} comment{'s' * (len(others) > 1)}"
        yield RequestWarning(Code.COMMENTS, label, "\n".join(quotes), revision=others[-1].pk)


def _brief(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _QUOTED_CHARACTERS else f"{line[:_QUOTED_CHARACTERS]}…"


def _of_twin(actor: Actor | None, twin: Request) -> RequestWarning:
    if twin.is_pending:
        code, label, text = Code.IDENTICAL_WAITING, "waiting", "An identical call is also waiting."
    else:
        how = f"by {twin.decided_by}.{_RESULTS.get(twin.action_status, '')}" if actor else "in the last day."
        code, label, text = _IDENTICAL[twin.status], twin.status, f"An identical call was {twin.status} {how}"
    return RequestWarning(code, f"Identical call {label}", text, twin if actor else None)


def _of_assignee(actor: Actor | None, request: Request, name: str | None) -> Iterator[RequestWarning]:
    if name and request.is_pending and (actor is None or actor.user_id != request.assignee_id):
        text = f"It is assigned to {name}."
        yield RequestWarning(Code.ASSIGNED, f"Assigned to {name}", text, revision=request.assignee_id or 0)


def _of_masking(actor: Actor | None, request: Request) -> Iterator[RequestWarning]:
    if request.is_pending and not _has_revealed(actor, request) and revealing.conceals_something(request):
        yield RequestWarning(
            Code.MASKED, "Partly masked", "Part of it is masked, and must be revealed first."
        )


def _has_revealed(actor: Actor | None, request: Request) -> bool:
    return actor is not None and actor.user_id in request.revealed_to


def _of_characters(
    actor: Actor | None, request: Request, items: list[evidence.Item]
) -> Iterator[RequestWarning]:
    prose: list[Any] = [request.summary, request.preview, request.reason, request.on_behalf_of, request.agent]
    values: list[Any] = [request.call_name, request.arguments, request.context]
    for item in items:
        (prose if item["type"] == "text" else values).append(item | {"title": ""})
        prose.append(item.get("title", ""))
    if request.kind == Kind.QUESTION:
        prose.append(request.schema)
    if _has_revealed(actor, request):
        prose.append(request.raw_texts)
        values.append(revealing.concealed_arguments(request))
    exact = [*leaves(values), *keys_in(values)]
    if any(map(has_invisible, leaves(prose))) or any(has_invisible(text, exact=True) for text in exact):
        text = "It holds invisible or direction-changing characters."
        yield RequestWarning(Code.INVISIBLE, "Invisible characters", text)


def _of_edits(request: Request) -> Iterator[RequestWarning]:
    if request.stale and request.is_pending:
        behind = "A worker has yet to check the call again."
    elif request.original_arguments is not None and request.before_edit is None and not request.run_id:
        behind = "The summary and preview still describe what the agent first asked."
    elif request.has_stale_evidence and request.is_pending:
        behind = "The evidence was made before that."
    else:
        return
    yield RequestWarning(Code.STALE, "Stale after an edit", f"The arguments were edited. {behind}")
