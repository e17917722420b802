from typing import Any

from django.apps import AppConfig
from django.db import connections
from django.db.models.signals import post_migrate


class CoreConfig(AppConfig):
    name = "hitl_console.core"

    def ready(self) -> None:
        from hitl_console.accounts.consent import subjects_changed
        from hitl_console.accounts.users import access_changed, teams_consulted
        from hitl_console.core.models.rules import requirement_changed
        from hitl_console.core.models.votes import votes_voided

        post_migrate.connect(_install_inbox_copy, sender=self)
        access_changed.connect(_follow_access)
        requirement_changed.connect(_bind_open_requests)
        votes_voided.connect(_start_stages_again)
        subjects_changed.connect(_void_overtaken_changes)
        teams_consulted.connect(_rules_read_teams)


def _follow_access(user: Any, **_: Any) -> None:
    # Late, so that a command which never touches a request starts without loading the rules.
    from hitl_console.core.requests import assignments, counting

    assignments.end_lapsed_of(user)
    for request in counting.count_again_for(user):
        assignments.end_if_lapsed(request)


def _start_stages_again(requests: Any, **_: Any) -> None:
    from hitl_console.core.requests import turns

    turns.start_again(requests)


def _bind_open_requests(rule: Any, **_: Any) -> None:
    from hitl_console.core.requests import rule_changes

    rule_changes.on_change(rule)


def _void_overtaken_changes(subjects: list[str], **_: Any) -> None:
    from hitl_console.core.models import Change

    if Change.objects.filter(raw_call__isnull=False).exists():
        from hitl_console.core.requests import changes

        changes.void_stale(subjects)


def _rules_read_teams(**_: Any) -> bool:
    from hitl_console.core.rules import loosening

    return loosening.any_reads_requester()


def _install_inbox_copy(using: str, **_: Any) -> None:
    from hitl_console.core.inbox import copy

    copy.install(connections[using])
