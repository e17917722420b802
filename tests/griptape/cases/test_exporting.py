import json
from datetime import timedelta

import pytest
from griptape.structures import Agent, Pipeline
from griptape.tasks import CodeExecutionTask
from schema import Schema

from hitl_console import confirm
from hitl_console.base import clock
from hitl_console.core.history import erasure, pruning
from hitl_console.core.models import Detail
from hitl_console.griptape.cases import files
from hitl_console.testing import call
from tests.support.agents import calling, echoing, tool
from tests.support.engine import do, refund
from tests.web.visiting import ask

KEY = "sk-ant-api03-" + "x7Qp" * 12
CARD = "4111222233334444"


def everything(folder):
    return "".join(path.name + path.read_text() for path in folder.iterdir())


@pytest.mark.parametrize("has_prompts", [True, False])
def test_a_case_has_the_conversation_the_call_and_what_people_did(engine, export, folder, has_prompts):
    first = engine.start("Hello", input="Hi")
    script = ["Let me look.", do("lookup", text="A-1")], refund(500), do("lookup", text="later")
    request = engine.ask(*script, input="Refund Zoë", conversation_id=first.conversation_id)
    engine.decide(request, arguments={**request.arguments, "amount": 50}, feedback="At most 50.")
    if not has_prompts:
        Detail.objects.all().delete()
    [case] = export()
    [path] = folder.iterdir()
    assert path.name == f"{clock.now():%Y-%m-%d}-puppet-shop-refund-edited-{str(request.pk)[:8]}.json"
    assert '\n  "input": "Refund Zoë",\n' in path.read_text()
    assert (case.decision, case.edit, case.feedback) == ("edited", {"amount": 50}, "At most 50.")
    assert case.call == files.Call(tool="Shop.refund", arguments={"order": "A-1", "amount": 500})
    assert [(turn.input, turn.output) for turn in case.earlier_turns] == [("Hi", "Hello")]
    [turn] = case.model_turns
    assert (turn.text, turn.calls[0].tool) == ("Let me look.", "Shop.lookup")
    assert turn.calls[0].result == request.run.steps.get(key="s0/t0/a0.0").shown["text"]


def test_each_call_that_people_decided_is_a_case_and_nothing_else_is(engine, cast, export):
    run = engine.start([refund(order="yes"), refund(order="no"), refund(order="waits")])
    approved, denied, _ = engine.pending(run)
    engine.decide(denied, "deny")
    engine.decide(approved)
    engine.decide(engine.ask(refund(order="outer"), gate={"min_approvals": 2}))
    engine.decide(ask(cast))
    engine.ask(refund(order="expires"), gate={"expires_in": 60})
    engine.advance(minutes=2)
    engine.rule("deny", "args.order == 'ruled'")
    engine.start(refund(order="ruled"))
    found = {case.call.arguments["order"]: case.decision for case in export()}
    assert found == {"yes": "approved", "no": "denied"}


def test_a_denied_case_knows_the_calls_beside_it_and_the_one_approved_in_its_place(engine, export):
    run = engine.start([refund(500), do("lookup", text="x")], refund(400), refund(50), refund(1))
    for action in ("deny", "deny", "approve", "approve"):
        engine.decide(engine.request(run), action)
    first = export()[0]
    assert list(map(str, first.other_calls)) == ['Shop.lookup(text="x")']
    assert list(map(str, first.accepted)) == ['Shop.refund(order="A-1", amount=50)']


def test_a_call_that_nobody_let_run_is_not_taken_for_judged(engine, export):
    engine.rule("deny", "args.order == 'ruled'", tool="Shop.refund")
    run = engine.start([refund(order=name) for name in ("denied", "ruled", "edited", "waits")])
    denied, edited, _ = engine.pending(run)
    engine.decide(denied, "deny")
    engine.decide(edited, arguments={"order": "edited", "amount": 5})
    [case] = [each for each in export() if each.decision == "denied"]
    assert [list(call.arguments.values()) for call in case.other_calls] == [["edited", 50], ["edited", 5]]


@pytest.mark.parametrize("next_call", [refund(500), refund(30, order="B-7")])
def test_the_same_call_or_another_job_is_not_accepted_in_a_denied_one_s_place(engine, export, next_call):
    run = engine.start(refund(500), next_call)
    for action in ("deny", "approve"):
        engine.decide(engine.request(run), action)
    assert [case.accepted for case in export()] == [[], []]


def test_a_call_that_asked_from_inside_its_tool_is_one_case(engine, export):
    run = engine.start_agent(calling(lambda: str(confirm("First?") and confirm("Second?"))))
    engine.decide(engine.request(run))
    assert export() == []
    engine.decide(engine.request(run), "deny", feedback="Not that.")
    [case] = export()
    assert (case.call.tool, case.decision, case.feedback) == ("Tool.act", "denied", "Not that.")


def test_what_gives_no_case_is_counted_with_the_reason(engine, cast, export):
    pruned = engine.decide(engine.ask(), "deny")
    pruning.prune_journals(actor=cast.actor("ada"), before=clock.now())
    erasure.erase_run(actor=cast.actor("ada"), run_id=engine.decide(engine.ask(), "deny").run_id)
    by_code = engine.start_agent(lambda: Pipeline(tasks=[CodeExecutionTask(on_run=lambda _: confirm("Go?"))]))
    engine.decide(engine.request(by_code), "deny")
    assert pruned.status == "denied"
    assert export() == []
    assert export.report.left_out == {
        "the run's journal was pruned": 1,
        "the run was erased": 1,
        "code asked for it, and not a model's call": 1,
    }


def test_the_filters_choose_by_agent_and_by_the_date_of_the_decision(engine, export):
    waits = engine.ask(refund(order="late"))
    engine.decide(engine.ask(refund(order="early")))
    engine.advance(days=2)
    engine.decide(waits)
    engine.decide(engine.request(engine.start_agent(calling(lambda: "done", options={}))))
    [case] = export(agent="PUPPET", since=clock.now() - timedelta(days=1))
    assert case.call.arguments["order"] == "late"


@pytest.mark.parametrize("is_native", [True, False])
def test_a_case_is_masked(engine, export, folder, is_native):
    def factory():
        schema, options = Schema({"card": str, "cvc": str}), {"redact": ["card", "cvc"]}
        pay = tool(lambda card, cvc: f"paid with {card} and {KEY}", schema=schema, options=options)
        calls = [[f"Using {CARD}", call("Tool.act", card=CARD, cvc="x9z")]] * 2
        return Agent(tools=[pay], prompt_driver=echoing(*calls, use_native_tools=is_native))

    run = engine.start_agent(factory, f"Pay with {CARD}", context={"api_key": KEY}, on_behalf_of=CARD)
    engine.decide(engine.request(run), feedback=f"Fine, {CARD}")
    engine.decide(engine.request(run), "deny")
    assert len(export()) == 2
    written = everything(folder)
    assert "paid with [redacted]" in written
    assert not [secret for secret in (CARD, "x9z", KEY) if secret in written]


def test_a_second_export_keeps_changes_by_hand_and_takes_out_what_was_erased_or_masked(
    engine, cast, export, folder
):
    first = engine.decide(engine.ask(input="I am Zelda"), "deny").run
    conversation = {"conversation_id": first.conversation_id}
    second = engine.decide(engine.ask(input=f"My number is {CARD}", **conversation), "deny")
    export()
    [path] = folder.glob(f"*{str(second.pk)[:8]}.json")
    mine = path.rename(folder / "mine.json")
    mine.write_text(json.dumps(json.loads(mine.read_text()) | {"ignore": ["order"]}))
    before = everything(folder)
    assert (len(export()), export.report.already_there, everything(folder)) == (2, 2, before)

    erasure.erase_run(actor=cast.actor("ada"), run_id=first.pk)
    engine.start(refund(card=CARD), gate={"redact": ["card"]}, **conversation)
    [case] = export()
    assert (case.ignore, case.erased_turns, export.report.cleaned) == (["order"], 1, [mine])
    assert not [word for word in ("Zelda", CARD) if word in everything(folder)]
    mine.unlink()
    assert [(case.earlier_turns, case.erased_turns) for case in export()] == [([], 1)]
    assert "Zelda" not in everything(folder)
