"""Keeping the leases of the runs that this worker has, and giving up those whose calls hang."""

import logging
import math
import time
from collections.abc import Iterable
from contextlib import suppress

from django.conf import settings

from hitl_console.base import clock
from hitl_console.core import runs
from hitl_console.core.locks import LeaseLost
from hitl_console.engine.attempts.attempt import Attempt
from hitl_console.engine.attempts.scopes import unguarded_work

logger = logging.getLogger(__name__)


class Contact:
    """Whether this worker has been able to renew leases without a break.

    After an outage of the database every lease has lapsed, though no worker was lost. So a worker takes runs
    from others only when it has had the database for a whole lease, as they then have too.
    """

    def __init__(self) -> None:
        self._since = self._last = -math.inf
        self._streaks = 0

    def note_success(self) -> None:
        now = time.monotonic()
        if self.is_lost():
            self._since, self._streaks = now, self._streaks + 1
        self._last = now

    def note_failure(self) -> None:
        self._last = -math.inf

    def is_lost(self) -> bool:
        return time.monotonic() - self._last > settings.HITL_LEASE_SECONDS / 2

    def is_recovering(self) -> bool:
        """Just after an outage, other workers may look dead because they have yet to report."""
        return self.is_lost() or (self._streaks > 1 and not self.is_steady())

    def is_steady(self) -> bool:
        return not self.is_lost() and self._last - self._since >= settings.HITL_LEASE_SECONDS


def renew(attempts: Iterable[Attempt]) -> None:
    if holders := {attempt.lease: attempt for attempt in attempts if not attempt.abandoned}:
        asked_at = clock.elapsed()
        renewed = runs.renew(holders)
        for lease, attempt in holders.items():
            if lease in renewed:
                attempt.leased_at = asked_at
            else:
                attempt.waiter.poke()


def abandon_hung(attempts: Iterable[Attempt]) -> None:
    """Give up a run whose code gives no result in time. Waiting for a person does not count."""
    for attempt in attempts:
        silent = time.monotonic() - attempt.progressed_at
        if silent > settings.HITL_CALL_SECONDS and attempt.waiter.is_at_work and not attempt.abandoned:
            attempt.abandoned = True
            because = f"A call gave no result in {settings.HITL_CALL_SECONDS:g} seconds (HITL_CALL_SECONDS)."
            logger.error("Run %s is given up. %s", attempt.run.pk, because)
            with suppress(LeaseLost):
                # Slow code may yet finish, so only a person may start it again.
                if slow := ", ".join(unguarded_work(attempt)):
                    doubt = f"{slow} may still be running, or may have taken effect. Check before you retry."
                    runs.fail(attempt.lease, f"{because} {doubt}")
                else:
                    runs.abandon(attempt.lease, because)
