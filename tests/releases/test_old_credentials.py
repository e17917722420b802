"""Release 0.4.0 wrote `0.4.0/credentials`, with a credential in each place where it could store one."""

import re
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest
from django.db import OperationalError
from django.test import Client

from hitl_console.accounts import tokens
from hitl_console.accounts.actors import SHELL, actor_for
from hitl_console.accounts.users import find_user
from hitl_console.audit import log, query, sealing
from hitl_console.audit.models import Event
from hitl_console.audit.verify import verify
from hitl_console.base import clock
from hitl_console.core.history import erasure, old_credentials
from hitl_console.core.models import MaskingJob, Request, Run, Step
from hitl_console.core.outside import asking
from hitl_console.core.requests import precedent, revealing
from hitl_console.core.terms import Terms
from hitl_console.engine.registry import Registration
from hitl_console.griptape.framework import new_runner
from hitl_console.testing._inline import work_until_idle
from tests.releases import agent, credentials_agent
from tests.releases.credentials_agent import url
from tests.releases.test_releases import RELEASES
from tests.releases.test_releases import copied_database as copied_database
from tests.releases.test_releases import kept_database as kept_database
from tests.support.engine import decide
from tests.support.racing import race
from tests.support.stack import Stack
from tests.support.waiting import wait_until
from tests.web.helpers import client_of, downloaded, events, tables_holding

pytestmark = pytest.mark.databases("sqlite", "postgres")
leaky = pytest.mark.parametrize("release", [Path(__file__).parent / "0.4.0/credentials"], ids=["0.4.0"])
SOURCES = """bare call cell comment context customer default diff edit error feedback first input link
    login note preview reason result said second text variable"""
CREDENTIALS = [f"pw9{source}" for source in SOURCES.split()]
MASKED = "postgres://app:[redacted]@db/shop"


def person(name):
    return actor_for(find_user(name), "page")


def api_of(name):
    token = tokens.create_token(actor=SHELL, user=find_user(name))
    return Client(headers={"Authorization": f"Bearer {token}"})


def outside(tool):
    return Request.objects.get(tool=tool, kind="approval")


def run_of(words):
    return Run.objects.get(input__startswith=words)


def readable_in():
    return tables_holding(*CREDENTIALS, with_key=False)


def credentials_shown():
    """In every page, export and reply that an admin can get."""
    admin, api = client_of(find_user("ada")), api_of("ada")
    requests, runs = (model.objects.values_list("pk", flat=True) for model in (Request, Run))
    paths = ["/", "/runs/", "/history/", "/history/events/", *(f"/runs/{pk}/" for pk in runs)]
    paths += [f"{page}/requests/{pk}/" for pk in requests for page in ("", "/history")]
    replies = [admin.get(path) for path in paths]
    replies += [api.get(f"/api/v1/{name}?limit=200") for name in ("runs", "requests", "audit")]
    assert {reply.status_code for reply in replies} == {200}
    exports = [
        downloaded(admin.get(f"/history/{name}.{kind}"))
        for name in ("decisions", "export")
        for kind in ("csv", "jsonl")
    ]
    assert all("[redacted]@db" in each for each in exports)
    return set(re.findall("|".join(CREDENTIALS), " ".join([*exports, *(reply.text for reply in replies)])))


def found_by_search(word):
    return query.page(query.EventFilter(search=word), limit=10)[0]


@pytest.fixture
def variable(monkeypatch):
    monkeypatch.setenv("VAULT_TOKEN", "pw9variable")


@leaky
def test_they_are_masked_everywhere_and_all_that_waits_gets_the_real_text(kept_database, variable):
    assert {"core_request", "core_pending", "core_step", "audit_event"} <= readable_in()
    assert found_by_search("pw9call")

    assert [old_credentials.mask_some(), old_credentials.mask_some()] == [14, 0]

    assert (readable_in(), credentials_shown()) == (set(), set())
    assert (found_by_search("pw9call"), verify().fault) == ([], "")
    assert run_of("recall").output == "It was [redacted]."
    assert outside("waiting").summary == f"Drop from {MASKED} with [redacted]"
    untouched = [run_of("Clean").pk, outside("clean").pk]
    assert not [each for each in events(log.REDACTED) if (each.run_id or each.request_id) in untouched]
    runs_go_on()
    outside_agents_go_on()
    erasure.erase_request(actor=person("ada"), request_id=outside("finished").pk)
    assert (readable_in(), verify().fault) == (set(), "")


def runs_go_on():
    credentials_agent.happened.clear()
    waiting = run_of("drop waiting").requests.get()
    assert revealing.must_reveal(person("oscar"), waiting)
    revealed = revealing.reveal(actor=person("oscar"), request_id=waiting.pk)
    assert (revealed.arguments, revealed.preview) == ({"database": url("call")}, f"psql {url('call')}")
    decide(person("oscar"), waiting)
    question = run_of("choose waiting").requests.get()
    decide(person("rita"), question, "answer", answer=f"{MASKED} (2)")
    work_until_idle(new_runner({"custom": Registration("custom", credentials_agent.build, Path(), 0)}))

    happened = credentials_agent.happened
    assert (happened.count((url("call"), 5, "4000-0003")), "login" in happened) == (2, False)
    assert url("second") in happened
    assert any(f"Then use {url('feedback')}" in each for each in happened)
    assert not Run.objects.filter(finished_at=None).exists()


def outside_agents_go_on():
    rita, call = api_of("rita"), {"database": url("call"), "password": "pw9bare", "rows": 5}
    read = {tool: rita.get(f"/api/v1/requests/{outside(tool).pk}").json() for tool in ("denied", "finished")}
    assert read["denied"]["feedback"] == f"Use {url('feedback')}"
    assert read["finished"]["execution"]["result"] == "Done with pw9bare"
    assert read["finished"]["evidence"][0]["text"] == url("text")
    started = rita.post(f"/api/v1/requests/{outside('edited').pk}/start", content_type="application/json")
    assert started.json()["arguments"] == call | {"password": "pw9edit"}
    assert started.json()["original_arguments"] == call

    same = {
        "agent": "mailer",
        "tool": "waiting",
        "arguments": call,
        "terms": Terms(),
        "actor": person("rita"),
    }
    same |= {"context": {"api_key": "pw9context1"}, "on_behalf_of": url("customer")}
    waiting = outside("waiting")
    assert asking.ask(**same, rejoin=True) == waiting
    twin = asking.ask(**same)
    assert precedent.twins_of(person("olive"), [twin]) == {twin.pk: [waiting]}


@leaky
def test_the_work_can_be_cut_off_and_shared_and_hides_no_tampering(kept_database, variable, monkeypatch):
    forged = sealing.events().filter(tool="denied").earliest("seq")
    Event.objects.filter(pk=forged.pk).update(payload=forged.payload.replace('"rows":5', '"rows":6'))
    record, calls = log.record, count(1)

    def cut_off_every_third(*arguments, **options):
        if next(calls) % 3 == 0:
            raise OperationalError("The connection was lost.")
        record(*arguments, **options)

    with monkeypatch.context() as patched:
        patched.setattr(log, "record", cut_off_every_third)
        for _ in range(4):
            with pytest.raises(OperationalError):
                old_credentials.mask_some()
    monkeypatch.setattr(old_credentials, "_BATCH", 4)
    assert race(*[old_credentials.mask_some] * 3) == ["done"] * 3
    # Those that failed kept no other waiting, and are tried again later.
    assert (MaskingJob.objects.count(), old_credentials.mask_some()) == (4, 0)
    monkeypatch.setattr(clock, "offset", timedelta(minutes=2))
    assert old_credentials.mask_some() == 4

    assert verify().fault == f"The content of entry {forged.seq} was changed or removed."
    assert Event.objects.get(payload__contains="pw9") == forged
    assert readable_in() == {"audit_event"}


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("release", RELEASES[5:6], ids=lambda folder: folder.name)
def test_what_shows_no_credential_is_left_as_it_is(kept_database):
    def stored():
        return [list(model.objects.order_by("pk").values()) for model in (Run, Request, Step, Event)]

    before = stored()
    assert old_credentials.mask_some() > 0
    assert (stored(), MaskingJob.objects.count()) == (before, 0)


@leaky
@pytest.mark.databases("sqlite")
def test_a_worker_does_it_unasked(kept_database, tmp_path):
    with Stack(f"sqlite:///{tmp_path / 'db'}", tmp_path) as stack:
        stack.env |= {"HITL_AUDIT_KEY": agent.AUDIT_KEY, "HITL_DATA_KEY": agent.KEYS["HITL_DATA_KEYS"][0]}
        stack.start_worker(VAULT_TOKEN="pw9variable")
        wait_until(lambda: not MaskingJob.objects.exists())
    assert readable_in() == set()
