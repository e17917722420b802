"""Our template tags and filters. They are built in, so templates need no `{% load %}`."""

import json
from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import islice
from typing import Any

from django import template
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from hitl_console.base.values import storable
from hitl_console.core.outside.pickup import is_left_waiting
from hitl_console.web.presenters import waiting_changes
from hitl_console.web.presenters.outcomes import action_note
from hitl_console.web.rendering import diffs, escaping, folding, line_diffs, links, tables
from hitl_console.web.rendering.inline import ago, badge, icon, line
from hitl_console.web.rendering.labels import as_text, dollars, duration, json_type
from hitl_console.web.rendering.results import readable

register = template.Library()

_MAX_ROWS = 30


@register.filter
def plain(value: Any, limit: int = 200) -> str:
    """Like `line`, but without markup, for use in a title, an attribute or an option."""
    return escaping.plain_start(str(value), limit)


@register.simple_tag
def text(value: Any, mono: bool = False) -> SafeString:
    """Show untrusted text of any length. Of a long text, only the start shows until it is expanded."""
    whole = "" if value is None else str(value)
    direction, style = ("ltr", "text mono") if mono else ("auto", "text")
    return _folded(whole, style, escaping.escape_text, direction)


@register.simple_tag
def preview(whole: str) -> SafeString:
    """Show a preview like any text, but with a unified diff's lines in colour."""
    if not diffs.is_unified(whole):
        return text(whole, mono=True)
    return _folded(whole, "text mono patch", diffs.coloured)


@register.simple_tag
def value(item: Any) -> SafeString:
    """Show one JSON value exactly, including whitespace and invisible characters."""
    return _folded(as_text(item, indent=2), "text mono", escaping.escape_value)


def _linked_value(item: Any) -> SafeString:
    """Like `value`, but each address in it whose host is in HITL_LINK_HOSTS can be followed."""
    if isinstance(item, str) and links.is_clickable(item):
        return links.anchor(item)
    return value(item) + SafeString("".join(map(links.anchor, links.clickable_in(item))))


@register.simple_tag
def link(url: str) -> SafeString:
    return links.anchor(url) if links.is_clickable(url) else value(url)


@register.simple_tag
def data(item: Any, linked: bool = False) -> SafeString:
    """Show a JSON object as a list of its keys, types and values. Show anything else as one value."""
    show = _linked_value if linked else value
    if not isinstance(item, dict) or not item:
        return show(item)
    rows = format_html_join(
        "",
        '<div><dt>{}<span class="type">{}</span></dt><dd>{}</dd></div>',
        ((value(name), json_type(held), show(held)) for name, held in islice(item.items(), _MAX_ROWS)),
    )
    if rest := dict(islice(item.items(), _MAX_ROWS, None)):
        rows += format_html("<div><dt>{} more</dt><dd>{}</dd></div>", f"{len(rest):,}", show(rest))
    return format_html('<dl class="data">{}</dl>', rows)


@register.simple_tag
def left_out_mark() -> SafeString:
    return format_html(" {}", badge("", "Left out: the default"))


register.simple_tag(line_diffs.render, name="line_diff")
register.simple_tag(tables.render, name="table")


@register.filter
def as_json(item: Any) -> str:
    return json.dumps(item, ensure_ascii=False)


@register.filter
def join_plain(words: Iterable[object], between: str = ", ") -> str:
    """Join without escaping. Django's `join` escapes, and `line` would then escape twice."""
    return between.join(map(str, words))


register.filter("stored", storable)
register.filter(json_type)
register.filter(duration)
register.filter(dollars)
register.filter(line)
register.filter(ago)
register.filter(is_left_waiting)
register.filter(readable)
register.simple_tag(action_note)
register.simple_tag(badge)
register.simple_tag(icon)
register.simple_tag(waiting_changes.state_of, name="change_of")
register.inclusion_tag("changes/notice.html", takes_context=True, name="waiting_changes")(
    waiting_changes.about
)
register.inclusion_tag("changes/badge.html", takes_context=True, name="waiting_badge")(waiting_changes.about)


@register.filter
def when(moment: datetime | None) -> str:
    """Show a date and time in UTC. times.js converts it to the viewer's time zone."""
    if not moment:
        return ""
    return format_html('<time datetime="{}">{}</time>', moment.isoformat(), f"{moment:%b %d, %Y, %H:%M} UTC")


@register.filter
def via(way: str) -> str:
    return "Slack" if way == "slack" else way


@register.filter
def thousands(number: int) -> str:
    return f"{number:,}"


def _folded(
    whole: str, style: str, escape: Callable[[str], SafeString], direction: str = "ltr"
) -> SafeString:
    def block(part: str) -> SafeString:
        return format_html('<div class="{}" dir="{}">{}</div>', style, direction, escape(part))

    if (start := folding.start_of(whole)) == whole:
        return block(whole)
    return folding.expandable(block(start), block(whole), f"{len(whole):,} characters")
