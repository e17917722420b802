import gzip
import os
import sqlite3
import subprocess
from contextlib import closing
from datetime import timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock
from uuid import uuid4

import pytest
from allauth.mfa.models import Authenticator
from django.conf import settings
from django.test import override_settings

from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL, actor_for
from hitl_console.accounts.models import Token
from hitl_console.accounts.users import find_user
from hitl_console.audit import sealing
from hitl_console.audit.verify import verify
from hitl_console.base import clock, encryption
from hitl_console.core import data_keys, evidence, pausing, restores
from hitl_console.core.models import Origin, Request, Rule, Run, Snooze, SpotCheck
from hitl_console.core.outside import asking, reports
from hitl_console.core.requests import revealing, warnings
from hitl_console.core.runs import journal, prompts, threads, tracebacks
from hitl_console.core.terms import Terms
from hitl_console.core.tracing import process
from hitl_console.engine.registry import Registration
from hitl_console.griptape.cases import exporting, verdicts
from hitl_console.griptape.framework import new_runner
from hitl_console.notifications.models import Destination
from hitl_console.testing import _setup
from hitl_console.testing._inline import work_until_idle
from tests.releases import agent, patch_agent, typed_agent
from tests.support.collector import collecting
from tests.support.engine import Engine, decide, puppet_context, refund

pytestmark = pytest.mark.databases("sqlite", "postgres")

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/db.sqlite3.gz"))
FOUND = '{"found": "\\u00fcn\\u00efcode"}'


@cache
def _upgraded(release, server):
    """Once for each process, as that takes seconds. Gives a SQLite file's bytes, or a database's name."""
    with TemporaryDirectory() as scratch:
        Path(scratch, "data.key").write_text(agent.KEYS["HITL_DATA_KEYS"][0])
        if server is None:
            file = Path(scratch, "db")
            file.write_bytes(gzip.decompress((release / "db.sqlite3.gz").read_bytes()))
            _setup.migrate(f"sqlite:///{file}", Path(scratch))
            with closing(sqlite3.connect(file)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return file.read_bytes()
        url = server.create_database(name := f"release_{uuid4().hex}")
        dump = gzip.decompress((release / "postgres.sql.gz").read_bytes())
        psql = [server.programs() / "psql", "--set=ON_ERROR_STOP=1", url]
        subprocess.run(psql, input=dump, check=True, stdout=subprocess.DEVNULL)
        _setup.migrate(url, Path(scratch))
        return name


@pytest.fixture
def copied_database(request, release, tmp_path):
    if settings.TEST_DATABASE == "sqlite":
        (tmp_path / "db").write_bytes(_upgraded(release, None))
        url = f"sqlite:///{tmp_path / 'db'}"
    else:
        server = request.getfixturevalue("postgres")
        url = server.create_database(f"copy_{uuid4().hex}", template=_upgraded(release, server))
    (tmp_path / "data.key").write_text(agent.KEYS["HITL_DATA_KEYS"][0])
    with _setup.connected_to(url), _setup.offline(), override_settings(**agent.KEYS):
        yield


@pytest.fixture
def kept_database(copied_database):
    """As if it had been upgraded where it was made."""
    Origin.objects.all().delete()
    restores.notice()


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_releases_waiting_runs_resume_and_repeat_nothing(kept_database):
    agent.happened.clear()
    assert verify().fault == ""
    for text, voter, action in [
        ("pay", "finn", "approve"),
        ("ship", "olive", "approve"),
        ("crash", "olive", "mark_done"),
    ]:
        request = Run.objects.get(input=text).requests.get(status="pending")
        decide(actor_for(find_user(voter), "page"), request, action, feedback="Seen." * (text == "crash"))
    work_until_idle(new_runner({"custom": Registration("custom", agent.build, Path(), 0)}))

    assert dict(Run.objects.filter(agent="custom").values_list("input", "output")) == {
        "pay": f"{FOUND} | paid 4 to [redacted]\n\n"
        "Before this call ran, a person changed amount from 5 to 4.",
        "ship": f"{FOUND} | shipped ['L', 1] fast True True",
        "crash": f"{FOUND} | Seen.",
        "look": f"{FOUND} | {FOUND}",
    }
    assert sorted(agent.happened) == ["model 1", "model 1", "model 1", "pay"]
    assert verify().fault == ""


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda folder: folder.name)
def test_a_releases_typed_values_defaults_and_task_memory_come_back(kept_database):
    agent.happened.clear()
    request = Run.objects.get(agent="typed").requests.get()
    oscar = actor_for(find_user("oscar"), "page")
    assert revealing.reveal(actor=oscar, request_id=request.pk).arguments == {"to": "DE89"}
    assert decide(oscar, request).summary == "Pay 4"
    work_until_idle(new_runner({"typed": Registration("typed", typed_agent.build, Path(), 0)}))

    key = "UUID('00000000-0000-0000-0000-000000000007')"
    assert (Run.objects.get(agent="typed").output, agent.happened) == (f"4 {key} private rows True", [])


@pytest.mark.parametrize("release", RELEASES[2:], ids=lambda folder: folder.name)
def test_a_releases_conversations_outside_actions_pauses_and_unsealed_events_come_back(
    kept_database, monkeypatch
):
    assert (sealing.events().latest("seq").kind, verify().fault) == ("agent.paused", "")
    assert pausing.paused_agents() == {"mailer"}
    assert list(journal.load(Run.objects.get(input="Second")).history.values()) == [("First", "Hello.")]
    monkeypatch.setattr(clock, "offset", timedelta(days=365))
    assert reports.ask_about_unreported() == 1
    assert Request.objects.get(agent="mailer", kind="recovery").transcript[0]["text"] == "Send it."


@pytest.mark.parametrize("release", RELEASES[3:], ids=lambda folder: folder.name)
def test_a_releases_encrypted_values_evidence_teamwork_and_second_factors_come_back(kept_database):
    data_keys.require()
    call = {"agent": "support", "tool": "Billing", "activity": "refund", "arguments": {"card": "4000-0002"}}
    rita = actor_for(find_user("rita"), "token")
    request = asking.ask(actor=rita, terms=Terms(), redact=["card"], rejoin=True, **call)
    assert (request.assignee.username, request.comments.get().text) == ("oscar", "Yours.")
    assert (evidence.items_of(request)[0]["text"], request.images.get().width) == ("Card [redacted]", 40)
    assert (request.risk, request.use_within, request.forbid_self_approval) == (
        "high",
        timedelta(minutes=5),
        True,
    )
    assert Destination.objects.get().secret_url == "https://hooks.example/key"
    assert encryption.decrypt(Authenticator.objects.get().data["secret"]) == agent.APP_KEY


@pytest.mark.parametrize("release", RELEASES[4:], ids=lambda folder: folder.name)
def test_a_releases_left_out_arguments_credentials_memories_and_snoozes_come_back(kept_database):
    agent.happened.clear()
    request = Run.objects.get(input="Patch two").requests.get()
    assert (request.left_out, "kept-pass-7" in request.arguments["database"]) == (["plan", "key"], False)
    assert Snooze.objects.get().request == request
    decide(actor_for(find_user("oscar"), "page"), request)
    work_until_idle(new_runner({"patch": Registration("patch", patch_agent.build, Path(), 0)}))

    output = "marked ['database', 'key'] free True, after 2 messages"
    assert (Run.objects.get(input="Patch two").output, agent.happened) == (output, [])


@pytest.mark.parametrize("release", RELEASES[5:], ids=lambda folder: folder.name)
def test_a_releases_stages_and_proposals_come_back(kept_database):
    request = Run.objects.get(input="Stages").requests.get()
    assert [stage.status for stage in request.stages] == ["complete", "open"]
    Engine(cast=None).work()
    request.refresh_from_db()
    assert (request.arguments["amount"], [stage.status for stage in request.stages]) == (
        7,
        ["open", "complete"],
    )


@pytest.mark.parametrize("release", RELEASES[6:], ids=lambda folder: folder.name)
def test_a_releases_budgets_routes_turns_and_waiting_changes_come_back(kept_database):
    def actor(name):
        return actor_for(find_user(name), "page", may_approve_high_risk=True)

    def pay(amount):
        call = {
            "tool": "Policy",
            "activity": "small",
            "arguments": {"amount": amount, "customer": "kim@example.com"},
        }
        return asking.ask(actor=actor("rita"), terms=Terms(), **call)

    assert [(each.status, each.team) for each in map(pay, (21, 20))] == [
        ("pending", "legal"),
        ("approved", "legal"),
    ]
    assert decide(actor("fay"), Request.objects.get(activity="large")).decided_by == "lee, fay"
    decide(actor("lee"), Request.objects.get(activity="checked"))
    assert (SpotCheck.objects.get().agreed, Token.objects.get(user__username="rex").agents) == (
        True,
        ["mailer"],
    )
    users.add_user(actor=SHELL, name="alan", roles=["admin"])
    decide(actor("alan"), Request.objects.get(source="change"))
    assert Rule.objects.filter(name="Waits for a second admin").exists()


@pytest.mark.parametrize("release", RELEASES[7:], ids=lambda folder: folder.name)
def test_a_releases_thread_goes_on_around_its_waiting_turn(kept_database):
    engine, (fay, lee) = Engine(cast=None), (actor_for(find_user(name), "page") for name in ("fay", "lee"))
    thread = threads.named(actor_for(find_user("rita"), "token"), "puppet", "Zoë", "help")

    def send(text, reply):
        run = threads.send(thread, text, text, puppet_context(reply), if_new=lambda: None)
        engine.work()
        return Run.objects.get(pk=run.pk)

    assert send("Any news?", "Asked twice.").output == "Not yet."
    request = Request.objects.get(run__input="Refund T-1")
    assert "Any news?" in warnings.warnings_of(fay, request)[0].text
    assert "already asked" in send("Again", refund(order="T-1")).output
    decide(lee, decide(fay, request))
    engine.work()
    history = journal.load(send("Thanks", "Welcome.")).history.values()
    assert [asked for asked, _ in history] == ["Any news?", "Again", "Refund T-1"]


@pytest.mark.parametrize("release", RELEASES[8:], ids=lambda folder: folder.name)
def test_a_releases_prompts_tracebacks_and_trace_go_on(kept_database):
    engine, run = Engine(cast=None), Run.objects.get(input="Traced")
    ada, fay, lee = (actor_for(find_user(name), "page") for name in ("ada", "fay", "lee"))
    assert 'File "broken.py", line 1' in tracebacks.read(ada, Run.objects.get(input="Raises"))[""]
    with collecting() as collector, mock.patch.dict(os.environ, collector.env):
        process.start()
        try:
            decide(lee, decide(fay, run.requests.get()))
            engine.work()
            [whole] = collector.wait_for("invoke_agent")
            [wait] = collector.wait_for("wait_for_approval")
        finally:
            process.stop()
    assert (wait.parent_id, whole["hitl.run.id"]) == (whole.id, str(run.pk))
    said = [block.text for block in prompts.read(ada, run, "s0/t0/m2") if block.role != "system"]
    assert said[:3] == ["Before the trace", "Hello.", "Traced"]
    assert ("rows" in said[4], "P-1" in said[6]) == (True, True)


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_releases_tokens_are_counted_and_its_calls_become_cases(kept_database, tmp_path):
    run = Run.objects.get(input="pay")
    assert run.usage.filter(input_tokens__gt=0).count() == run.steps.filter(kind="model").count() > 0
    decide(actor_for(find_user("finn"), "page"), run.requests.get())
    report = exporting.export(actor=SHELL, folder=tmp_path / "cases", agent="custom")
    [case] = [case for _, case in report.written if case.input == "pay"]
    assert (case.decision, case.edit, "4000-0001" in case.model_dump_json()) == (
        "edited",
        {"amount": 4},
        False,
    )
    assert verdicts.judge(case, Registration("custom", agent.build, Path(), 0)).outcome == "repeats"


@pytest.mark.databases("sqlite")
def test_rules_that_shared_a_name_are_all_kept(tmp_path):
    (tmp_path / "db").write_bytes(gzip.decompress((RELEASES[3] / "db.sqlite3.gz").read_bytes()))
    (tmp_path / "data.key").write_text(agent.KEYS["HITL_DATA_KEYS"][0])
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as old:
        rest = ", ".join(
            f'"{row[1]}"'
            for row in old.execute("PRAGMA table_info(core_rule)")
            if row[1] not in ("id", "name")
        )
        for name in ("Twin", "TWIN", "twin (2)", "Twin"):
            old.execute(
                f"INSERT INTO core_rule (name, {rest}) SELECT ?, {rest} FROM core_rule LIMIT 1", [name]
            )
        _setup.migrate(f"sqlite:///{tmp_path / 'db'}", tmp_path)
        names = [name for (name,) in old.execute("SELECT name FROM core_rule ORDER BY id")]
    assert names[2:] == ["Twin", "TWIN (3)", "twin (2)", "Twin (4)"]


@pytest.mark.parametrize("release", RELEASES[4:], ids=lambda folder: folder.name)
def test_a_releases_backup_is_known_for_a_copy(copied_database):
    restores.notice()
    assert set(Request.objects.filter(status="pending").values_list("may_have_run", flat=True)) == {True}
