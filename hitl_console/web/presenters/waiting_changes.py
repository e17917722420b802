"""What pages show of the changes that wait for a second admin."""

from typing import Any

from django.conf import settings
from django.template import Context

from hitl_console.accounts import consent, users
from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base.values import normalized
from hitl_console.core import access, second_admin
from hitl_console.core.models import Change, Request

_READ = "hitl.open_changes"


def about(context: Context, *parts: object) -> dict[str, Any]:
    """For a template tag: the open changes to this subject, and to the parts of it."""
    actor, once = context["actor"], context["request"].META
    if not actor.has(Role.AUDITOR):
        return {}
    if _READ not in once:
        once[_READ] = list(second_admin.open_for(actor)) if settings.HITL_SECOND_ADMIN else []
    subject = consent.subject_of(*(normalized(str(part)) for part in parts))
    found = [change for change in once[_READ] if change.subject.startswith(subject)]
    return {
        "changes": found,
        "is_on": settings.HITL_SECOND_ADMIN,
        "tells_setting": len(parts) == 1,
        "is_alone": lambda: settings.HITL_SECOND_ADMIN and len(users.active_admins()) < 2,
    }


def state_of(actor: Actor, request: Request) -> dict[str, Any]:
    """For a change's own pane."""
    change, is_author = Change.objects.get(pk=request.pk), access.is_author(actor, request)
    section, name, *_ = change.subject.split("/")
    return {
        # Read now and not stored, so that erasing that request leaves nothing of it here.
        "request": access.visible_requests(actor).filter(pk=name).first() if section == "requests" else None,
        "page": page_of(change.subject),
        "may_withdraw": is_author and request.is_pending,
        "secret_name": change.secret_name if change.secret else "",
        "may_collect": is_author,
    }


def page_of(subject: str) -> str:
    section, name, *_ = subject.split("/")
    return f"/{section}/{name}/" if section in ("requests", "runs") else f"/{section}/"
