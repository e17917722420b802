"""What held runs cost their worker while nothing happens, and how long it takes to park them all."""

import time

from benchmarks.systems.drivers import WAIT_SECONDS, Console, cpu_seconds_of, footprint, running
from benchmarks.systems.report import table, verdict
from hitl_console.core.models import Run, RunStatus

RUNS = 500
MOST_CPU = 2
MOST_MIB = 250


def idle_percent(console: Console, seconds: float) -> float:
    before = cpu_seconds_of(console.stack.worker)
    time.sleep(seconds)
    return (cpu_seconds_of(console.stack.worker) - before) * 100 / seconds


def main() -> None:
    with running() as (console, _):
        console.start_worker()
        worker = console.stack.worker
        for run in (warm_up := console.start_crowd(16)):
            console.approve(run)
        console.until_finished(warm_up)
        (_, memory_before), cpu_before = footprint(worker), idle_percent(console, WAIT_SECONDS / 3)
        console.start_crowd(RUNS)
        # Until the wake-ups that are left over have been read.
        time.sleep(5)
        cpu = idle_percent(console, WAIT_SECONDS)
        memory = footprint(worker)[1] - memory_before
        began = time.monotonic()
        worker.terminate()
        worker.wait()
        stopping = time.monotonic() - began
        assert Run.objects.filter(status=RunStatus.WAITING, lease_expires_at=None).count() == RUNS

    table(
        (f"{RUNS} held runs", "Figure", "Target", ""),
        (
            "CPU while idle",
            f"{cpu:.1f}% of a core ({cpu_before:.1f}% with none)",
            f"under {MOST_CPU}%",
            verdict(cpu < MOST_CPU),
        ),
        ("More memory", f"{memory:.0f} MiB", f"under {MOST_MIB} MiB", verdict(memory < MOST_MIB)),
        ("From SIGTERM until all are parked", f"{stopping:.1f} s", "", ""),
    )


if __name__ == "__main__":
    main()
