from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from hitl_console.worker.slots import Slots


@pytest.mark.parametrize(
    ("count", "agents", "most"), [(8, "a", 8), (8, "ab", 7), (8, "abcdef", 6), (2, "abc", 1), (1, "ab", 1)]
)
def test_one_agent_leaves_a_slot_for_each_idle_one_up_to_a_quarter(count, agents, most):
    slots = Slots(count, agents)
    with ExitStack() as taken:
        while slots.free and "a" in slots.open_to():
            taken.enter_context(slots.taken(lambda _: SimpleNamespace(run=SimpleNamespace(agent="a"))))
        assert (slots.busy, set(slots.open_to()) - {"a"}) == (most, set(agents[1:]))
    assert (slots.free, slots.open_to()) == (count, list(agents))
