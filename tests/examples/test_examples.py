"""The examples, tested as a developer would, with their own scripted model."""

import pytest

from agents.cleanup import resources
from hitl_console.testing import call

pytestmark = pytest.mark.databases("sqlite")


def test_denying_the_hilton_leads_to_the_westin(hitl):
    run = hitl.start("hotel", "Book the Hilton")
    assert run.request.arguments == {"hotel_name": "Hilton", "nights": 2}
    run.request.deny("suggest the Westin")
    assert run.request.summary == "Book the Westin for 2 nights"
    run.request.edit(nights=3)
    assert run.output.startswith("Booked the Westin for 3 nights")


def test_the_event_style_takes_a_follow_up(hitl):
    run = hitl.start("hotel-events", "Book the Hilton")
    run.request.reply({"confirmed": False})
    assert run.output == "The Hilton was not confirmed. Shall I try the Westin?"
    run = run.follow_up("Yes")
    assert run.request.arguments == {"hotel_name": "Westin"}
    run.request.reply({"confirmed": True})
    assert run.output.startswith("Booked the Westin")


def test_the_planner_asks_which_race_then_uses_calendar_and_weather(hitl):
    run = hitl.start("race", "Should I bring rain gear to the race?")
    run.request.reply("Spa")
    assert run.output == (
        "Yes, bring rain gear. The Spa race is in Stavelot on 2030-07-28 (sample data). "
        "The chance of rain is 80% (sample data)."
    )


def test_clean_up_previews_and_deletes_only_after_approval(hitl, tmp_path, monkeypatch):
    monkeypatch.setenv("HITL_DATA_DIR", str(tmp_path))
    run = hitl.start("cleanup", "Delete old-report.csv")
    assert run.request.preview.startswith("Would delete old-report.csv (37 bytes)")
    assert list(resources()) == ["notes.txt", "old-report.csv"]
    run.request.approve()
    assert list(resources()) == ["notes.txt"]

    (tmp_path / "outside.txt").touch()
    hitl.start("cleanup", "Delete ../outside.txt").request.approve()
    assert (tmp_path / "outside.txt").exists()


def test_the_shop_asks_which_order_and_tells_the_customer_nothing_of_a_denial(hitl):
    run = hitl.start("shop", "I'd like a refund")
    run.request.reply("Camping stove, $64")
    assert run.request.summary == "Refund $64 on order A-2042"
    run.request.deny("A known fraudster")
    assert run.output.startswith("I am sorry, but I could not make that refund.")
    assert "fraudster" not in run.output
    run = run.follow_up("Then refund the jacket")
    again = run.follow_up("Refund the jacket!", while_waiting=True)
    assert again.output.startswith("That refund is already with our staff.")
    run.request.edit(amount=100)
    assert run.output.startswith("Good news: I have refunded $100 on order A-2041.")


def test_a_refund_never_shows_its_card(hitl):
    hitl.script(
        call("BillingTool.refund", order="A-1", amount=40, card="4000-1234"), lambda turn: turn.results[0]
    )
    run = hitl.start("refunds", "Refund it.")
    assert run.request.arguments["card"] == "[redacted]"
    run.request.approve()
    assert run.output.startswith("Refunded $40 on order A-1 to card [redacted]")
