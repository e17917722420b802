"""Runs that wait inside a tool, so that a worker holds many when a fault hits it."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from hitl_console.core.models import Request, Run
from tests.support.waiting import wait_until


class Crowd:
    def __init__(self, seed, people, size):
        self._dice, self._people, self._size = random.Random(f"{seed} crowd"), people, size
        self._numbers = count()
        self._runs = Run.objects.filter(agent="crowd")
        self.most_held = 0

    def gather(self):
        """Until workers hold as many as it should have. Those that have parked stay, and do not count."""
        held = self._runs.filter(status="waiting", lease_expires_at__isnull=False)
        orders = [f"crowd-{next(self._numbers)}" for _ in range(self._size - held.count())]
        with ThreadPoolExecutor(4) as hands:
            started = list(hands.map(self._people.start_held, orders))
        unsettled = self._runs.filter(pk__in=started).exclude(status="waiting")
        wait_until(lambda: not unsettled.exists(), timeout=300)
        self.most_held = max(self.most_held, held.count())

    def approve_some(self):
        """While their workers are away. People get to the rest, and to any recovery, after the last fault."""
        pending = list(Request.objects.filter(agent="crowd", kind="approval", status="pending"))
        with ThreadPoolExecutor(4) as hands:
            list(hands.map(self._people.approve, self._dice.sample(pending, len(pending) // 3)))
