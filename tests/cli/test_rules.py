import io
import re
import sys
import time
from functools import partial

import pytest
from django.core.management import CommandError, call_command

from hitl_console.accounts.actors import SHELL
from hitl_console.audit import sealing
from hitl_console.core import rules
from hitl_console.core.models import Rule
from hitl_console.core.rules import RuleSpec, editing
from hitl_console.core.rules.files import applying
from tests.support.engine import refund
from tests.support.racing import race
from tests.support.stack import ROOT
from tests.web.helpers import ask, events

on_sqlite = pytest.mark.databases("sqlite")
EXAMPLE = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/operate/rule-files.md").read_text(), re.S)[1]
SMALL = "rules: [{name: Small, effect: allow, condition: args.amount < 50, limits: [%s]}]"


@pytest.fixture
def apply(database, monkeypatch, capsys):
    def run(text, *flags):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        call_command("rules", "apply", "-", *flags)
        return capsys.readouterr()

    return run


def exported():
    call_command("rules", "export", stdout=(output := io.StringIO()))
    return output.getvalue()


def stored():
    return list(Rule.objects.order_by("pk").values()), sealing.events().count()


def test_the_manuals_file_is_applied_once_and_so_is_its_export(apply):
    output, warnings = apply(EXAMPLE)
    assert "Add “Small refunds”\n  effect: allow\n" in output
    assert output.endswith("3 added, 0 changed, 0 removed.\n")
    assert "Warning: “Large refunds”: There is no team leads" in warnings
    assert [event.actor for event in events("rule.created")] == ["shell"] * 3
    before = stored()
    assert apply(EXAMPLE, "--prune") == apply(exported(), "--prune") == ("Nothing to change.\n", "")
    assert stored() == before


@on_sqlite
def test_a_change_keeps_the_rule_and_prints_only_the_fields_that_differ(apply):
    apply(EXAMPLE)
    ids = set(Rule.objects.values_list("pk"))
    changed = EXAMPLE.replace("Large", "LARGE").replace("    expires_in: 2d\n", "").replace("0.05", "10%")
    assert apply(changed).out.splitlines() == [
        *("Change “Small refunds”", "  - spot_check: 0.05", "  + spot_check: 0.1", ""),
        *("Change “Large refunds”", "  - name: Large refunds", "  + name: LARGE refunds"),
        *("  - expires_in: 2d", "  + expires_in: (none)", "", "0 added, 2 changed, 0 removed."),
    ]
    assert (set(Rule.objects.values_list("pk")), len(events("rule.changed"))) == (ids, 2)


@on_sqlite
def test_only_prune_removes_rules_and_standing_approvals_stay_out_of_it_all(apply, engine):
    engine.decide(engine.ask(refund()), standing=True)
    standing = Rule.objects.values().get()
    assert exported() == "rules: []\n"
    assert "1 added" in apply(f"rules: [{{name: {standing['name']}, effect: deny}}]").out
    assert f"kept without --prune: “{standing['name']}”." in apply("rules: []").out
    with pytest.raises(CommandError, match="standard input, line 1"):
        apply("", "--prune")
    assert Rule.objects.count() == 2
    assert "0 added, 0 changed, 1 removed." in apply("rules: []", "--prune").out
    assert Rule.objects.values().get() == standing


@on_sqlite
def test_a_renamed_rule_keeps_what_its_limits_have_used(apply, cast):
    small = SMALL % "{max: 1, window: 1d}"
    apply(small)
    assert ask(cast).automatic
    assert "0 added, 1 changed, 0 removed." in apply(small.replace("Small", "Little"), "--prune").out
    assert (Rule.objects.get().name, ask(cast).automatic) == ("Little", False)


@on_sqlite
@pytest.mark.parametrize(
    "rule",
    [
        "effect: require, condition: args.ammount > 5",
        "effect: allow, limits: [{sum: args.ammount, max: 5, window: 1d}]",
    ],
)
def test_a_dry_run_names_what_cannot_be_evaluated(apply, cast, rule):
    ask(cast)
    [change] = re.findall("->.*", apply(f"rules: [{{name: Typo, {rule}}}]", "--dry-run").out)
    assert re.search("“Typo” cannot be evaluated: .*ammount", change)


def test_a_mistake_or_a_failure_half_way_changes_nothing(apply, monkeypatch):
    apply(EXAMPLE)
    before = stored()
    changed = EXAMPLE.replace("500", "900").replace("Large", "Big")
    with pytest.raises(CommandError, match="line 20: expires_in"):
        apply(changed.replace("2d", "2"), "--prune")
    monkeypatch.setattr(editing, "create_rule", lambda **_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        apply(changed, "--prune")
    assert stored() == before


@on_sqlite
def test_a_dry_run_shows_the_past_calls_that_would_have_gone_otherwise(apply, cast):
    apply(SMALL % "")
    first, second, large = (ask(cast, {"amount": each}, summary="Pay\x1b[2J") for each in (30, 30, 90))
    before = stored()
    output = apply(SMALL % "{sum: args.amount, max: 50, window: 1d}", "--dry-run").out
    assert "1 of 3 past calls would have gone otherwise.\n  1 allowed -> held by a limit\n" in output
    assert [str(call.pk) in output for call in (first, second, large)] == [False, True, False]
    assert "\x1b" not in output
    assert output.endswith("Dry run: 0 to add, 1 to change, 0 to remove. Nothing was changed.\n")
    assert "2 allowed -> left to its gate" in apply("rules: []", "--dry-run", "--prune").out
    assert stored() == before


@on_sqlite
def test_a_file_is_named_in_errors_and_output_is_utf8_in_any_locale(database, tmp_path, monkeypatch):
    file = tmp_path / "my rules.yaml"
    with pytest.raises(CommandError, match=r"Cannot read .*my rules\.yaml: No such file"):
        call_command("rules", "apply", file)
    file.write_text("rules: [{name: Größe, effect: deny}]")
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    call_command("rules", "apply", file)
    assert "Add “Größe”" in sys.stdout.buffer.getvalue().decode()


@pytest.fixture
def slow_saves(monkeypatch):
    """Leaves the other thread time to get between a check and its write."""
    save = Rule.save
    monkeypatch.setattr(Rule, "save", lambda *args, **kwargs: (time.sleep(0.05), save(*args, **kwargs)))


def test_two_applies_at_once_leave_exactly_one_of_the_files(database, slow_saves):
    files = [[RuleSpec(f"{side}{number}", "deny") for number in range(2)] for side in "ab"]
    applies = [partial(applying.apply, actor=SHELL, stated=each, prune=True) for each in files]
    assert race(*applies) == ["done", "done"]
    assert list(map(rules.spec_of, applying.stored_rules())) in files


def test_of_two_admins_who_race_for_a_name_one_is_told(database, slow_saves):
    old = rules.create_rule(actor=SHELL, spec=RuleSpec("Old", "deny"))
    assert race(
        partial(rules.create_rule, actor=SHELL, spec=RuleSpec("New", "deny")),
        partial(rules.create_rule, actor=SHELL, spec=RuleSpec("NEW", "deny")),
        partial(rules.change_rule, actor=SHELL, rule_id=old.pk, spec=RuleSpec("new", "deny")),
    ) == ["done", "name_taken", "name_taken"]
