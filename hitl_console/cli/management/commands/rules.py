import sys
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from django.template.defaultfilters import pluralize
from django.utils.text import Truncator

from hitl_console.accounts.actors import SHELL
from hitl_console.base.errors import Invalid
from hitl_console.cli.base import ConsoleCommand, require_tables
from hitl_console.cli.terminal import printable
from hitl_console.core.rules import trial
from hitl_console.core.rules.editing import draft_rule
from hitl_console.core.rules.files import applying, reading, writing
from hitl_console.core.rules.files.applying import Plan
from hitl_console.core.rules.files.writing import on_one_line
from hitl_console.core.rules.specs import BLANK, RuleSpec, spec_of
from hitl_console.web.presenters.rule_warnings import RuleWarnings

_CALLS_SHOWN = 20
# For a rule that is added or removed. A change shows whole.
_LINE_CHARACTERS = 300


class Command(ConsoleCommand):
    help = "Export the rules as YAML, or make them match a file."
    # Only a real `apply` looks for a restore, since someone may export from a backup.
    preparations = (require_tables,)

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        verbs.add_parser("export", help="print every rule as YAML")
        apply = verbs.add_parser("apply", help="make the rules match a file, by name")
        apply.add_argument("file", metavar="FILE", help="a YAML file, or - for standard input")
        apply.add_argument(
            "--dry-run",
            action="store_true",
            help="change nothing, and show which past calls would have gone otherwise",
        )
        apply.add_argument("--prune", action="store_true", help="also remove the rules that the file lacks")

    def handle(self, *, verb: str, **options: Any) -> None:
        # A file is read as UTF-8 whatever the locale, so it is written so too.
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        if verb == "export":
            self.stdout.write(writing.write(map(spec_of, applying.stored_rules())))
        else:
            self._apply(_read(options["file"]), options["prune"], options["dry_run"])

    def _apply(self, stated: list[RuleSpec], prune: bool, dry_run: bool) -> None:
        if dry_run:
            plan = applying.plan_for(stated, prune=prune)
        else:
            for prepare in ConsoleCommand.preparations:
                prepare()
            plan = applying.apply(actor=SHELL, stated=stated, prune=prune)
        lines = [*_changes(plan)]
        if dry_run and lines:
            lines += _past_calls(plan)
        self.stdout.write(printable("\n".join([*lines, *_totals(plan, dry_run)])))
        warnings, warned = RuleWarnings(), defaultdict(list)
        for spec in plan.new_specs:
            for warning in warnings.on_saving(draft_rule(spec)):
                warned[warning].append(_quoted(spec.name))
        for warning, names in warned.items():
            self.stderr.write(printable(f"Warning: {', '.join(names)}: {warning}"), style_func=str)


def _read(file: str) -> list[RuleSpec]:
    try:
        if file == "-":
            return reading.read(sys.stdin.buffer.read(), "standard input")
        return reading.read(Path(file).read_bytes(), file)
    except OSError as error:
        raise CommandError(f"Cannot read {file}: {error.strerror}.") from None
    except Invalid as mistakes:
        raise CommandError(printable(mistakes.message)) from None


def _changes(plan: Plan) -> Iterator[str]:
    for spec in plan.added:
        yield from (f"Add {_quoted(spec.name)}", *_fields(spec), "")
    for rule, spec in plan.changed:
        yield f"Change {_quoted(rule.name)}"
        before, after = _shown(spec_of(rule)), _shown(spec)
        for name in after:
            if getattr(rule, name) != getattr(spec, name):
                yield from (f"  - {name}: {before[name]}", f"  + {name}: {after[name]}")
        yield ""
    for rule in plan.removed:
        yield from (f"Remove {_quoted(rule.name)}", *_fields(spec_of(rule)), "")


def _fields(spec: RuleSpec) -> list[str]:
    given = writing.fields_of(spec)
    lines = (f"  {name}: {on_one_line(value)}" for name, value in given.items() if name != "name")
    return [Truncator(line).chars(_LINE_CHARACTERS) for line in lines]


def _shown(spec: RuleSpec) -> dict[str, str]:
    values = vars(BLANK) | writing.fields_of(spec)
    return {name: "(none)" if each in ("", None, []) else on_one_line(each) for name, each in values.items()}


def _past_calls(plan: Plan) -> Iterator[str]:
    kept = [*plan.unchanged, *plan.unlisted]
    before = [*kept, *(rule for rule, _ in plan.changed), *plan.removed]
    found = trial.compare(SHELL, before, [*kept, *map(draft_rule, plan.new_specs)])
    differing = len(found.differences)
    yield f"{differing:,} of {found.tried:,} past call{pluralize(found.tried)} would have gone otherwise."
    # By the kind of change, so that a common one cannot crowd out a rare one.
    by_change: dict[tuple[str, str], list[str]] = {}
    for call, was, would_be in found.differences:
        described = f"{call.created_at:%Y-%m-%d %H:%M} UTC  {call.pk}  {on_one_line(call.summary[:80])}"
        by_change.setdefault((was, would_be), []).append(described)
    for (was, would_be), calls in by_change.items():
        yield f"  {len(calls):,} {was} -> {would_be}"
        yield from (f"    {call}" for call in calls[:_CALLS_SHOWN])
        if len(calls) > _CALLS_SHOWN:
            yield f"    and {len(calls) - _CALLS_SHOWN:,} earlier"
    if found.redacted:
        yield f"{found.redacted:,} more could not be tried, as a rule reads a redacted value."
    yield ""


def _totals(plan: Plan, dry_run: bool) -> Iterator[str]:
    if plan.unlisted:
        names = ", ".join(_quoted(rule.name) for rule in plan.unlisted)
        yield f"Not in the file, and kept without --prune: {names}."
    added, changed, removed = len(plan.added), len(plan.changed), len(plan.removed)
    if not (added or changed or removed):
        yield "Nothing to change."
    elif dry_run:
        yield f"Dry run: {added} to add, {changed} to change, {removed} to remove. Nothing was changed."
    else:
        yield f"{added} added, {changed} changed, {removed} removed."


def _quoted(name: str) -> str:
    return f"“{on_one_line(name)}”"
