"""Two web processes, three workers, and what is done to them. Only our own processes are signalled."""

import random
import signal
import threading
import time
from collections import Counter

from django.db import connections

from hitl_console.cli import redis_server
from tests.chaos.people import MILLIS
from tests.support import ledger

LEASE_SECONDS = 3
LONGEST_FREEZE_SECONDS = 12
HOLD_SECONDS = 10
SLOTS = 16
ROUND = (
    "kill_worker",
    "freeze_worker",
    "freeze_worker",
    "kill_web",
    "empty_redis",
    "restart_redis",
    "restart_postgres",
)


class Faults:
    def __init__(self, seed, stack, postgres):
        self.done = Counter()
        self._dice = random.Random(f"{seed} faults")
        self._stack, self._postgres = stack, postgres
        stack.env.update(
            HITL_AGENTS="tests.chaos.agent",
            HITL_LEASE_SECONDS=str(LEASE_SECONDS),
            HITL_HOLD_SECONDS=str(HOLD_SECONDS),
        )
        self._webs = {port: stack.start_web(port) for port in (stack.port, redis_server.free_port())}
        self._workers = [stack.start_worker(SLOTS) for _ in range(3)]
        self._thaws = {}
        self._round = []
        self.urls = [f"http://127.0.0.1:{port}" for port in self._webs]

    def play_next(self):
        """Each round has every kind of fault, in the seed's order. A freeze lasts into the next faults."""
        if not self._round:
            self._round = self._dice.sample(ROUND, len(ROUND))
        time.sleep(self._dice.uniform(1, 4))
        fault = self._round.pop()
        getattr(self, fault)()
        self.done[fault.replace("_", " ")] += 1

    def wait_for_thaws(self):
        for thaw in self._thaws.values():
            thaw.join()

    def died_unasked(self):
        return [process for process in (*self._webs.values(), *self._workers) if process.poll() is not None]

    def kill_worker(self):
        index = self._awake_worker()
        self._stack.kill(self._workers[index])
        self._workers[index] = self._stack.start_worker(SLOTS)

    def freeze_worker(self):
        index = self._awake_worker()
        self._workers[index].send_signal(signal.SIGSTOP)
        self._thaws[index] = threading.Thread(target=_thaw_at_the_worst_moment, args=[self._workers[index]])
        self._thaws[index].start()

    def kill_web(self):
        port = self._dice.choice(list(self._webs))
        assert self._webs[port].poll() is None, self._stack.log(self._webs[port])[-3000:]
        self._stack.kill(self._webs[port])
        self._webs[port] = self._stack.start_web(port)

    def empty_redis(self):
        self._stack.redis.flush()

    def restart_redis(self):
        self._stack.redis.stop()
        time.sleep(self._dice.uniform(0, 3))
        self._stack.redis.start()

    def restart_postgres(self):
        self._postgres.stop()
        time.sleep(self._dice.uniform(0, 4))
        self._postgres.start()
        connections.close_all()

    def _awake_worker(self):
        index = self._dice.randrange(len(self._workers))
        if index in self._thaws:
            self._thaws[index].join()
        assert self._workers[index].poll() is None, self._stack.log(self._workers[index])[-3000:]
        return index


def _thaw_at_the_worst_moment(worker):
    """When another worker is inside a long action of a run that this one may still take for its own."""
    deadline = time.monotonic() + LONGEST_FREEZE_SECONDS
    time.sleep(LEASE_SECONDS)
    before = ledger.read()
    its_runs = {
        run for run, pid in {line["run"]: line["pid"] for line in before}.items() if pid == worker.pid
    }
    while time.monotonic() < deadline and not any(
        line["run"] in its_runs and line.get("millis") == max(MILLIS) for line in ledger.read()[len(before) :]
    ):
        time.sleep(0.2)
    worker.send_signal(signal.SIGCONT)
