"""An edit is told by what it changed, however deep in a value that is."""

import random

import pytest

from hitl_client._shared.changes import changes_in, in_words
from hitl_client.api import remark_on

FILE = "".join(f"setting_{number} = {number}\n" for number in range(1, 5001))


def told(before, after):
    return in_words({"it": before}, {"it": after}, most=3, room=100)


def test_an_outside_agents_model_is_told_each_change_in_a_long_text():
    edited = FILE.replace("_900 = 900\n", "_900 = off\n").replace("setting_4000 = 4000\n", "")
    request = {"original_arguments": {"content": FILE}, "arguments": {"content": edited}, "feedback": ""}
    first, second = remark_on(request).split("; ")
    assert first == (
        'Before this call ran, a person changed content at line 900 from "…setting_900 = 900…" '
        'to "…setting_900 = off…"'
    )
    assert second.startswith("content at line 4000 from ")
    assert ["setting_4000 =" in side for side in second.split(" to ")] == [True, False]


ITEMS = [{"sku": f"S-{number}", "count": 1} for number in range(500)]


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("Kim", "Bo", 'it from "Kim" to "Bo"'),
        ([1, 2], [1], "it from [1, 2] to [1]"),
        ({"a": 1.0, "b": 2}, {"b": 2, "a": 1}, ""),
        ([1] * 99, [1] * 50 + [True] + [1] * 48, "it[50] from 1 to true"),
        (ITEMS, [*ITEMS[:400], {"sku": "S-400", "count": 9}, *ITEMS[401:]],
         'it[400] from {"sku": "S-400", "count": 1} to {"sku": "S-400", "count": 9}'),
        (ITEMS, ITEMS[:7] + ITEMS[8:], 'it[7] from {"sku": "S-7", "count": 1} to nothing'),
        ({"body": FILE, "a b": 1}, {"body": FILE, "a b": 2}, 'it["a b"] from 1 to 2'),
        ([0] * 99, [1] * 99, "it[0] from 0 to 1; it[1] from 0 to 1; it[2] from 0 to 1; it in 96 more places"),
        ("x" * 3000 + "A", "x" * 3000 + "B", f'it from "…{"x" * 35}A" to "…{"x" * 35}B"'),
        ("x" * 3000, None, f'it from "{"x" * 99}… (2,902 more characters) to null'),
    ],
    ids=range(10),
)  # fmt: skip
def test_a_change_is_named_by_its_place(before, after, words):
    assert told(before, after) == words


@pytest.mark.parametrize("seed", range(30))
def test_no_insertion_goes_untold_and_every_excerpt_is_real(seed):
    chance = random.Random(seed)
    before = after = chance.choice([FILE, "ab" * 3000, chance.randbytes(4000).hex()])
    for mark in (marks := "☃☂★"[: chance.randint(1, 3)]):
        at = chance.randrange(len(after))
        after = after[:at] + mark + after[at:]
    found = list(changes_in("it", {"it": before}, {"it": after}))
    assert all(any(mark in change.after for change in found) for mark in marks)
    assert all(change.before.strip("…") in before and change.after.strip("…") in after for change in found)
    assert sum(len(change.after) for change in found) < 1000
