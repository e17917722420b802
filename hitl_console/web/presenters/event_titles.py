"""Says in a few words what each audit event records."""

from typing import Any

from django.template.defaultfilters import pluralize

from hitl_console.audit.models import Event
from hitl_console.base.values import changed_names
from hitl_console.core.history.records import is_persons_word
from hitl_console.web.rendering.labels import duration

# Any other kind reads well as it is, such as "Team added".
_TITLES = {
    "request.created": "Asked",
    "request.proposed": "Edit or answer sent for checking",
    "request.refused": "Edit or answer refused",
    "request.followed": "The requester wrote again",
    "request.rechecked": "Edit rechecked",
    "request.tightened": "Terms changed by a rule",
    "request.stage_opened": "Stage opened",
    "request.revealed": "Redacted values revealed",
    "action.interrupted": "Action cut off",
    "action.released": "Action not run, approval given back",
    "action.unknown": "Outcome not known",
    "action.substituted": "Other arguments ran than were approved",
    "action.late_result": "Late result, not used",
    "action.reported_late": "Result arrived late",
    "run.parked": "Run parked in the middle of a tool",
    "run.tool_reentered": "Tool started again from its first line",
    "run.reclaimed": "Run lost its worker",
    "user.signed_in": "Signed in",
    "user.signed_out": "Signed out",
    "user.sign_in_failed": "Sign-in failed",
    "user.reauthenticated": "Signed in again",
    "user.password_set": "Password set",
    "user.password_link_made": "Password link made",
    "user.second_factor_added": "Second factor added",
    "user.second_factor_refused": "Adding a second factor failed",
    "user.second_factor_removed": "Second factor removed",
    "user.second_factor_reset": "Second factor reset",
    "user.second_factor_required": "Second factor required",
    "user.second_factor_optional": "Second factor made optional",
    "user.recovery_codes_made": "Recovery codes made",
    "user.linked": "Single sign-on linked",
    "user.unlinked": "Single sign-on unlinked",
    "user.slack_linked": "Slack account linked",
    "user.slack_unlinked": "Slack account unlinked",
    "change.secret_collected": "Secret collected",
    "command.run": "Command run on the server",
    "destination.retried": "Deliveries retried",
    "data_key.added": "Data key added",
    "data.encrypted": "Stored data encrypted",
}
_STANDING = {"rule.created": "Standing approval given", "rule.deleted": "Standing approval withdrawn"}
# For each kind of change: the field that switches its subject, and what switching it off and on is called.
_SWITCHES = {
    "user.changed": ("active", "user deactivated", "user reactivated"),
    "rule.changed": ("enabled", "rule switched off", "rule switched on"),
}
_FIELDS = {"min_approvals": "approvals needed", "expires_in": "deadline"}


def title_of(event: Event) -> str:
    kind, outcome = event.kind, event.outcome.replace("_", " ")
    if kind == "request.voted":
        return f"Voted to {outcome}"
    if kind == "action.finished":
        return f"Action {'reported as ' if is_persons_word(event.actor, event.via) else ''}{outcome}"
    if kind == "action.interrupted" and not event.run_id:
        return "No result reported"
    if kind == "destination.tested":
        return f"Destination test {outcome}"
    if kind in _STANDING and (event.run_id or event.request_id):
        return _STANDING[kind]
    if kind in _SWITCHES and (change := _change(event)):
        return change.capitalize()
    return _TITLES.get(kind) or kind.removeprefix("request.").replace(".", " ").replace("_", " ").capitalize()


def subject_of(event: Event) -> str:
    """What the event is about, to show beside its title."""
    data = event.data or {}
    if event.kind == "request.reassigned" and "after" in data:
        return f"From {_value(data.get('before'), 'everyone')} to {_value(data['after'], 'everyone')}"
    if event.kind in _SWITCHES:
        changes = [
            f"{_field(name)} from {_value(before)} to {_value(after)}"
            for name, (before, after) in _changes(data).items()
            if name != _SWITCHES[event.kind][0]
        ]
        return f"{event.gist}: {'; '.join(changes)}" if changes else event.gist
    if event.kind == "request.stage_opened" and "needs" in data:
        return f"It now needs {data['needs']}"
    if event.kind == "request.tightened" and "needs" in data:
        return f"It now takes {data['needs']}, at {data['risk']} risk"
    if event.kind == "request.tightened" and "teams" in data:
        approvals, teams = data["min_approvals"], " and ".join(data["teams"]) or "any operator"
        return f"It now takes {approvals} approval{pluralize(approvals)} from {teams}, at {data['risk']} risk"
    return event.gist


def _change(event: Event) -> str:
    switch, off, on = _SWITCHES[event.kind]
    changes = _changes(event.data or {})
    if switch in changes:
        switched = on if changes[switch][1] else off
        return f"{switched} and changed" if len(changes) > 1 else switched
    if len(changes) == 1:
        return f"{event.kind.partition('.')[0]}’s {_field(*changes)} changed"
    return ""


def _changes(data: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    before, after = data.get("before"), data.get("after")
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return {}
    return {name: (before.get(name), after.get(name)) for name in changed_names(before, after)}


def _field(name: str) -> str:
    return _FIELDS.get(name, name.replace("_", " "))


def _value(value: Any, empty: str = "none") -> str:
    if isinstance(value, float):
        # Only a rule's deadline and escalation are floats. They are stored as seconds.
        return duration(value)
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    return empty if value in (None, "") else str(value)
