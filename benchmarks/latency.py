"""From sending the decision's POST to the first line of the action."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable

from benchmarks.systems.drivers import WAIT_SECONDS, ConsolePage, Dbos, LangGraph, System, running
from benchmarks.systems.report import table, verdict

CROWD = 200
SAMPLES = 40
WARM_UP = 3
# Lets a system finish going to sleep, as it would have long before a person decides.
SETTLE_SECONDS = 0.1


def time_decision(system: System, run: str) -> float:
    time.sleep(SETTLE_SECONDS)
    assert not system.marks.has("acted", run), f"{system.name} acted before the approval."
    sent = time.monotonic()
    system.approve(run)
    acted = system.marks.time_of("acted", run)
    system.until_finished([run])
    return (acted - sent) * 1000


def medians(systems: list[System], next_run: Callable[[System], str], samples: int) -> list[float]:
    """The systems take turns, so that a noisy moment falls on all of them."""
    times = defaultdict(list)
    for _ in range(WARM_UP + samples):
        for system in systems:
            times[system].append(time_decision(system, next_run(system)))
    return [statistics.median(times[system][WARM_UP:]) for system in systems]


def fresh(steps: int) -> Callable[[System], str]:
    return lambda system: system.start_crowd(1, steps)[0]


def main() -> None:
    with running(Dbos, LangGraph) as (console, peers):
        systems = [console, *peers, page := ConsolePage(console)]
        console.start_worker()
        crowds = {system: system.start_crowd(CROWD) for system in systems[:-1]}
        crowds[page] = crowds[console]
        time.sleep(WAIT_SECONDS)
        held = medians(systems, lambda system: crowds[system].pop(0), SAMPLES)
        for system in systems[:-1]:
            for run in crowds[system]:
                system.approve(run)
            system.until_finished(crowds[system])
        console.start_worker(holding=False)
        parked = medians(systems, fresh(1), SAMPLES)
        short, long = (medians(systems, fresh(steps), 7) for steps in (10, 100))

    figures = {
        f"Among {CROWD} that have waited a minute": held,
        "Parked, 1 step": parked,
        "Parked, 10 steps": short,
        "Parked, 100 steps": long,
    }
    table(
        ("Decision to action, p50", *(system.name for system in systems)),
        *((name, *(f"{time:.1f} ms" for time in times)) for name, times in figures.items()),
    )
    ratios = [
        ("After a minute / DBOS", held[0] / held[1], 1.3),
        ("Parked, 1 step / DBOS", parked[0] / parked[1], 1.8),
        ("After a minute, by the page / by the API", held[3] / held[0], 1.2),
        ("Parked, by the page / by the API", parked[3] / parked[0], 1.2),
        ("100 steps / 10 steps", long[0] / short[0], 10.0),
    ]
    table(
        ("Measure", "Ratio", "Target", ""),
        *((name, f"{ratio:.2f}", f"at most {most}", verdict(ratio <= most)) for name, ratio, most in ratios),
    )


if __name__ == "__main__":
    main()
