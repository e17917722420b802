"""What parked runs cost the worker that ran each of them up to its request."""

import statistics
import time

from benchmarks.systems.drivers import footprint, running
from benchmarks.systems.report import table, verdict
from hitl_console.worker import sweeper

RUNS = 10_000
BATCH = 200
MOST_MIB = 20
MOST_SWEEP_MS = 50


def one_sweep() -> float:
    began = time.monotonic()
    sweeper.sweep()
    sweeper.wake_for_queued(["refunds"], None, 8)
    return (time.monotonic() - began) * 1000


def main() -> None:
    with running() as (console, _):
        console.start_worker(holding=False)
        # A finished batch first, so that the thread pool and the caches are full while nothing is parked.
        warm_up = console.start_crowd(BATCH, steps=0)
        for run in warm_up:
            console.approve(run)
        console.until_finished(warm_up)
        threads_before, memory_before = footprint(console.stack.worker)
        for _ in range(RUNS // BATCH):
            console.start_crowd(BATCH, steps=0)
        threads_after, memory_after = footprint(console.stack.worker)
        sweep = statistics.median(one_sweep() for _ in range(21))

    threads, memory = threads_after - threads_before, memory_after - memory_before
    table(
        (f"{RUNS:,} parked runs", "Figure", "Target", ""),
        ("More threads", f"{threads} (from {threads_before})", "none", verdict(threads <= 0)),
        (
            "More memory",
            f"{memory:.1f} MiB (from {memory_before:.0f})",
            f"under {MOST_MIB} MiB",
            verdict(memory < MOST_MIB),
        ),
        ("Idle sweep, p50", f"{sweep:.1f} ms", f"under {MOST_SWEEP_MS} ms", verdict(sweep < MOST_SWEEP_MS)),
    )


if __name__ == "__main__":
    main()
