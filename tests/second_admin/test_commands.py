"""Commands on the server are trusted, and recorded."""

import io

import pytest
from django.core.management import CommandError, call_command

from hitl_console.audit import sealing
from hitl_console.cli.deploy_checks import check_deployment
from hitl_console.core.models import Change
from tests.second_admin.helpers import on_server
from tests.second_admin.test_what_waits import with_factor
from tests.web.helpers import ask, decide, events

pytestmark = pytest.mark.databases("sqlite")


def test_each_command_that_changes_something_acts_at_once_and_leaves_an_event(cast, tmp_path):
    decide(cast, ask(cast), "deny")
    with_factor(None)
    (file := tmp_path / "rules.yaml").write_text("rules:\n- {name: All, effect: allow}\n")
    for line, kind in {
        "user add kim --role admin": "user.added",
        "user link bob": "user.password_link_made",
        "user reset-second-factor olive": "user.second_factor_reset",
        "token create bob": "token.created",
        "agent pause support": "agent.paused",
        "agent resume support": "agent.resumed",
        f"rules apply {file}": "rule.created",
        "prune --erase-older-than 0": "content.erased",
        "restored": "database.restored",
    }.items():
        before = sealing.events().latest("seq").seq
        call_command(*line.split(), stdout=io.StringIO())
        assert sealing.events().filter(seq__gt=before, kind=kind, actor="shell").exists(), line
    assert not Change.objects.exists()


def test_djangos_own_commands_leave_an_event_or_are_refused(monkeypatch):
    from hitl_console.cli import main

    with pytest.raises(CommandError, match="user link"):
        call_command("changepassword", "bob")
    monkeypatch.setattr("sys.argv", ["hitl-console", "shell", "--no-imports", "-c", "pass"])
    # What it sets up for its own process must not reach the other tests.
    monkeypatch.setattr("os.environ", {})
    for name in ("django.setup", "gc.set_threshold", "hitl_console.base.logs.mask_output"):
        monkeypatch.setattr(name, lambda *_, **__: None)
    main.main()
    assert [(event.actor, event.data) for event in events("command.run")] == [("shell", {"name": "shell"})]


def test_the_deploy_check_warns_while_there_is_no_second_admin():
    assert "hitl.W009" not in [message.id for message in check_deployment()]
    on_server("bob", is_active=False)
    assert "hitl.W009" in [message.id for message in check_deployment()]
