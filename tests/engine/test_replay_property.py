"""Any agent does the same whether it parks at every wait or never does."""

import random
import threading
from collections import Counter

import pytest
from django.db import connections
from griptape.artifacts import TextArtifact
from griptape.drivers.structure_run.local import LocalStructureRunDriver
from griptape.structures import Agent, Pipeline, Workflow
from griptape.tasks import CodeExecutionTask, PromptTask
from griptape.tools import StructureRunTool
from schema import Schema

from hitl_console import AskUserTool, ask, confirm, step
from hitl_console.core import runs
from hitl_console.core.models import Request
from hitl_console.engine.attempts.room import Room
from hitl_console.testing import ScriptedPromptDriver, call
from tests.support.agents import tool
from tests.support.engine import decide

LABEL = Schema({"label": str})


def random_structure(seed, log, depth=0):
    """The same seed builds the same structure. `log` gets every model input and every effect."""
    dice = random.Random(seed)

    def effect(label):
        log.append(("effect", label))
        return f"did {label}"

    def two_waits(label):
        drawn = step("before", lambda: effect(f"{label} before"))
        if confirm(f"{drawn}?"):
            step("after", lambda: effect(f"{label} after"))
        return ask(f"{label}, and then?")

    def prompt_task(name, text):
        kinds = ["Plain", "Gated", "Gated", "Waits", "Ask", *(["Sub"] if depth < 2 else [])]
        turns = [
            [dice.choice(kinds) for _ in range(dice.randint(1, 3))]
            for _ in range(dice.randint(1, 2 - bool(depth)))
        ]

        def script(turn):
            log.append(("model", name, tuple(turn.messages)))
            if turn.number == len(turns):
                return f"{name}: {turn.results}"
            return [
                calling(kind, f"{turn.input[:12]} {name} {turn.number}.{n}")
                for n, kind in enumerate(turns[turn.number])
            ]

        inner = LocalStructureRunDriver(
            create_structure=lambda: random_structure(f"{seed}{name}", log, depth + 1)
        )
        tools = [
            tool(effect, "Plain", LABEL),
            tool(effect, "Gated", LABEL, options={"summary": "{label}"}),
            tool(two_waits, "Waits", LABEL),
            AskUserTool(),
            StructureRunTool(name="Sub", description="Helps.", structure_run_driver=inner),
        ]
        return PromptTask(
            text, tools=tools, prompt_driver=ScriptedPromptDriver(script, stream=dice.random() < 0.3)
        )

    shape = dice.choice([Agent, Pipeline, Workflow] if depth == 0 else [Agent, Agent, Pipeline])
    first = prompt_task("first", "{{ args[0] }}")
    if shape is Agent:
        return Agent(tasks=[first])
    last = CodeExecutionTask(on_run=lambda task: TextArtifact(effect(task.parents_output_text)))
    if shape is Pipeline:
        return Pipeline(tasks=[first, last])
    second = prompt_task("second", "{{ args[0] }}")
    last.add_parents([first, second])
    return Workflow(tasks=[first, second, last])


def calling(kind, label):
    if kind == "Ask":
        return call("AskUserTool.ask_user", question=label)
    return call("Sub.run_structure", args=[label]) if kind == "Sub" else call(f"{kind}.act", label=label)


def respond(actor, request):
    """The same for the same place in the run, whenever it is asked."""
    dice = random.Random(request.key)
    if request.kind == "question":
        decide(actor, request, "answer", answer=f"answer {dice.random()}")
    elif request.source == "gate" and dice.random() < 0.3:
        decide(actor, request, arguments={"label": f"edited {request.key}"})
    else:
        decide(
            actor, request, dice.choice(["approve", "approve", "deny"]), feedback=dice.choice(["", "because"])
        )


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("seed", range(20))
def test_parking_at_every_wait_changes_nothing(engine, cast, seed):
    operator, parked_log, held_log = cast.actor("ada"), [], []

    parked = engine.start_agent(lambda: random_structure(seed, parked_log))
    order = random.Random(seed)
    while pending := engine.pending(parked):
        respond(operator, order.choice(pending))
        engine.work()
    parked.refresh_from_db()

    engine.runner.host.room = Room(1, 600)
    engine.deploy(lambda: random_structure(seed, held_log))
    held = runs.start_run(actor=cast.actor("rita"), agent="custom", input="Do it.")
    worker = threading.Thread(target=lambda: (engine.work(), connections.close_all()))
    worker.start()
    while worker.is_alive():
        for request in Request.objects.filter(status="pending"):
            respond(operator, request)
            engine.runner.poke(held.pk, request.pk)
        worker.join(0.01)
    held.refresh_from_db()

    assert (held.status, held.attempt) == ("succeeded", 1)
    assert parked.attempt == 1 + parked.requests.count()
    assert parked.output == held.output
    assert Counter(parked_log) == Counter(held_log)
