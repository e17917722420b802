"""From approving a crowd of waiting runs until all have finished."""

import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from benchmarks.systems.drivers import CLIENTS, WAIT_SECONDS, Dbos, LangGraph, System, running
from benchmarks.systems.report import table, verdict

RUNS = 500
TARGET = 0.7


def one_crowd(system: System, runs: list[str]) -> tuple[float, float]:
    """Runs a second, and milliseconds of CPU a run."""
    size = len(runs)
    with ThreadPoolExecutor(CLIENTS) as clients:
        began, cpu = time.monotonic(), system.cpu_seconds()
        list(clients.map(system.approve, runs))
        system.until_finished(runs)
        figures = size / (time.monotonic() - began), (system.cpu_seconds() - cpu) * 1000 / size
    assert all(system.marks.has("acted", run) for run in runs), f"{system.name} left actions out."
    return figures


def measure(commit_milliseconds: int, crowds_each: int) -> None:
    with running(Dbos, LangGraph, commit_milliseconds=commit_milliseconds) as (console, peers):
        systems = [console, *peers]
        console.start_worker()
        rounds = defaultdict(list)
        for size, seconds in [(2 * CLIENTS, 0), *[(RUNS, WAIT_SECONDS)] * crowds_each]:
            crowds = [system.start_crowd(size) for system in systems]
            time.sleep(seconds)
            for system, runs in zip(systems, crowds, strict=True):
                rounds[system].append(one_crowd(system, runs))

    rates, cpu = (
        [statistics.median(figures[index] for figures in rounds[system][1:]) for system in systems]
        for index in (0, 1)
    )
    table(
        (
            f"{RUNS} that have waited a minute, all approved, commits {commit_milliseconds} ms slower",
            *(system.name for system in systems),
        ),
        ("Runs finished a second", *(f"{rate:.1f}" for rate in rates)),
        ("CPU a run", *(f"{time:.1f} ms" for time in cpu)),
    )
    ratio = rates[0] / rates[1]
    table(
        ("Measure", "Ratio", "Target", ""),
        ("Runs a second / DBOS", f"{ratio:.2f}", f"at least {TARGET}", verdict(ratio >= TARGET)),
    )


if __name__ == "__main__":
    measure(0, 3)
    measure(10, 1)
