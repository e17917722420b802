from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from hitl_console.accounts.actors import SHELL
from hitl_console.audit import sealing
from hitl_console.audit.verify import verify
from hitl_console.base import clock
from hitl_console.base.errors import Conflict
from hitl_console.core import runs
from hitl_console.core.history import pruning
from hitl_console.core.models import Action, Request, Run, Step
from hitl_console.core.outside import claims, reports
from hitl_console.core.runs import journal
from hitl_console.notifications import destinations
from hitl_console.notifications.models import Delivery
from tests.support import ledger
from tests.support.engine import do, refund
from tests.web.helpers import ask, decide, tables_holding


def prune(*arguments):
    said = StringIO()
    call_command("prune", *arguments, stdout=said)
    return said.getvalue().partition(" from before")[0]


def cancelled_run(engine):
    return runs.cancel_run(actor=engine.cast.actor("rita"), run_id=engine.start().pk)


def test_only_old_finished_runs_lose_their_journals_and_all_else_goes_on(engine, monkeypatch):
    monkeypatch.setattr(pruning, "_BATCH", 1)
    old = engine.decide(engine.ask(input="First question")).run
    cancelled = cancelled_run(engine)
    waiting = engine.ask(do("lookup", text="once"), refund())
    engine.advance(days=31)
    recent = engine.start("Hello.")
    steps = Step.objects.count()

    assert prune("--dry-run") == "Would remove 2 journals and 0 finished deliveries"
    assert Step.objects.count() == steps
    assert prune() == "Removed 2 journals and 0 finished deliveries"
    assert prune("--older-than", " 30d ") == "Removed 0 journals and 0 finished deliveries"

    assert set(Step.objects.values_list("run", flat=True)) == {waiting.run_id, recent.pk}
    assert sealing.events().filter(kind="journal.pruned").count() == 2
    assert Request.objects.get(run=old).votes.count() == 1
    assert verify().fault == ""
    assert engine.decide(waiting).run.status == "succeeded"
    assert len(ledger.read("lookup")) == 1
    with pytest.raises(Conflict, match="journal was removed"):
        engine.retry(cancelled)
    follow_up = engine.start("Yes.", conversation_id=old.conversation_id)
    assert follow_up.status == "succeeded"
    assert list(journal.load(follow_up).history.values()) == [("First question", "Done. Refunded 50 on A-1.")]


def test_a_run_retried_after_it_was_listed_keeps_its_journal(engine, monkeypatch):
    run, prune_batch = cancelled_run(engine), pruning._prune
    monkeypatch.setattr(pruning, "_prune", lambda *given: engine.retry(run) and prune_batch(*given))

    assert pruning.prune_journals(actor=SHELL, before=clock.now()) == 0
    assert Run.objects.get().pruned_at is None
    assert run.steps.exists()


def test_a_cancelled_run_keeps_its_journal_while_its_action_may_still_report(engine):
    acting = cancelled_run(engine).requests
    acting.update(status="approved")
    Action.objects.create(request=acting.get(), status="running")
    assert prune("--older-than", "0").startswith("Removed 0 journals")
    engine.advance(hours=1)
    assert prune("--older-than", "0").startswith("Removed 1 journal ")


def test_deliveries_go_only_when_they_have_no_more_use(engine):
    hook = destinations.add_destination(
        actor=SHELL, medium="webhook", name="ledger", url="http://127.0.0.1:9/", topics=["runs"]
    )
    still_open, closed = engine.ask(), engine.decide(engine.ask())
    old = {"destination": hook, "queued_at": clock.now() - timedelta(days=31)}
    going = [Delivery(state="sent", **old), Delivery(state="skipped", request=closed, **old)]
    staying = [
        *(Delivery(state=state, **old) for state in ("pending", "failed")),
        Delivery(state="sent", request=still_open, **old),
        Delivery(state="sent", destination=hook),
    ]
    Delivery.objects.bulk_create(going + staying)

    assert prune() == "Removed 0 journals and 2 finished deliveries"
    assert set(Delivery.objects.all()) == set(staying)


@pytest.mark.parametrize("age", ["-1", "1.5", "a week", "", "99999999999"])
def test_an_unclear_age_is_refused(age):
    with pytest.raises(CommandError, match="whole number of days"):
        prune(f"--older-than={age}")


def test_old_content_is_erased_on_request_and_what_is_still_needed_stays(engine, cast):
    rita = cast.actor("rita")
    engine.decide(engine.ask(refund(order="old-run"), input="old-input"), feedback="old-words")
    decide(cast, ask(cast, {"to": "old-call"}), "deny")
    waiting, _ = engine.ask(refund(order="kept-waiting")), ask(cast, {"to": "kept-pending"})
    unreported = decide(cast, ask(cast, {"to": "kept-unreported"}))
    claims.start(actor=rita, request_id=unreported.pk)
    earlier = engine.start("Hello.", input="kept-earlier-turn")
    engine.start(conversation_id=earlier.conversation_id)
    engine.advance(days=91)
    engine.start("Hello.", input="kept-recent")

    def erased(*more):
        said = StringIO()
        call_command("prune", "--erase-older-than", "90", *more, stdout=said)
        return said.getvalue().splitlines()[1].partition(" from before")[0]

    assert (erased("--dry-run"), bool(tables_holding("old-run"))) == (
        "Would erase 1 run and 1 outside request",
        True,
    )
    assert erased() == "Erased 1 run and 1 outside request"
    assert not any(map(tables_holding, ["old-run", "old-input", "old-words", "old-call"]))
    for kept in ("waiting", "pending", "unreported", "earlier-turn", "recent"):
        assert tables_holding(f"kept-{kept}")
    assert engine.decide(waiting).run.status == "succeeded"

    reports.ask_about_unreported()
    decide(cast, unreported.recoveries.get(), "mark_done")
    assert erased() == "Erased 0 runs and 0 outside requests"
    engine.advance(days=91)
    assert erased() == "Erased 2 runs and 1 outside request"
    assert (tables_holding("kept-unreported"), verify().fault) == (set(), "")
