from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from hitl_console.worker.slots import Slots


@pytest.mark.parametrize(
    ("count", "agents", "most"), [(8, "a", 8), (8, "ab", 7), (8, "abcdef", 6), (2, "abc", 1), (1, "ab", 1)]
)
def test_one_agent_leaves_a_slot_for_each_idle_one_up_to_a_quarter(count, agents, most):
    slots = Slots(count, agents)
    taken = []
    while "a" in slots.open_to():
        taken.append(take(slots, "a"))
    assert (slots.busy, set(slots.open_to())) == (most, set(agents[1:]) if most < count else set())
    for slot in taken:
        slot.give_up()
    assert (slots.free, slots.open_to()) == (count, list(agents))


def take(slots, agent):
    return slots.fill(lambda _: SimpleNamespace(run=SimpleNamespace(agent=agent)))[1]


def held(slots, agent):
    (slot := take(slots, agent)).give_up()
    return slot


def test_runs_that_wake_go_in_order_and_before_new_work():
    slots = Slots(1, "a")
    first, second, working = held(slots, "a"), held(slots, "a"), take(slots, "a")
    with ThreadPoolExecutor(1) as celery:
        new_work = celery.submit(take, slots, "a")
        first.ask()
        second.ask()
        assert (first.is_awaited, second.is_awaited) == (True, True)
        working.give_up()
        assert (first.is_taken, second.is_awaited) == (True, True)
        first.give_up()
        assert (second.is_taken, new_work.done()) == (True, False)
        second.give_up()
        assert new_work.result().is_taken


def test_a_crowd_that_wakes_leaves_a_slot_for_an_idle_agent():
    slots = Slots(4, "ab")
    crowd, other = [held(slots, "a") for _ in range(9)], held(slots, "b")
    for slot in [*crowd, other]:
        slot.ask()
    assert [slot.is_taken for slot in crowd] == [True] * 3 + [False] * 6
    assert other.is_taken
