"""Small pieces of HTML that go within a line."""

from datetime import datetime, timedelta
from functools import cache
from typing import Any

from django.templatetags.static import static
from django.utils.html import format_html
from django.utils.safestring import SafeString

from hitl_console.base import clock
from hitl_console.web.rendering import escaping
from hitl_console.web.rendering.labels import duration

_TONES = {
    "good": ("approved", "approve", "answered", "answer", "succeeded", "allow", "alive", "delivered"),
    "bad": ("denied", "deny", "failed", "high"),
    "warn": ("pending", "waiting", "unknown", "require", "medium"),
    "info": ("running", "queued", "route"),
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words}


def line(value: Any, limit: int = 200) -> SafeString:
    """Show untrusted text on one line, ending in an ellipsis if it is over the limit."""
    text = "" if value is None else str(value)
    return SafeString(f"<bdi>{escaping.escape_text(text[:limit])}{'…' * (len(text) > limit)}</bdi>")


def badge(word: str, label: str = "") -> SafeString:
    """Show a status, outcome, effect or risk as a coloured badge."""
    label = label or word.replace("_", " ").capitalize()
    return format_html('<span class="badge {}">{}</span>', _TONE_OF.get(word, ""), label)


@cache
def icon(name: str) -> SafeString:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("icons.svg"), name
    )


def ago(moment: datetime | None) -> str:
    """Show a relative time, such as `5m ago` or `in 2h`. times.js keeps it up to date."""
    if not moment:
        return ""
    gap = moment - clock.now()
    rough = duration(abs(gap)).split()[0]
    past = "just now" if -gap.total_seconds() < 60 else f"{rough} ago"
    label = f"in {rough}" if gap > timedelta() else past
    return SafeString(f'<time datetime="{moment.isoformat()}" data-relative>{label}</time>')
