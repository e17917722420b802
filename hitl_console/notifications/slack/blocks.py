"""Messages and dialogs, in Slack's Block Kit. Only our own words are ever sent as markup."""

from typing import Any

from hitl_console.base.hidden import hides_something
from hitl_console.core.models import ActionStatus, Kind, Request, RequestStatus, Vote
from hitl_console.core.requests import counting
from hitl_console.core.requests.warnings import RequestWarning, warnings_of
from hitl_console.notifications import early, links, messages
from hitl_console.notifications.sanitizing import sanitize
from hitl_console.notifications.slack import content, linking

Block = dict[str, Any]

# The id of a dialog's one input, and of the block around it.
INPUT = "text"

# Slack cuts a longer label short.
_LABEL_CHARACTERS = 24
_ENDINGS: dict[str, str] = {
    RequestStatus.EXPIRED: "Nobody decided in time.",
    RequestStatus.CANCELLED: "It was cancelled while it waited.",
}
_RESULTS: dict[str, str] = {
    ActionStatus.SUCCEEDED: "The action succeeded.",
    ActionStatus.FAILED: "The action failed.",
    ActionStatus.UNKNOWN: "Nobody knows how the action ended.",
    ActionStatus.SKIPPED: "This decision was not used.",
}


def message(request: Request, *, is_their_turn: bool = True) -> dict[str, Any]:
    """The arguments of chat.postMessage or chat.update that show the request as it is now."""
    warnings = warnings_of(None, request)
    obstacle = content.console_only(request, warnings)
    state = messages.NEEDS[request.kind] if request.is_pending else request.status.capitalize()
    brief = "Its content was erased" if request.erased_at else sanitize(early.summary_of(request), 150)
    blocks = [_note(f"*{state}*"), _text(brief if obstacle else request.summary)]
    if not request.erased_at:
        blocks.append({"type": "context", "elements": [_plain(" · ".join(messages.facts_of(request)))]})
    if not obstacle:
        blocks += _under_headings(content.details_of(request))
    if standing := _standing(request):
        blocks.append(_text(standing))
    if request.is_pending:
        blocks += _under_headings(
            {"Take care": "\n".join(each.text for each in warnings if each.text != obstacle)}
        )
        if obstacle:
            blocks.append(_text(f"Decide this in the console. {obstacle}"))
        else:
            blocks += _controls(request, warnings, is_their_turn)
    elif not obstacle:
        blocks += _under_headings(_replies(request))
    return {**words(f"{state}: {brief}"), "blocks": [*blocks, _note(_footer(request))]}


def words(text: str) -> dict[str, Any]:
    """A message's `text`. Beside blocks, it is what notifications show."""
    return {"text": content.escaped(text), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def dialog(request: Request, action: str, ticket: str) -> Block:
    """Asks for a denial's feedback, or for an answer."""
    is_denial = action == "deny"
    field = {
        "type": "input",
        "block_id": INPUT,
        "optional": is_denial,
        "label": _plain("Feedback for the agent" if is_denial else "Your answer"),
        "hint": _plain("The model reads it word for word, and it shows in the channel."),
        "element": {"type": "plain_text_input", "action_id": INPUT, "multiline": True},
    }
    return {
        **_modal("Deny" if is_denial else "Answer", [_text(request.summary), field]),
        "submit": _plain("Send denial" if is_denial else "Send answer"),
        "callback_id": action,
        "private_metadata": ticket,
    }


def notice(text: str) -> Block:
    return _modal("HITL Console", [_text(text)])


def _standing(request: Request) -> str:
    """The votes so far, or how it ended."""
    if request.is_pending:
        votes = (count := counting.leading(request, counting.cast_votes(request))).votes
        if votes and len(request.needs) > 1:
            needs = sanitize(counting.still_needed(request, count), 200)
            return f"Votes: {_voters(votes)}. It still needs {'a last vote' if count.is_complete else needs}."
        return f"{len(votes)} of {request.min_approvals} votes: {_voters(votes)}" if votes else ""
    if request.status in _ENDINGS:
        return _ENDINGS[request.status]
    deciders = request.decided_by.split(", ")
    names = _voters([vote for vote in counting.cast_votes(request) if vote.user.username in deciders])
    edits = "" if request.original_arguments is None else ", after an edit"
    verdict = f"{request.status.capitalize()} by {names or _shortened(request.decided_by)}{edits}."
    why = request.void_because if request.action_status == ActionStatus.SKIPPED else ""
    return " ".join(filter(None, (verdict, _RESULTS.get(request.action_status), sanitize(why, 300))))


def _voters(votes: list[Vote]) -> str:
    names = [vote.user.username + (" (by Slack)" if vote.via == linking.VIA else "") for vote in votes]
    return _shortened(", ".join(names))


def _replies(request: Request) -> dict[str, str]:
    labels = {choice: label for label, choice in content.choices_of(request).items()}
    answer = "" if request.answer is None else labels.get(request.answer, str(request.answer))
    replies = {"Answer": answer, "Feedback": request.feedback}
    return {
        heading: sanitize(text, 500) if hides_something(text) else _shortened(text)
        for heading, text in replies.items()
    }


def _controls(request: Request, warnings: list[RequestWarning], is_their_turn: bool) -> list[Block]:
    marks = ",".join(warning.mark for warning in warnings) or "plain"

    def button(label: str, action: str, **more: str) -> Block:
        value = f"{request.pk} {request.version} {marks}"
        return {"type": "button", "text": _plain(label), "action_id": action, "value": value, **more}

    labels = list(content.choices_of(request))
    if request.kind == Kind.APPROVAL:
        approve = [button("Approve", "approve", style="primary")] if is_their_turn else []
        buttons = [*approve, button("Deny…", "deny", style="danger")]
    elif not labels:
        buttons = [button("Answer…", "answer", style="primary")]
    elif all(content.size_of(label) <= _LABEL_CHARACTERS and label.isprintable() for label in labels):
        buttons = [button(label, f"choose {index}") for index, label in enumerate(labels)]
    else:
        return [
            {**_text(label), "accessory": button("Choose", f"choose {index}")}
            for index, label in enumerate(labels)
        ]
    return [{"type": "actions", "elements": buttons}]


def _footer(request: Request) -> str:
    link = f"<{links.request(request.pk)}|Open in the console>"
    if not (request.is_pending and request.expires_at):
        return link
    # Slack shows this in each reader's time zone.
    seconds, in_utc = int(request.expires_at.timestamp()), f"{request.expires_at:%b %d, %H:%M} UTC"
    return f"{link} · Expires <!date^{seconds}^{{date_short_pretty}} at {{time}}|{in_utc}>"


def _shortened(text: str) -> str:
    # Escaping makes a character five at most.
    limit = content.TEXT_CHARACTERS // 5
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def _under_headings(texts: dict[str, str]) -> list[Block]:
    return [
        block for heading, text in texts.items() if text for block in (_note(f"*{heading}*"), _text(text))
    ]


def _modal(title: str, blocks: list[Block]) -> Block:
    return {"type": "modal", "title": _plain(title), "close": _plain("Close"), "blocks": blocks}


def _note(markup: str) -> Block:
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": markup}]}


def _text(text: str) -> Block:
    # Without `expand`, Slack folds a long text away behind "Show more". It refuses an empty one.
    return {"type": "section", "text": _plain(text if text.strip() else "(empty)"), "expand": True}


def _plain(text: str) -> Block:
    return {"type": "plain_text", "text": content.escaped(text), "emoji": False}
