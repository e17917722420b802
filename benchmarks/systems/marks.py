"""How the measured processes tell the benchmark when something happened, by the machine's monotonic clock."""

import os
import threading
import time
from pathlib import Path

VARIABLE = "BENCHMARK_MARKS"


def mark(what: str, run: str) -> None:
    line = f"{what} {run} {time.monotonic()}\n"
    with Path(os.environ[VARIABLE]).open("w") as pipe:
        pipe.write(line)


class Marks:
    """Reads from a named pipe, so that waiting for a mark takes no CPU from what is measured."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "marks"
        os.mkfifo(self.path)
        self._times: dict[tuple[str, str], float] = {}
        self._arrived = threading.Condition()
        threading.Thread(target=self._read, args=[os.open(self.path, os.O_RDWR)], daemon=True).start()

    def time_of(self, what: str, run: str) -> float:
        with self._arrived:
            if not self._arrived.wait_for(lambda: (what, run) in self._times, timeout=300):
                raise TimeoutError(f"Run {run} never got to {what!r}.")
            return self._times[what, run]

    def has(self, what: str, run: str) -> bool:
        return (what, run) in self._times

    def _read(self, descriptor: int) -> None:
        with os.fdopen(descriptor) as pipe:
            for what, run, at in map(str.split, pipe):
                with self._arrived:
                    self._times.setdefault((what, run), float(at))
                    self._arrived.notify_all()
