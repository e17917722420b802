"""Sends on what models are writing, from a thread of its own, so that no model waits for masking or Redis."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from hitl_console import hints
from hitl_console.base.secrecy import Secrets
from hitl_console.core.locks import Lease
from hitl_console.core.runs import partials

logger = logging.getLogger(__name__)

# A text that has grown this often with nothing to show, such as reasoning, waits its turn like the others.
_EAGER_READS = 10
_SHORTEST_PAUSE_SECONDS = 0.05
# Each partial has all the text so far, so a long message is sent less often.
_CHARACTERS_PER_SECOND = 20_000
# The most of this thread's time that goes to messages that have begun. Their models need the rest.
_BUSIEST = 0.2
# An unchanged text is sent again after this long, for a reader who has just joined.
_REPEAT_SECONDS = 1
# Few, as another message's first words may have to wait for them.
_BATCH = 8


@dataclass(eq=False)
class Writing:
    lease: Lease
    number: int
    secrets: Secrets
    # Gives the text so far, unmasked.
    read: Callable[[], str]
    sent: str = ""
    sent_at: float = -math.inf
    has_grown: bool = False
    reads: int = 0
    length: int = 0


class Relay:
    def __init__(self) -> None:
        self._writings: set[Writing] = set()
        self._has_work = threading.Event()
        self._sequence = count()
        self._seconds_each = 0.0
        # When the thread will next look by itself.
        self._wakes_at = math.inf
        self.is_running = False

    def start(self) -> None:
        self.is_running = True
        threading.Thread(target=self._run, name="replies", daemon=True).start()

    @contextmanager
    def relaying(self, writing: Writing) -> Iterator[Callable[[], None]]:
        """Gives the function to call when the text has changed."""

        def note_change() -> None:
            had_grown, writing.has_grown = writing.has_grown, True
            if not had_grown and self._due_at(writing) < self._wakes_at:
                self._has_work.set()

        self._writings.add(writing)
        try:
            yield note_change
        finally:
            self._writings.remove(writing)

    def _due_at(self, writing: Writing) -> float:
        """A message's first words are due before all else."""
        if not writing.sent and writing.reads < _EAGER_READS:
            return -math.inf if writing.has_grown else math.inf
        pause = max(
            _SHORTEST_PAUSE_SECONDS if writing.has_grown else _REPEAT_SECONDS,
            writing.length / _CHARACTERS_PER_SECOND,
            len(self._writings) * self._seconds_each / _BUSIEST,
        )
        return writing.sent_at + pause

    def _run(self) -> None:
        while True:
            self._has_work.clear()
            self._wakes_at = math.inf
            due_at, now = {each: self._due_at(each) for each in self._writings.copy()}, time.monotonic()
            due = sorted((each for each in due_at if due_at[each] <= now), key=due_at.__getitem__)
            if not due:
                self._wakes_at = min(due_at.values(), default=math.inf)
                self._has_work.wait(None if self._wakes_at == math.inf else self._wakes_at - now)
                continue
            batch = [each for each in due if not each.sent] or due[:_BATCH]
            began = time.thread_time()
            try:
                self._send(batch)
            except Exception as error:
                logger.warning("Replies will arrive whole, as a part failed (%s).", type(error).__name__)
            self._seconds_each += ((time.thread_time() - began) / len(batch) - self._seconds_each) / 10

    def _send(self, batch: list[Writing]) -> None:
        """In one round trip, so that a slow Redis or a busy machine builds up no queue."""
        for writing in batch:
            has_grown, writing.has_grown, writing.sent_at = writing.has_grown, False, time.monotonic()
            if has_grown:
                text = writing.read()
                writing.reads, writing.length = writing.reads + bool(text), len(text)
                writing.sent = partials.public_part(text, writing.secrets)
        hints.replies_grew({each.lease.run_id: self._seal(each) for each in batch if each.sent})

    def _seal(self, writing: Writing) -> str:
        return partials.Partial(
            run_id=writing.lease.run_id,
            attempt=writing.lease.attempt,
            sequence=next(self._sequence),
            number=writing.number,
            text=writing.sent,
        ).seal()


relay = Relay()
