from typing import Any

from django.apps import AppConfig
from django.db import connections
from django.db.models.signals import post_migrate


class CoreConfig(AppConfig):
    name = "hitl_console.core"

    def ready(self) -> None:
        from hitl_console.accounts.users import access_changed
        from hitl_console.core.models.rules import requirement_changed

        post_migrate.connect(_install_inbox_copy, sender=self)
        access_changed.connect(_follow_access)
        requirement_changed.connect(_bind_open_requests)


def _follow_access(user: Any, **_: Any) -> None:
    # Late, so that a command which never touches a request starts without loading the rules.
    from hitl_console.core.requests import assignments, counting

    assignments.end_lapsed_of(user)
    counting.count_again_for(user)


def _bind_open_requests(rule: Any, **_: Any) -> None:
    from hitl_console.core.requests import rule_changes

    rule_changes.on_change(rule)


def _install_inbox_copy(using: str, **_: Any) -> None:
    from hitl_console.core.inbox import copy

    copy.install(connections[using])
