"""Whether a second worker doubles the runs a second, when the model takes its time."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.systems.drivers import CLIENTS, Console, running
from benchmarks.systems.report import table, verdict
from hitl_console.core.models import Request, RequestStatus, Run

RUNS, EDGE = 200, 24
MODEL_MS = 200
TARGET = 1.8


def runs_a_second(console: Console, workers: int) -> float:
    """The workers start on a full queue, and each request is approved as it appears."""
    with ThreadPoolExecutor(CLIENTS) as clients:
        runs = Run.objects.filter(
            pk__in=list(clients.map(partial(console.start, model_ms=MODEL_MS), [1] * RUNS))
        )
        started = [console.stack.spawn("worker") for _ in range(workers)]
        while runs.filter(finished_at=None).exists():
            pending = Request.objects.filter(status=RequestStatus.PENDING).values_list("pk", flat=True)
            list(clients.map(console.approve_request, map(str, pending)))
            time.sleep(0.1)
    for worker in started:
        console.stack.kill(worker)
    ends = sorted(runs.filter(status="succeeded").values_list("finished_at", flat=True))
    assert len(ends) == RUNS
    # Without the first and the last, when some slots are empty.
    return (RUNS - 2 * EDGE) / (ends[-EDGE] - ends[EDGE]).total_seconds()


def main() -> None:
    with running() as (console, _):
        # Only so that the agent is known.
        console.stack.kill(console.stack.start_worker())
        rates = [runs_a_second(console, workers) for workers in (1, 2)]

    one, two = rates
    table(
        (f"Runs a second, at {MODEL_MS} ms a turn", "One worker", "Two", "Ratio", "Target", ""),
        (
            "",
            f"{one:.1f}",
            f"{two:.1f}",
            f"{two / one:.2f}",
            f"at least {TARGET}",
            verdict(two / one >= TARGET),
        ),
    )


if __name__ == "__main__":
    main()
