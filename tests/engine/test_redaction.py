import json
import logging

import pytest
from django.forms.models import model_to_dict
from griptape.structures import Agent
from schema import Optional, Schema

from hitl_console import current_run, step
from hitl_console.accounts.models import User
from hitl_console.audit.models import Event
from hitl_console.audit.verify import verify
from hitl_console.base.errors import Forbidden, Invalid
from hitl_console.core import runs
from hitl_console.core.models import Request, Run, Step, Vote
from hitl_console.core.requests import revealing
from hitl_console.testing import call
from tests.support import ledger
from tests.support.agents import calling, echoing, tool
from tests.support.engine import do, refund
from tests.web.helpers import ask, tables_holding

CARD = "4111-secret-card"


def everything_shown():
    rows = [row for model in (Run, Request, Step, Vote, Event) for row in model.objects.all()]
    hidden = ("raw_", "secrets", "value")
    return str([{k: v for k, v in model_to_dict(row).items() if not k.startswith(hidden)} for row in rows])


def test_a_redacted_value_is_scrubbed_even_from_what_was_shown_before_it_was_known(engine):
    question = do("AskUserTool.ask_user", question="Your card?")
    script = (question, [f"Refunding to {CARD}.", refund(card=CARD, note=f"card {CARD}")])
    run = engine.start(*script, gate={"redact": ["card"], "summary": "To {card}"}, input=f"My card is {CARD}")
    engine.decide(engine.request(run), "answer", by="rita", answer=CARD)
    request = engine.request(run)
    assert (request.summary, request.arguments["card"]) == ("To [redacted]", "[redacted]")
    with pytest.raises(Invalid, match="card cannot be edited"):
        engine.decide(request, arguments={**request.arguments, "card": "another"})

    engine.decide(request, arguments={**request.arguments, "amount": 9}, note=f"checked {CARD}")

    (entry,) = ledger.read("refund")
    assert (entry["card"], entry["note"], entry["amount"]) == (CARD, f"card {CARD}", 9)
    assert CARD in ledger.told()[-1]
    assert request.action.result == "Refunded 9 on A-1 to [redacted]."
    assert CARD not in everything_shown()
    assert verify().fault == ""


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("amount", [5, "not a number"])
def test_errors_and_logs_do_not_echo_a_redacted_value(engine, caplog, capfd, native, amount):
    caplog.set_level(logging.INFO)

    def pay(card, amount):
        raise ValueError(f"{card!r} was declined")

    def agent():
        paying = tool(pay, schema=Schema({"card": str, "amount": int}), options={"redact": "card"})
        reply = [f"Using {CARD}", call("Tool.act", card=CARD, amount=amount)]
        return Agent(
            tools=[paying], prompt_driver=echoing(reply, f"Sorry about {CARD}", use_native_tools=native)
        )

    run = engine.start_agent(agent)
    for request in engine.pending(run):
        engine.decide(request)
    run.refresh_from_db()
    assert run.output == "Sorry about [redacted]"
    assert CARD not in everything_shown() + caplog.text + "".join(capfd.readouterr())


@pytest.mark.databases("sqlite")
def test_a_redacted_number_is_scrubbed_elsewhere(engine):
    factory = calling(
        lambda **_: "ok",
        {"account": 12345678, "more": {"from": 12345678, "12345678": "key"}},
        schema=Schema({"account": int, "more": dict}),
        options={"redact": ["account"]},
    )
    request = engine.request(engine.start_agent(factory, context={"account": 12345678}))
    assert "12345678" not in json.dumps([request.arguments, request.context])


@pytest.mark.databases("sqlite")
def test_a_redacted_value_is_scrubbed_from_a_steps_name(engine):
    factory = calling(
        lambda card: step(f"charge {card}", lambda: "ok"),
        {"card": "4242424242424242"},
        schema=Schema({"card": str}),
        options={"redact": ["card"]},
    )
    run = engine.decide(engine.request(engine.start_agent(factory))).run
    assert "4242" not in str([s.name for s in run.steps.all()])


@pytest.mark.databases("sqlite")
def test_a_redacted_default_is_not_in_the_schema(engine):
    schema = Schema({Optional("token", default="sk-live-123456"): str})
    factory = calling(lambda **_: "ok", schema=schema, options={"redact": ["token"]})
    assert "sk-live" not in json.dumps(engine.request(engine.start_agent(factory)).schema)


@pytest.mark.databases("sqlite")
def test_a_misspelt_redact_fails_the_run_before_it_shows_the_secret(engine):
    run = engine.start(refund(card=CARD), gate={"redact": ["card_number"]})
    assert (run.error, run.requests.count()) == (
        "Shop.refund redacts 'card_number', but has no such argument. Fix its gate.",
        0,
    )


def test_a_redacted_value_is_scrubbed_from_an_earlier_turn_that_was_cancelled(engine, cast):
    first = engine.start(do("ship", order="A"), input=f"Use {CARD}")
    runs.cancel_run(actor=cast.actor("rita"), run_id=first.pk)
    engine.ask(refund(card=CARD), gate={"redact": ["card"]}, conversation_id=first.conversation_id)
    assert CARD not in everything_shown()
    assert verify().fault == ""


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("secret", ["DE89370400440532013000", "swordfish"])
def test_a_redacted_value_is_scrubbed_where_it_is_a_key(engine, cast, secret):
    arguments = {"iban": secret, "amount": {secret: 1, "[redacted]": 2, "other": [{secret: 3}]}}
    factory = calling(
        lambda **_: "ok",
        arguments,
        schema=Schema({"iban": str, "amount": dict}),
        options={"redact": ["iban"]},
    )
    hosted = engine.request(engine.start_agent(factory, context={secret: True}))
    outside = ask(cast, arguments, redact=["iban"], context={secret: True})
    for request in (hosted, outside):
        assert request.arguments["amount"] == {
            "[redacted] (2)": 1,
            "[redacted]": 2,
            "other": [{"[redacted]": 3}],
        }
        assert revealing.concealed_in(request).places == ["arguments.amount"]
    assert tables_holding(secret, with_key=False) == set()


@pytest.mark.databases("sqlite")
def test_the_keys_of_a_redacted_value_are_secrets_unless_they_name_its_fields(cast):
    cards = {"cards": {"4111111111111111": {"brand": "visa"}}}
    request = ask(cast, cards, redact=["cards"], summary="Charge 4111111111111111, whatever its brand")
    assert request.summary == "Charge [redacted], whatever its brand"


@pytest.mark.databases("sqlite")
def test_a_rules_error_never_quotes_a_redacted_value_in_any_form(engine, cast):
    engine.rule("require", "{'a': 1}[args.card.upperAscii()] == 1", name="Quotes")
    engine.rule("require", "args.missing > 1", name="Plain")
    quoting, plain = (rule["error"] for rule in ask(cast, {"card": "xZQXm1234"}, redact=["card"]).rules)
    assert ("could quote a redacted value" in quoting, "missing" in plain) == (True, True)
    assert tables_holding("ZQXm1234", with_key=False) == set()


def test_a_redacted_beneficiary_is_masked_and_still_cannot_approve_for_themselves(engine, cast):
    address, seen = "olive@example.com", []
    User.objects.filter(username="olive").update(email=address)
    options = {"redact": ["to"], "risk": "high"}
    factory = calling(
        lambda to: seen.append(current_run().on_behalf_of),
        {"to": address},
        schema=Schema({"to": str}),
        options=options,
    )
    hosted = engine.request(engine.start_agent(factory, on_behalf_of=address))
    outside = ask(cast, {"to": address}, redact=["to"], on_behalf_of=address, terms={"risk": "high"})
    for request in (hosted, outside):
        assert request.on_behalf_of == "[redacted]"
        with pytest.raises(Forbidden, match="someone else must approve"):
            engine.decide(request)
    run = engine.decide(hosted, by="oscar").run
    follow_up = engine.start_agent(factory, conversation_id=run.conversation_id)
    assert (seen, follow_up.on_behalf_of, follow_up.beneficiary) == ([address], "[redacted]", address)
    assert tables_holding(address, with_key=False) == {"accounts_user"}


def test_calls_that_are_written_out_are_not_shown_as_the_model_s_words(engine):
    def factory():
        paying = tool(lambda pin: "paid", schema=Schema({"pin": str}), options={"redact": ["pin"]})
        return Agent(
            tools=[paying], prompt_driver=echoing(call("Tool.act", pin="x9"), use_native_tools=False)
        )

    assert engine.request(engine.start_agent(factory)).explanation == ""
