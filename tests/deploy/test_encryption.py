"""Encryption at rest: what a dump shows, keys that are wrong, and changing keys."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from io import StringIO
from unittest.mock import Mock, patch

import pytest
from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.db import connection
from django.test import Client, override_settings

from hitl_console.audit.verify import verify
from hitl_console.base import clock, encryption, environment
from hitl_console.base.fields import Encrypted
from hitl_console.base.values import digest
from hitl_console.cli import encrypting, processes
from hitl_console.cli.management.commands.up import Command as UpCommand
from hitl_console.core import data_keys, evidence
from hitl_console.core.models import DataKey, Request, Run
from hitl_console.core.outside import claims
from hitl_console.notifications import destinations
from tests.accounts.helpers import CHALLENGE, add_app, with_password
from tests.support import commands
from tests.support.engine import decide, do, refund, start_puppet
from tests.support.evidence import text
from tests.support.ports import free_port
from tests.support.waiting import wait_for_request, wait_for_status
from tests.web.helpers import ask, client_of, events, is_signed_in, tables_holding

OLD, NEW = "o" * 32, "n" * 32
CARD = "4111-2222-3333"
sqlite_only = pytest.mark.databases("sqlite")


@contextmanager
def keys(*listed, file=None):
    with override_settings(HITL_DATA_KEYS=list(listed), HITL_DATA_KEY_FILE=file):
        yield


def id_of(key):
    with keys(key):
        return encryption.current_key_id()


def encrypt(*arguments):
    said = StringIO()
    call_command("encrypt", *arguments, stdout=said)
    return said.getvalue()


def fill(engine):
    """The card goes everywhere that a secret can. Gives a run's waiting request."""
    gate = {"redact": ["card"], "evidence": [text(f"Card {CARD}")], "summary": f"Charge {CARD}"}
    script = [do("lookup", text=CARD), refund(card=CARD), refund(60, order=CARD)]
    first = engine.ask(*script, gate=gate, input=f"Use {CARD}", context={"card": CARD})
    run = engine.decide(first, arguments={**first.arguments, "amount": 40}, feedback=f"Not {CARD}").run
    items = evidence.clean([text(CARD)])
    ask(engine.cast, {"card": CARD}, redact=["card"], summary=f"Pay {CARD}", evidence=items, rejoin=True)
    url = f"https://hooks.example/{CARD}"
    destinations.add_destination(
        actor=engine.cast.actor("ada"), medium="webhook", name="Hook", url=url, topics=["requests"]
    )
    return engine.request(run)


def test_a_dump_shows_no_redacted_value_and_no_digest_to_test_a_guess_against(engine):
    waiting = fill(engine)
    assert tables_holding(CARD) >= {"core_run", "core_request", "core_step", "notifications_destination"}
    assert tables_holding(CARD, with_key=False) == set()
    call = digest(["Shop.refund", refund(card=CARD)["args"]])
    assert (tables_holding(call), tables_holding(call, with_key=False)) == (
        {"core_request", "core_step"},
        set(),
    )
    assert engine.decide(waiting).run.status == "succeeded"


def test_every_raw_or_secret_column_is_encrypted():
    for model in apps.get_models():
        for field in model._meta.concrete_fields:
            if re.match("raw_|secret_(?!hash|name)|secrets|budget_secret", field.name):
                assert isinstance(field, Encrypted), field


@sqlite_only
def test_text_that_looks_encrypted_comes_back_as_it_was(engine):
    with keys(NEW):
        pasted = encryption.encrypt("Hello")
    with keys(OLD):
        for typed in (pasted, "$hitl-encrypted$$x", "ünï 🙂", "{}"):
            assert engine.start("Hello.", input=typed).raw_input == typed
        # As a console with no key stored it.
        assert encryption.decrypt(f"$hitl-encrypted$${pasted}") == pasted


def test_existing_rows_are_encrypted_then_rotated_and_an_interrupted_command_goes_on(engine, monkeypatch):
    monkeypatch.setattr(encrypting, "_BATCH", 2)
    monkeypatch.setattr(encrypting, "_POLL_SECONDS", 0)
    # As an earlier version did with no key.
    with keys(), patch.object(encryption, "encrypt", str):
        DataKey.objects.create(pk=encryption.NO_KEY, used_at=clock.now())
        waiting = fill(engine)
        with pytest.raises(CommandError, match="no key to encrypt with"):
            encrypt()
    engine.advance(minutes=1)
    with keys(OLD):
        assert not encrypt("--check").endswith(": 0.\n")
        assert "Requests: 3 of 3" in encrypt()
        assert encrypt("--check").endswith(": 0.\n")
        assert (tables_holding(CARD, with_key=False), encrypt()[:16]) == (set(), "Encrypted 0 rows")
    engine.advance(minutes=1)
    with keys(NEW, OLD):
        with pytest.raises(KeyboardInterrupt):
            encrypting.encrypt_all(Mock(side_effect=[None, KeyboardInterrupt]))
        assert all(tables_holding(encryption.start_for(id_of(key)), with_key=False) for key in (OLD, NEW))
        with keys(NEW), pytest.raises(CommandError, match=f"key {id_of(OLD)}, which HITL_DATA_KEY does not"):
            encrypt()
        assert "Only earlier backups need" in encrypt()
    with keys(NEW):
        data_keys.register()
        assert tables_holding(encryption.start_for(id_of(OLD)), with_key=False) == set()
        outside = Request.objects.get(run=None)
        assert ask(engine.cast, {"card": CARD}, redact=["card"], rejoin=True) == outside
        assert engine.decide(waiting).run.status == "succeeded"
        assert (events("data.encrypted")[-1].data["retired"], verify().fault) == ([id_of(OLD)], "")


@sqlite_only
def test_second_factors_move_to_the_new_key_and_need_the_old_one_until_then(engine):
    with keys(OLD):
        data_keys.register()
        app = add_app(with_password("olive"))
    engine.advance(minutes=1)
    with keys(NEW), pytest.raises(CommandError, match="does not list"):
        encrypt()
    with keys(NEW, OLD):
        assert "Encrypted 2 rows" in encrypt()
    with keys(NEW):
        olive = with_password("olive")
        olive.post(CHALLENGE, {"code": app.codes[0]})
        assert is_signed_in(olive)


@sqlite_only
def test_calls_that_differ_only_in_a_redacted_value_do_not_rejoin_and_older_rows_still_do(cast):
    first, second = (ask(cast, {"pin": pin}, redact=["pin"], rejoin=True) for pin in ("1234", "5678"))
    assert first != second
    Request.objects.filter(pk=second.pk).update(key="")
    assert [ask(cast, {"pin": pin}, redact=["pin"], rejoin=True) for pin in ("1234", "5678")] == [
        first,
        second,
    ]


@sqlite_only
def test_encrypt_refuses_while_a_process_writes_with_another_key(cast, monkeypatch):
    monkeypatch.setattr(encrypting, "time", Mock(monotonic=Mock(side_effect=range(0, 1000, 10))))
    with keys(OLD):
        data_keys.register()
    with keys(NEW, OLD):
        with pytest.raises(CommandError, match=f"A running process stores data with the key {id_of(OLD)}"):
            encrypt()
        with pytest.raises(CommandError, match="does not use the first key"):
            call_command("run", "--list")
    assert [key.pk for key in DataKey.objects.all()] == [id_of(OLD)]


@sqlite_only
def test_a_key_that_was_listed_by_mistake_and_never_used_can_be_dropped(engine):
    with keys(OLD):
        data_keys.register()
    engine.advance(minutes=1)
    with keys(NEW):
        with pytest.raises(encryption.Unreadable):
            data_keys.register()
        encrypt()
        data_keys.register()


def test_a_process_without_the_key_says_so_everywhere_and_changes_nothing(engine, cast, tmp_path):
    with keys(OLD):
        data_keys.register()
        request = decide(cast.actor("olive"), engine.ask())
    token, olive = cast.token("olive"), client_of(cast.user("olive"))
    olive.raise_request_exception = False
    for listed, file, cause in [
        ([NEW], None, "HITL_DATA_KEY does not list"),
        ([], tmp_path / "k", "k is missing"),
    ]:
        with keys(*listed, file=file):
            for command in (["worker"], ["run", "--list"], ["prune"], ["encrypt", "--check"]):
                with pytest.raises(CommandError, match=cause):
                    call_command(*command)
            assert Client().get("/readyz").json()["database"] == "missing data key"
            reply = Client().get(
                f"/api/v1/requests/{request.pk}", headers={"Authorization": f"Bearer {token}"}
            )
            assert (reply.status_code, reply.json()["code"]) == (503, "data_unreadable")
            page = olive.get(f"/requests/{request.pk}/")
            assert (page.status_code, "HITL_DATA_KEY" in page.text) == (503, True)
            assert verify().fault == ""
    with keys(OLD):
        engine.work()
        assert Run.objects.get().status == "succeeded"


@sqlite_only
def test_a_changed_value_is_refused_and_never_used(cast):
    request = decide(cast.actor("olive"), ask(cast))
    with connection.cursor() as cursor:
        cursor.execute("UPDATE core_request SET raw_arguments = replace(raw_arguments, 'gAAAAA', 'gAAAAB')")
    with pytest.raises(encryption.Unreadable, match="damaged"):
        claims.start(actor=cast.actor("rita"), request_id=request.pk)


def test_keys_are_read_as_people_write_them(tmp_path):
    (tmp_path / "data.key").write_bytes(f"\ufeff{NEW}\r\n{OLD}\r\n\r\n".encode())
    assert environment.saved_data_keys(tmp_path / "data.key") == [NEW, OLD]
    assert environment.data_keys(f" {NEW}, {OLD},", "HITL_DATA_KEY") == [NEW, OLD]
    with pytest.raises(ImproperlyConfigured, match="Each key in HITL_DATA_KEY needs at least 32"):
        environment.data_keys(f"{NEW},hunter2", "HITL_DATA_KEY")


@sqlite_only
@pytest.mark.parametrize("name", ["HITL_SECRET_KEY", "HITL_AUDIT_KEY"])
def test_a_console_with_keys_in_its_environment_never_makes_a_key_file(database, tmp_path, monkeypatch, name):
    monkeypatch.setenv(name, OLD)
    with keys(file=tmp_path / "data.key"):
        with pytest.raises(encryption.Unreadable, match="set it as HITL_DATA_KEY"):
            UpCommand()._set_up_data_key()
        with pytest.raises(CommandError, match="keys in the environment"):
            encrypt("--new-key")
    assert not (tmp_path / "data.key").exists()


@sqlite_only
@pytest.mark.parametrize("name", ["HITL_SECRET_KEY", "HITL_AUDIT_KEY", "HITL_DATABASE_URL"])
def test_without_a_key_a_deployment_refuses_all_that_would_store_content(engine, tmp_path, monkeypatch, name):
    monkeypatch.setenv(name, OLD)
    with keys(file=tmp_path / "data.key"):
        for command in (["worker"], ["run", "puppet", "Hello"], ["prune"]):
            with pytest.raises(CommandError, match=r"openssl rand.*HITL_DATA_KEY.*hitl-console encrypt"):
                call_command(*command)
        for store in (data_keys.register, engine.start):
            with pytest.raises(encryption.Unreadable, match="no data key"):
                store()
        assert "needs no data key" in encrypt("--check")
        for command in (["audit", "verify"], ["audit", "export"], ["user", "link", "ada"]):
            call_command(*command, stdout=StringIO())
    assert (Run.objects.exists(), (tmp_path / "data.key").exists()) == (False, False)


@sqlite_only
def test_with_everything_in_the_data_folder_the_first_process_makes_the_key(engine, tmp_path):
    for _ in range(2):
        with keys(file=tmp_path / "data.key"):
            data_keys.register()
            engine.start("Hello.")
    assert [key.pk for key in DataKey.objects.all()] == [id_of((tmp_path / "data.key").read_text())]


@pytest.mark.long
def test_no_server_starts_with_a_blank_key_but_migrate_does(tmp_path):
    env = {"HITL_SECRET_KEY": OLD, "HITL_AUDIT_KEY": NEW, "HITL_DATA_KEY": " "}
    assert commands.run(tmp_path, "migrate", **env).returncode == 0
    port = ["--port", str(free_port())]
    for command, more in [
        (processes.own_command("up", *port), {}),
        (processes.own_command("web", *port), {"HITL_REDIS_URL": "redis://127.0.0.1:0"}),
        ([sys.executable, "-c", "import hitl_console.asgi"], {}),
    ]:
        variables = commands.user_environment(**env, **more)
        done = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=60
        )
        assert (done.returncode, "set it as HITL_DATA_KEY" in done.stderr) == (1, True), done.stderr


@pytest.mark.long
def test_the_key_changes_under_a_running_console_and_a_worker_without_it_steps_aside(
    bare_stack, cast, tmp_path
):
    stack, file = bare_stack, tmp_path / "data/data.key"
    shutil.copytree(settings.HITL_DATA_DIR, file.parent, ignore=shutil.ignore_patterns("test", "*.sqlite3*"))
    stack.env["HITL_DATA_DIR"] = str(file.parent)
    stack.start()
    [old] = settings.HITL_DATA_KEYS
    with keys(old, file=file):
        run = start_puppet(cast.actor("rita"), refund(card=CARD), gate={"redact": ["card"]})
        request = wait_for_request(run)
        done = stack.command("encrypt", "--new-key")
        assert "All data now uses the key" in done.stdout, done.stderr
        assert tables_holding(encryption.start_for(id_of(old)), with_key=False) == set()
        refused = stack.spawn("worker", HITL_DATA_KEY=old)
        decide(cast.actor("olive"), request)
        wait_for_status(run, "succeeded")
        assert (refused.wait(), "HITL_DATA_KEY does not list" in stack.log(refused)) == (1, True)

    with keys(NEW, *file.read_text().split()):
        data_keys.register()
        later = start_puppet(cast.actor("rita"), "Hello.")
        assert (stack.worker.wait(60), "does not hold it" in stack.log(stack.worker)) == (1, True)
        assert Run.objects.get(pk=later.pk).status == "queued"
