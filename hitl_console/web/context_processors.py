"""Adds what base.html needs to the context of every template."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest

from hitl_console.accounts.models import Role
from hitl_console.web.http import get_actor

# The sidebar's groups. Each link is (label, path, icon, roles that see it). With no roles, everyone does.
_NAVIGATION: dict[str, list[tuple[str, str, str, tuple[str, ...]]]] = {
    "Work": [
        ("Inbox", "/", "inbox", ()),
        ("Runs", "/runs/", "runs", ()),
        ("Agents", "/agents/", "agent", ()),
    ],
    "Oversight": [
        ("History", "/history/", "history", (Role.AUDITOR, Role.OPERATOR)),
        ("Insights", "/insights/", "chart", (Role.AUDITOR, Role.OPERATOR)),
        ("Rules", "/rules/", "shield", (Role.AUDITOR, Role.OPERATOR)),
    ],
    "Settings": [
        ("People", "/people/", "people", (Role.AUDITOR,)),
        ("Destinations", "/destinations/", "bell", (Role.AUDITOR,)),
        ("Tokens", "/tokens/", "key", ()),
    ],
}


def navigation(request: HttpRequest) -> dict[str, Any]:
    """Provide the signed-in actor, and the sidebar links that their roles allow."""
    actor = get_actor(request)
    if actor is None:
        return {}
    section = "/" + request.path.split("/")[1].replace("requests", "")
    groups = {
        group: [
            {"label": label, "path": path, "icon": icon, "current": path.rstrip("/") == section.rstrip("/")}
            for label, path, icon, roles in links
            if not roles or actor.roles.intersection(roles)
        ]
        for group, links in _NAVIGATION.items()
    }
    if settings.HITL_DEMO_TOKEN:
        groups["Demo"] = [{"label": "Customer page", "path": "/shop/", "icon": "comment", "current": False}]
    return {"actor": actor, "navigation": [(group, links) for group, links in groups.items() if links]}
