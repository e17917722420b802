import os
import random

import pytest

from hitl_client._commands.hook.diffs import as_preview
from hitl_client._commands.hook.display import fields_for
from hitl_client._commands.hook.matching import LineMatcher


@pytest.fixture
def shown(tmp_path):
    (tmp_path / "a.txt").write_text("one\ntwo\none\n")
    return lambda tool, **arguments: fields_for(tool, arguments, str(tmp_path))


def sides(fields):
    return [(item["title"], item["before"], item["after"]) for item in fields["evidence"]]


def replacing(old, new, **more):
    return {"old_string": old, "new_string": new, **more}


def test_replacements_are_shown_in_their_place(shown):
    edits = [replacing("one", "1", replace_all=True), replacing("1\ntwo", "1\n2")]
    assert sides(shown("MultiEdit", file_path="a.txt", edits=edits)) == [
        ("a.txt, from line 1", "one\ntwo\none\n", "1\n2\n1\n")
    ]


@pytest.mark.parametrize(
    ("path", "old", "remark"),
    [
        ("a.txt", "one", "the text to replace is in it more than once"),
        ("a.txt", "three", "the text to replace is not in it"),
        ("b.txt", "one", "there is no such file"),
    ],
)
def test_a_replacement_with_no_single_place_is_shown_alone_and_says_why(shown, path, old, remark):
    [item] = shown("StrReplace", path=path, **replacing(old, "x"))["evidence"]
    assert (item["title"], item["before"], item["after"]) == (f"{path} ({remark})", f"{old}\n", "x\n")


def test_plain_line_ends_find_their_place_in_a_windows_file(shown, tmp_path):
    (tmp_path / "win").write_bytes(b"a\r\nb\r\nc\r\n")
    [item] = shown("Edit", file_path="win", **replacing("a\nb", "x\ny"))["evidence"]
    assert (item["title"], item["after"]) == ("win, from line 1", "x\r\ny\r\nc\r\n")


def test_writing_and_deleting_show_what_is_lost(shown):
    written = shown("Write", file_path="a.txt", content="one")
    assert sides(written) == [("a.txt, from line 1", "one\ntwo\none\n", "one")]
    assert as_preview(written["evidence"]).endswith(
        "@@\n-one\n-two\n-one\n+one\n\\ No newline at end of file\n"
    )
    assert sides(shown("Delete", file_path="a.txt")) == [("a.txt (deleted)", "one\ntwo\none\n", "")]


def test_deleting_a_missing_file_does_not_pass_for_making_one(shown):
    assert sides(shown("Delete", file_path="b.txt")) == [("b.txt (deleted)", "", "")]


def test_a_file_that_cannot_be_read_does_not_pass_for_a_new_one(shown, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "binary").write_bytes(b"\xff")
    for name in ("pipe", "binary"):
        fields = shown("Write", file_path=name, content="x\n")
        assert sides(fields) == [(f"{name} (its present content cannot be shown)", "", "x\n")]


def test_a_name_cannot_add_lines_and_a_long_diff_says_that_it_is_cut(shown):
    preview = as_preview(shown("Write", file_path="b\n+x", content="line\n" * 30_000)["evidence"])
    assert preview.startswith('--- before\n+++ after\n@@ "b\\n+x" (new file) @@\n+line\n')
    assert preview.endswith("more characters of this diff are not shown]")
    assert len(preview) < 100_000


def test_a_patch_becomes_one_diff_for_each_file(shown):
    patch = (
        "*** Begin Patch\n*** Add File: {command}\n+new\n"
        "*** Update File: b.py\n*** Move to: c.py\n@@ def f():\n x\n-y\n+z\n*** End of File\n"
        "*** Delete File: a.txt\n*** End Patch\n"
    )
    fields = shown("apply_patch", command=patch)
    assert fields["summary"] == "Delete a.txt; add 1 file; update b.py"
    assert sides(fields) == [
        ("{command} (new file)", "", "new\n"),
        ("b.py (moved to c.py), at def f():", "x\ny\n", "x\nz\n"),
        ("a.txt (deleted)", "one\ntwo\none\n", ""),
    ]


def test_evidence_has_each_changed_part_of_a_file_and_none_of_the_rest(shown, tmp_path):
    (tmp_path / "long").write_text("".join(f"{number}\n" for number in range(1, 31)))
    edits = [replacing("\n10\n", "\n-ten\n"), replacing("30\n", "30")]
    assert sides(shown("MultiEdit", file_path="long", edits=edits)) == [
        ("long, from line 7", "7\n8\n9\n10\n11\n12\n13\n", "7\n8\n9\n-ten\n11\n12\n13\n"),
        ("long, from line 27", "27\n28\n29\n30\n", "27\n28\n29\n30"),
    ]


@pytest.mark.parametrize("line", ["  *** Delete File: a.txt", "*** Rename File: a.txt", "stray"])
def test_a_patch_that_is_not_wholly_understood_gets_no_partial_diff(shown, line):
    fields = shown("apply_patch", command=f"*** Begin Patch\n*** Update File: b\n+x\n{line}\n*** End Patch")
    assert (fields["summary"], fields["evidence"]) == ("Apply a patch", [])


@pytest.mark.parametrize("tool", ["Bash", "Edit", "MultiEdit", "Write", "apply_patch", "{command}"])
def test_an_unexpected_shape_is_left_to_the_console(shown, tool):
    assert shown(tool, command=["ls"], file_path="a.txt", edits=[1], content=None) == {}


@pytest.mark.parametrize(
    ("arguments", "summary"),
    [
        ({"content": "one\ntwo", "path": "a.txt"}, "db.(x}: path {path}"),
        ({"database": "prod", "sql": "SELECT " + "a, " * 30}, "db.(x}: database {database}, sql {sql}"),
        ({"note": "word " * 99, "ids": [1, 2], "password": "hunter2"}, "db.(x}: ids {ids}"),
        ({**dict.fromkeys("abcde", "text"), "amount": 900}, "db.(x}: a {a}, b {b}, c {c}, amount {amount}"),
        ({"query": "word " * 99}, "db.(x}: query {query}"),
        ({}, "db.(x}"),
    ],
)
def test_an_mcp_calls_headline_has_the_arguments_that_say_most(shown, arguments, summary):
    assert shown("mcp__db__{x}", **arguments) == {"summary": summary}


def test_matched_lines_are_equal_and_in_order():
    chance = random.Random(23)
    for _ in range(2000):
        old, new = ([str(chance.randrange(12)) for _ in range(chance.randrange(20))] for _ in "ab")
        rebuilt, used = [], []
        for change, a, a_end, b, b_end in LineMatcher(old, new).get_opcodes():
            rebuilt += old[a:a_end] if change == "equal" else new[b:b_end]
            used += old[a:a_end]
        assert (used, rebuilt) == (old, new)


@pytest.mark.parametrize("kept", ["{}", "}}"])
def test_each_line_is_looked_at_only_a_few_times(kept):
    looks = []

    class Line(str):
        def __hash__(self):
            looks.append(1)
            return super().__hash__()

        def __ne__(self, other):
            looks.append(1)
            return super().__ne__(other)

    old, new = ([Line(f"{n} {side}" if n % 2 else kept.format(n)) for n in range(4000)] for side in "ab")
    assert sum(block.size for block in LineMatcher(old, new).get_matching_blocks()) == 2000
    assert len(looks) < 20 * len(old)
