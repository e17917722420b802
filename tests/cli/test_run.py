import json
import re

import pytest

from hitl_console.cli.terminal import harmless, printable
from hitl_console.core.models import Run
from tests.support import ledger
from tests.support.engine import do, puppet_context, refund


@pytest.mark.databases("sqlite")
def test_a_run_is_answered_in_a_terminal_and_rejoined_after_it_closed(bare_stack):
    bare_stack.start_worker()
    question = do("AskUserTool.ask_user", question="Which \x1b[2Jorder?", choices=["A", "B"])
    context = json.dumps(puppet_context(question, refund(), do("ask_form"), refund(7)))

    closed = bare_stack.command("run", "puppet", "Do", "it", "--context", context, input="2\r\n")
    assert (closed.returncode, closed.stdout) == (3, "")
    assert "Which <U+001B>[2Jorder?" in closed.stderr
    run_id = re.search(r"--attach (\S+)", closed.stderr)[1]
    assert re.search(rf"{run_id} +\w+ +puppet +Do it", bare_stack.command("run", "--list").stdout)

    edit = ["what", "e", '{"amount": "many"}', "e", '{"amount": 9}']
    form = ["Kim", "1,000", "Kim", "3", "", "2", "y", ""]
    rejoined = bare_stack.command("run", "--attach", run_id, input="\n".join([*edit, *form, "d", "Enough."]))
    assert rejoined.stdout == "Done. This call was not run. A person denied it.\nFeedback: Enough.\n"
    assert "is not of type 'integer'" in rejoined.stderr
    assert "with no separators" in rejoined.stderr
    chosen, _, shipping, _ = ledger.told()
    assert chosen == "B"
    assert json.loads(shipping) == {
        "name": "Kim",
        "boxes": 3,
        "weight": None,
        "speed": "fast",
        "insured": True,
        "labels": [],
    }
    assert [entry["amount"] for entry in ledger.read("refund")] == [9]


@pytest.mark.long
def test_a_run_needs_no_text_and_standard_input_is_only_for_answers(bare_stack):
    bare_stack.start_worker()
    context = json.dumps(puppet_context(do("AskUserTool.ask_user", question="Which order?")))
    done = bare_stack.command("run", "puppet", "--context", context, input="A-7\n")
    assert (done.returncode, done.stdout) == (0, "Done. A-7\n")
    assert "It has no input" in done.stderr
    assert bare_stack.command("run", "--list").stdout.endswith("puppet  (no input)\n")


def test_a_terminal_shows_what_would_hide_or_reorder_text():
    assert printable("a\u202eb\ufe0f\u3164\r\n日本\t🙂") == "a<U+202E>b<U+FE0F><U+3164><U+000D>\n日本\t🙂"


def test_output_keeps_its_emoji_and_loses_only_its_control_characters():
    assert harmless("\x1b[2J👩\u200d💻\n") == "<U+001B>[2J👩\u200d💻\n"


@pytest.mark.databases("sqlite")
def test_a_detached_run_prints_only_its_id(engine, bare_stack):
    done = bare_stack.command("run", "puppet", "Do", "it", "--detach")
    assert (done.returncode, done.stdout) == (0, f"{Run.objects.get(input='Do it', status='queued').pk}\n")
