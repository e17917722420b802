import re
import subprocess
from pathlib import Path

import pytest
from django.db import connection

from hitl_console.accounts.actors import SHELL
from hitl_console.audit.query import EventFilter, scan
from hitl_console.audit.verify import verify
from hitl_console.base.errors import Conflict
from hitl_console.core import runs
from hitl_console.core.history import erasure
from hitl_console.core.models import Vote
from hitl_console.core.outside import claims, reports
from tests.support.engine import do, refund
from tests.support.stack import ROOT
from tests.web.helpers import ask, client_of, decide, downloaded, events, tables_holding

NAME, CARD = "zofia", "4111-secret-1111"


def test_erasing_a_run_clears_every_table_and_the_chain_still_verifies(cast, engine):
    bystander = engine.start(refund(order="kept"))
    engine.rule("require", "has(args.note) && args[args.note] == 1")
    run = engine.start(
        [f"Refunding {NAME}", refund(order=NAME, card=CARD, note=NAME)],
        do("AskUserTool.ask_user", question=f"Is it {NAME}?", choices=[NAME, "no"]),
        do("lookup", text=NAME),
        gate={"redact": ["card"], "preview": f"To {NAME}"},
        input=f"Refund {NAME} on {CARD}",
        context={"customer": NAME},
        on_behalf_of=NAME,
    )
    first = engine.request(run)
    assert NAME in first.rules[0]["error"]
    engine.decide(first, arguments={**first.arguments, "amount": 5}, feedback=NAME, note=NAME)
    engine.decide(engine.request(run), "answer", by="rita", answer=NAME)
    run.refresh_from_db()
    assert run.status == "succeeded"
    assert tables_holding(NAME) >= {"core_run", "core_request", "core_step", "core_vote", "audit_event"}
    assert tables_holding(CARD) == {"core_run", "core_request", "core_step", "core_detail"}

    admin = client_of(cast.user("ada"))
    assert admin.post(f"/runs/{run.pk}/erase/").status_code == 302
    assert tables_holding(NAME) == tables_holding(CARD) == set()
    assert list(scan(EventFilter(search=NAME))) == []
    assert verify().fault == ""
    assert [(event.actor, event.run_id) for event in events("content.erased")] == [("ada", run.pk)]
    assert Vote.objects.get(request=first).user.username == "olive"
    assert [event.actor for event in scan(EventFilter(request_id=first.pk, outcome="approved"))] == ["olive"]
    assert "The content was erased" in admin.get(f"/history/requests/{first.pk}/").text
    assert "content.erased" in downloaded(admin.get("/history/export.csv"))
    for path in (f"/api/v1/runs/{run.pk}", f"/api/v1/requests/{first.pk}"):
        assert "[erased]" in admin.get(path, headers={"Authorization": f"Bearer {cast.token('ada')}"}).text
    assert engine.decide(engine.request(bystander)).run.output == "Done. Refunded 50 on kept."


def test_a_run_is_erased_only_once_it_and_its_conversation_are_at_rest(cast, engine):
    first = engine.start("Hello.", input=NAME)
    follow_up = engine.start(refund(), conversation_id=first.conversation_id)
    for run, cause in ((follow_up, "has not ended"), (first, "Another run")):
        with pytest.raises(Conflict, match=cause):
            erasure.erase_run(actor=SHELL, run_id=run.pk)
    runs.cancel_run(actor=cast.actor("rita"), run_id=follow_up.pk)
    assert NAME in client_of(cast.user("ada")).get(f"/runs/{follow_up.pk}/erase/").text
    for run in (follow_up, first, first):
        erasure.erase_run(actor=SHELL, run_id=run.pk)
    with pytest.raises(Conflict, match="journal was removed"):
        engine.retry(follow_up)
    assert engine.start("Hello again.", conversation_id=first.conversation_id).status == "succeeded"
    assert tables_holding(NAME) == set()
    assert verify().fault == ""


def test_a_conversation_is_erased_whole_or_not_at_all(cast, engine):
    bystander = engine.start("Hello.", input="Another customer")
    first = engine.start("Hello.", input=f"I am {NAME}", context={"customer": NAME})
    follow_up = engine.start(refund(order=NAME), input="Refund me", conversation_id=first.conversation_id)
    admin, path = client_of(cast.user("ada")), f"/runs/{first.pk}/erase-conversation/"
    assert path in admin.get(f"/runs/{first.pk}/erase/").text
    assert re.search(f"I am {NAME}.*Refund me", admin.get(path).text, re.S)
    refused = admin.post(path)
    assert (refused.status_code, "has not ended" in refused.text) == (409, True)
    assert events("content.erased") == []

    engine.decide(engine.request(follow_up))
    assert "erased, from 2 runs" in admin.post(path, follow=True).text
    assert tables_holding(NAME) == set()
    assert {event.run_id for event in events("content.erased")} == {first.pk, follow_up.pk}
    assert verify().fault == ""
    bystander.refresh_from_db()
    assert bystander.input == "Another customer"


def test_erasing_a_request_voids_its_unused_approval(cast):
    request = ask(cast, {"to": NAME, "card": CARD}, redact=["card"], schema={"title": NAME}, summary="{to}")
    with pytest.raises(Conflict, match="still waiting"):
        erasure.erase_request(actor=SHELL, request_id=request.pk)
    decide(cast, request, note=NAME)
    assert client_of(cast.user("ada")).post(f"/history/requests/{request.pk}/erase/").status_code == 302
    assert tables_holding(NAME) == tables_holding(CARD) == set()
    assert verify().fault == ""
    with pytest.raises(Conflict, match="erased before its action started"):
        claims.start(actor=cast.actor("rita"), request_id=request.pk)


def test_a_result_that_comes_after_an_erasure_brings_nothing_back(cast):
    request = decide(cast, ask(cast))
    claims.start(actor=cast.actor("rita"), request_id=request.pk)
    erasure.erase_request(actor=SHELL, request_id=request.pk)
    finished = reports.finish(actor=cast.actor("rita"), request_id=request.pk, failed=False, result=NAME)
    assert finished.action_status == "succeeded"
    assert tables_holding(NAME) == set()


def test_a_value_that_turns_out_secret_leaves_the_earlier_history(cast, engine):
    run = engine.start(
        do("AskUserTool.ask_user", question=f"{CARD}?"),
        refund(card=CARD),
        gate={"redact": ["card"]},
        input=f"Use {CARD}",
    )
    early, auditor = engine.request(run), client_of(cast.user("audrey"))

    def shown():
        pages = [auditor.get(path).text for path in ("/history/", f"/history/requests/{early.pk}/")]
        exports = [downloaded(auditor.get(f"/history/export.{kind}")) for kind in ("csv", "jsonl")]
        return [CARD in text for text in pages + exports] + [bool(list(scan(EventFilter(search=CARD))))]

    assert shown() == [True] * 5
    engine.decide(early, "answer", answer="Yes.", note=f"Checked {CARD}")
    engine.decide(engine.request(run))
    assert shown() == [False] * 5
    assert verify().fault == ""


@pytest.mark.databases("sqlite")
def test_the_manuals_statements_clear_erased_text_from_the_files(cast):
    request = decide(cast, ask(cast, {"to": NAME}))
    erasure.erase_request(actor=SHELL, request_id=request.pk)
    file = Path(connection.settings_dict["NAME"])

    def is_on_disk():
        # In another process: closing the file in this one would drop SQLite's locks on it.
        return subprocess.run(["grep", "-q", NAME, file, f"{file}-wal"], check=False).returncode == 0

    assert is_on_disk()
    manual = (ROOT / "docs/operate/erasure.md").read_text()
    connection.connection.executescript(re.search(r"```sql(.*?)```", manual, re.S)[1])
    assert not is_on_disk()
