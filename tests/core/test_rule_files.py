"""What a file of rules means. None of this needs a database."""

import json
import re
from datetime import timedelta

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from hitl_console.base.errors import Invalid
from hitl_console.core.rules.files import reading, writing
from hitl_console.core.rules.specs import RuleSpec, checked

START = "rules:\n  - name: A\n"


def read(text):
    return [checked(spec) for spec in reading.read(text if isinstance(text, bytes) else text.encode(), "f")]


def mistakes(text):
    with pytest.raises(Invalid) as refused:
        read(text)
    return refused.value.message.splitlines()[1:]


def rule(effect, *lines):
    """The first of the lines is line 4."""
    return START + "".join(f"    {line}\n" for line in (f"effect: {effect}", *lines))


@pytest.mark.parametrize("team", ["no", "007", "10:30", "1_000", "1.10", "1e3", "on", "2026-01-31", "0x1f"])
def test_a_name_that_looks_like_another_type_stays_as_written(team):
    [spec] = read(rule("route", f"team: {team}"))
    assert spec.team == team
    assert yaml.safe_load(writing.write([spec]))["rules"][0]["team"] == team


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("0.1", "0.1"),
        ("1_000", "1000"),
        ("'500'", "500"),
        ("1e3", "1000"),
        ("0", "0"),
        ("5 #ok", "5"),
        ("0.1000000000000000000001",) * 2,
        ("9007199254740993",) * 2,
    ],
)
def test_a_max_is_exact(written, meant):
    [spec] = read(rule("allow", "limits:", f"- max: {written}", "  window: 2d"))
    assert spec.limits == [{"sum": "", "per": "", "max": meant, "window": 172800}]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (rule("deny", "effect: allow"), 4, "effect: Line 3 gives this already"),
        (rule("deny") + "rules: []", 4, "rules: Line 1 gives this already"),
        (rule("deny") + "  - {name: ' a', effect: allow}", 4, "name: The rule on line 2 has this name too"),
        (
            rule("allow", "conditon: args.a < 5"),
            4,
            "conditon: There is no such field. Did you mean condition",
        ),
        (rule("allow") + "condition: args.a < 5", 4, "condition: There is no such field"),
        (rule("allow", "condition:"), 4, "condition: The value is missing"),
        (rule("allow", "limits:"), 4, "limits: This takes a list"),
        (rule("allow", "limits: {max: 5, window: 1d}"), 4, "limits: This takes a list"),
        (rule("allow", "limits: [5]"), 4, "limits: Each item is a mapping"),
        (rule("allow", "condition: !args.risky"), 4, "condition: YAML takes a ! at the start for a tag"),
        (rule("allow", "condition: ! args.risky"), 4, "condition: YAML takes a ! at the start for a tag"),
        (rule("allow", "condition: args.a <"), 4, "condition: The condition is not valid CEL"),
        (rule("deny", "feedback: See ticket #12"), 4, "feedback: YAML would end this at the #"),
        (rule("deny", "tool: “Billing”"), 4, "tool: YAML keeps curly quotes"),
        (rule("deny", "tool: [Billing, Hotel]"), 4, "tool: This takes one value"),
        (rule("deny", "enabled: maybe"), 4, "enabled: 'maybe' is neither true nor false"),
        (rule("deny", "team: finance"), 4, "team: Only a require rule takes team"),
        (rule("route"), 2, "team: A route needs a team"),
        (rule("route", "team: null"), 4, "team: A route needs a team"),
        (START, 2, "effect: The effect must be"),
        (rule("require", "min_approvals: 010"), 4, "min_approvals: '010' is not a plain number"),
        (rule("require", "min_approvals: 1.5"), 4, "min_approvals: '1.5' is not a whole number"),
        (rule("require", "expires_in: 10:30"), 4, "expires_in: Give a number and its unit"),
        (rule("require", "expires_in: 30"), 4, "expires_in: Give a number and its unit"),
        (rule("require", "escalate_to: a", "escalate_after: soon"), 5, "escalate_after: Give a number"),
        (rule("require", "team: a", "stages: [{team: b}]"), 5, "stages: stages cannot go with team"),
        (rule("allow", "limits: [{max: 5,000, window: 1d}]"), 4, "limits: Between braces a comma ends"),
        (rule("allow", "limits: [{max: 10:30, window: 1d}]"), 4, "limits.max: '10:30' is not a plain number"),
        (rule("allow", "limits: [{max: .inf, window: 1d}]"), 4, "limits.max: '.inf' is not a plain number"),
        (rule("allow", "limits: [{max: 5, window: 1M}]"), 4, "limits.window: M could be minutes or months"),
        (rule("allow", "limits:", "- max: 5"), 5, "limits.window: A limit's window must be"),
        (rule("allow", "limits:", *["- {max: 5, window: 1d}"] * 2), 6, "limits: Two limits differ only"),
        (rule("allow", "spot_check: 5"), 4, "spot_check: spot_check is a share from 0 to 1"),
        (rule("deny") + "---\nrules: []", 5, "A second document starts here"),
        ("rules:\n  - &a {<<: *a, name: A, effect: deny}", 2, "<<: This takes another mapping"),
        (rule("deny", "tool: *"), 4, "tool: *: This is not valid YAML"),
        (rule("deny", "feedback: Not now: later"), 4, "Put a value in single quotes"),
        (rule("deny", "feedback: 'open", "tool: a"), 4, "feedback: 'open: This is not valid YAML"),
        (START + "\teffect: deny", 3, "Use spaces in place of tabs"),
        (rule("deny", "tool:\xa0a", "agent: b"), 4, "no-break space"),
        (rule("deny").replace("name: ", "name:\xa0"), 2, "no-break space"),
        (rule("deny", "feedback: é\x00"), 4, "U+0000 is not a text character"),
        (rule("deny", "feedback: é").encode("cp1252"), 4, "Save the file as UTF-8"),
        ("[" * 5000, 1, "nested too deeply"),
        *(
            (text, 1, "write rules: []")
            for text in ("", "# none\n", "---\n", "rules:", "rules: ~", "{}", "[]")
        ),
    ],
    ids=lambda value: str(value)[-25:].encode("unicode_escape").decode(),
)
def test_a_mistake_is_named_once_with_its_line_and_field(text, line, cause):
    [message] = mistakes(text)
    assert message.startswith(f"f, line {line}: ")
    assert cause in message


def test_all_mistakes_are_listed_at_once():
    text = """rules:
  - name: A
    effect: allow
    tool: Billing.*
    limits:
      - sum: args.amount +
        max: -1
      - {max: lots, window: 1d, per: "1 +"}
  - effect: require
    stages:
      - min_approvals: 0
      - min_approvals: 101
    risk: grave
"""
    assert sorted(re.match(r"f, line (\d+): (.*?):", each).groups() for each in mistakes(text)) == [
        *[("11", "stages.min_approvals"), ("12", "stages.min_approvals"), ("13", "risk"), ("4", "tool")],
        *[("6", "limits.sum"), ("6", "limits.window"), ("7", "limits.max")],
        *[("8", "limits.max"), ("8", "limits.per"), ("9", "name")],
    ]


def test_anchors_and_merges_mean_what_they_do_in_yaml():
    text = """rules:
  - &first {name: A, effect: require, tool: &tool Billing, stages: &two [{team: a}, {team: b}]}
  - {name: B, <<: *first, agent: bot}
  - {<<: [{effect: require}, {effect: deny}], name: C, tool: *tool, stages: *two}
"""
    assert read(text) == read(json.dumps(yaml.safe_load(text)))
    assert [(each.name, each.effect, len(each.stages)) for each in read(text)] == [
        (name, "require", 2) for name in "ABC"
    ]


def test_a_file_means_the_same_however_it_was_saved():
    text = rule("Deny", "enabled: No", "agent: null", "feedback: |", "  Größer", "  als 5")
    saved = [text.replace("\n", "\r\n"), text.encode("utf-16"), text.encode("utf-8-sig"), f"---\n{text}---\n"]
    for each in saved:
        assert read(each) == [RuleSpec("A", "deny", enabled=False, feedback="Größer\nals 5")]


texts = st.text("ab1 \n\r\t#:'\"!&*-|~<%“é\x85\u2028\u202e\ufeff😀", max_size=8) | st.sampled_from(
    ["null", "~", "<<", "no", "---", "a #b"]
)
spans = st.timedeltas(timedelta(microseconds=1), timedelta(days=3650))
stages = st.fixed_dictionaries({"team": texts, "min_approvals": st.integers(1, 3)})
limits = st.fixed_dictionaries(
    {"max": st.decimals(0, 10**20, places=8) | st.integers(0, 1000), "window": st.integers(1, 10**8)}
)
names = texts.filter(str.strip)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.builds(RuleSpec, names, st.just("deny"), feedback=texts, enabled=st.booleans())
    | st.builds(RuleSpec, names, st.just("require"), stages=st.lists(stages, max_size=3), expires_in=spans)
    | st.builds(
        RuleSpec, names, st.just("allow"), limits=st.lists(limits, max_size=1), spot_check=st.floats(0, 1)
    )
)
def test_what_is_written_reads_back_the_same(spec):
    assert read(writing.write([checked(spec)])) == [checked(spec)]


@pytest.mark.parametrize("share", ["0.05", "5%", "1 in 20"])
def test_a_share_is_written_as_in_the_api_or_on_the_page(share):
    assert read(rule("allow", f"spot_check: {share}"))[0].spot_check == 0.05


def test_a_large_number_of_seconds_is_read_as_in_the_api():
    with_unit, without = (
        read(rule("allow", f"limits: [{{max: 5, window: {each}}}]")) for each in ("1d", 86400)
    )
    assert with_unit == without
