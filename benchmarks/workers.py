"""Whether a second worker doubles the runs a second, when the model takes its time."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.systems.drivers import CLIENTS, Console, running
from benchmarks.systems.report import table, verdict
from hitl_console.core.models import Request, RequestStatus, Run

RUNS = 300
MODEL_MS = 200
TARGET = 1.8


def runs_a_second(console: Console, size: int) -> float:
    """From the first start to the last end. Each request is approved as it appears."""
    began = time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(lambda _: console.start(1, model_ms=MODEL_MS), range(size)))
        while Run.objects.filter(finished_at=None).exists():
            pending = Request.objects.filter(status=RequestStatus.PENDING).values_list("pk", flat=True)
            list(clients.map(console.approve_request, map(str, pending)))
            time.sleep(0.05)
    return size / (time.monotonic() - began)


def main() -> None:
    with running() as (console, _):
        rates = []
        for _ in range(2):
            console.stack.start_worker()
            runs_a_second(console, 2 * CLIENTS)
            rates.append(runs_a_second(console, RUNS))
        assert not Run.objects.exclude(status="succeeded").exists()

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
