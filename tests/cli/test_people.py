import io

import pytest
from django.core.management import CommandError, call_command

from hitl_console.accounts import tokens, users

pytestmark = pytest.mark.databases("sqlite")


def command(*arguments):
    output = io.StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


def test_user_add_takes_repeated_flags_and_a_password_with_a_windows_line_end(database, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("a long password\r\n"))
    flags = ["--role", "Operator, requester", "--role", "auditor", "--team", "Finance", "--team", "legal"]
    command("user", "add", " Kim ", *flags, "--password-stdin")
    user = users.find_user("kim")
    assert user.roles == ["requester", "operator", "auditor"]
    assert [team.name for team in user.teams.all()] == ["finance", "legal"]
    assert user.check_password("a long password")


def test_user_add_without_a_password_prints_a_link(database):
    assert "/welcome/" in command("user", "add", "kim", "--role", "admin")
    assert not users.find_user("kim").has_usable_password()


def test_token_create_prints_only_a_token_which_a_role_narrows(cast):
    (token,) = command("token", "create", "ada", "--role", "requester").splitlines()
    assert tokens.authenticate(token).roles == {"requester"}


def test_token_create_takes_agents(cast):
    token = command("token", "create", "ada", "--agent", "Billing bot", "--agent", "a, b,BILLING BOT")
    actor = tokens.authenticate(token)
    assert (actor.agents, actor.roles) == (("Billing bot", "a", "b"), {"requester"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["user", "add", "olive", "--role", "admin"], "already exists"),
        (["user", "add", "kim", "--role", "boss"], "no role 'boss'"),
        (["token", "create", "nobody"], "no user 'nobody'"),
        (["token", "create", "rita", "--role", "operator"], "lacks the operator role"),
        (["token", "create", "olive", "--agent", "a"], "lacks the requester role"),
        (["token", "create", "ada", "--agent", "a", "--role", "admin"], "only the requester role"),
        (["token", "create", "ada", "--agent", ""], "name is empty"),
        (["token", "create", "ada", "--agent", "a" * 201], "limit is 200"),
        (["run", "--attach", "12"], "not a run's id"),
        (["run"], "either AGENT"),
    ],
)
def test_a_wrong_argument_is_named(cast, arguments, message):
    with pytest.raises(CommandError, match=message):
        command(*arguments)
