import threading
import time
from collections.abc import Callable
from typing import Any


def in_background(work: Callable[..., None], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


class Errands:
    """Threads that have something to tell the console, which an orderly end waits for."""

    def __init__(self) -> None:
        self._threads: set[threading.Thread] = set()

    def start(self, work: Callable[..., None], *arguments: Any) -> None:
        self._threads.difference_update([each for each in list(self._threads) if not each.is_alive()])
        self._threads.add(in_background(work, *arguments))

    def wait(self, deadline: float) -> None:
        for thread in list(self._threads):
            thread.join(max(0, deadline - time.monotonic()))
