"""The tables of moves are the only way in which a state changes, and the database holds to them too."""

import ast
import runpy

import pytest
from django.db import IntegrityError

from hitl_console.base.db import transaction
from hitl_console.core.models import Action, Request, Run, Stage
from hitl_console.core.states.actions import ACTION
from hitl_console.core.states.requests import REQUEST
from tests.support.stack import ROOT


def test_nothing_sets_a_status_apart_from_the_tables():
    found = set()
    for file in (ROOT / "hitl_console").rglob("*.py"):
        if {"core", "engine", "worker"} & set(
            file.relative_to(ROOT).parts
        ) and "migrations" not in file.parts:
            for node in ast.walk(ast.parse(file.read_text())):
                is_assigned = (
                    isinstance(node, ast.Attribute)
                    and node.attr == "status"
                    and isinstance(node.ctx, ast.Store)
                )
                is_update = isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "update"
                if is_assigned or (is_update and "status" in ast.unparse(node).rpartition(".update(")[2]):
                    found.add(file.name)
    # `stages.py` gives a new stage its first state.
    assert found == {"life_cycle.py", "stages.py"}


def test_a_move_that_is_not_in_the_table_is_refused(engine):
    request = engine.decide(engine.ask())
    with pytest.raises(RuntimeError, match="No request goes from approved to denied"):
        REQUEST.move(request, "denied")
    assert ACTION.move_all(Action.objects.all(), "unknown") == 0


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (Request, {"status": "answered"}),
        (Request, {"status": "pending"}),
        (Run, {"status": "lost"}),
        (Stage, {"status": "skipped"}),
        (Stage, {"min_approvals": 0}),
        (Action, {"status": "running"}),
        (Action, {"status": "lost", "result": None}),
    ],
)
def test_the_database_refuses_a_state_that_cannot_be(engine, model, change):
    engine.decide(engine.ask())
    with pytest.raises(IntegrityError), transaction():
        model.objects.update(**change)


def test_the_manual_draws_todays_tables():
    drawing = runpy.run_path(str(ROOT / "docs" / "life_cycles.py"))
    assert drawing["PAGE"].read_text() == drawing["draw"](), "Run `uv run python docs/life_cycles.py`."
