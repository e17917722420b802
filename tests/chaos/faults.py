"""Two web processes, three workers, and what is done to them. Only our own processes are signalled."""

import random
import signal
import threading
import time
from collections import Counter
from datetime import timedelta

from django.db import connections

from hitl_console.audit import query, sealing
from hitl_console.base import clock
from hitl_console.core.models import Run
from tests.chaos.people import MILLIS
from tests.support import ledger
from tests.support.link import MARKER_COMMIT
from tests.support.ports import free_port
from tests.support.stack import skewed
from tests.support.waiting import wait_until

LEASE_SECONDS = 3
LONGEST_FREEZE_SECONDS = 12
LONGEST_STALL_SECONDS = 20
HOLD_SECONDS = 10
SLOTS = 16
# Of each worker's clock, in seconds. The first is past every request's deadline.
SKEWS = (7200, -0.5, 0)
ROUND = (
    "kill_worker",
    "freeze_worker",
    "freeze_worker",
    "stall_link_at_a_marker",
    "stall_link_while_sealing",
    "kill_web",
    "empty_redis",
    "restart_redis",
    "restart_postgres",
    "postgres_outage",
    "rolling_deploy",
    "flood",
)
# SQLite has no server to stop and no link to stall, and all of its processes share one machine's clock.
SQLITE_ROUND = tuple(fault for fault in ROUND if "link" not in fault and "postgres" not in fault)


class Faults:
    def __init__(self, seed, stack, postgres, links):
        """Each worker reaches the database over one of the links. On SQLite there are none."""
        self.done = Counter()
        self.people = self.crowd = None
        self.leases_lost, self.starved = [], []
        self.stalls_on_target = 0
        self._dice = random.Random(f"{seed} faults")
        self._stack, self._postgres, self._links = stack, postgres, links
        stack.env.update(
            HITL_AGENTS="tests.chaos.agent",
            HITL_LEASE_SECONDS=str(LEASE_SECONDS),
            HITL_HOLD_SECONDS=str(HOLD_SECONDS),
            HITL_TEST_VERSION="0",
            HITL_CREATES_PER_MINUTE="1000000",
        )
        self._webs = {port: stack.start_web(port) for port in (stack.port, free_port())}
        self._workers = [self._start_worker(index) for index in range(len(SKEWS))]
        self._thaws = {}
        self._round = []
        self.urls = [f"http://127.0.0.1:{port}" for port in self._webs]

    def play_next(self):
        """Each round has every kind of fault, in the seed's order. Freezes and stalls overlap the next."""
        if not self._round:
            faults = ROUND if self._postgres else SQLITE_ROUND
            self._round = self._dice.sample(faults, len(faults))
        time.sleep(self._dice.uniform(1, 4))
        fault = self._round.pop()
        hits_a_worker = "worker" in fault or "link" in fault
        if hits_a_worker:
            self.crowd.gather()
        getattr(self, fault)()
        if hits_a_worker:
            self.crowd.approve_some()
        self.done[fault.replace("_", " ")] += 1

    def wait_for_thaws(self):
        for thaw in self._thaws.values():
            thaw.join()

    def died_unasked(self):
        return [process for process in (*self._webs.values(), *self._workers) if process.poll() is not None]

    def kill_worker(self):
        index = self._awake_worker()
        self._stack.kill(self._workers[index])
        self._workers[index] = self._start_worker(index)

    def freeze_worker(self):
        index = self._awake_worker()
        self._workers[index].send_signal(signal.SIGSTOP)
        self._thaws[index] = threading.Thread(target=_thaw_at_the_worst_moment, args=[self._workers[index]])
        self._thaws[index].start()

    def stall_link_at_a_marker(self):
        self._stall_link(MARKER_COMMIT)

    def stall_link_while_sealing(self):
        self._stall_link(self._dice.choice([(b"audit_head",), (b"UPDATE audit_head",)]))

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

    def restart_postgres(self, seconds=None):
        self._postgres.stop()
        time.sleep(seconds or self._dice.uniform(0, 4))
        self._postgres.start()
        connections.close_all()

    def postgres_outage(self):
        """For twice a lease, while all workers are well, so that none has a reason to lose a run."""
        self.wait_for_thaws()
        granted_earlier = Run.objects.filter(
            lease_expires_at__lte=clock.now() + timedelta(seconds=LEASE_SECONDS)
        )
        wait_until(lambda: not granted_earlier.exists())
        flood = self._start_slow_runs(len(SKEWS))
        wait_until(lambda: Run.objects.filter(agent="slow", status="running").exists())
        leased = list(Run.objects.exclude(lease_expires_at=None).values_list("pk", flat=True))
        before = query.last_seq()
        self.restart_postgres(2 * LEASE_SECONDS)
        time.sleep(2 * LEASE_SECONDS)
        since = sealing.events().filter(seq__gt=before, kind="run.reclaimed", run_id__in=leased)
        self.leases_lost += [f"run {each.run_id}" for each in since if "stopped answering" in each.payload]
        ledger.release(flood)

    def rolling_deploy(self):
        self.wait_for_thaws()
        self._stack.env["HITL_TEST_VERSION"] = str(self.done["rolling deploy"] + 1)
        for index, old in enumerate(self._workers):
            self._workers[index] = self._start_worker(index)
            old.terminate()
            assert old.wait(120) == 0, self._stack.log(old)[-3000:]

    def flood(self):
        """Enough slow runs to fill every slot. Another agent's run must get through before they end."""
        self.wait_for_thaws()
        flood = self._start_slow_runs(SLOTS * len(SKEWS) + 8)
        other = Run.objects.filter(pk=self.people.start_other(f"beside {flood}", "bank"), status="succeeded")
        try:
            wait_until(other.exists, timeout=90)
        except AssertionError:
            self.starved.append(f"no run of another agent ended during {flood}")
        ledger.release(flood)

    def _stall_link(self, message):
        index = self._awake_worker()
        self._thaws[index] = threading.Thread(target=self._stall, args=[self._links[index], message])
        self._thaws[index].start()

    def _stall(self, link, message):
        """From this message until people have settled a crash, which may be that of this worker's action."""
        link.stall_after(*message)
        deadline = time.monotonic() + LONGEST_STALL_SECONDS / 2
        while not link.is_stalled() and time.monotonic() < deadline:
            time.sleep(0.05)
        self.stalls_on_target += link.is_stalled()
        link.stall()
        time.sleep(LEASE_SECONDS)
        earlier, deadline = len(self.people.votes), time.monotonic() + LONGEST_STALL_SECONDS - LEASE_SECONDS
        while time.monotonic() < deadline and not any(
            vote.request["kind"] == "recovery" and vote.status == 200 for vote in self.people.votes[earlier:]
        ):
            time.sleep(0.2)
        link.resume()

    def _start_slow_runs(self, count):
        name = f"flood-{self.done.total()}"
        for number in range(count):
            self.people.start_other(f"{name} {number}", "slow", flood=name)
        return name

    def _start_worker(self, index):
        if not self._postgres:
            return self._stack.start_worker(SLOTS)
        return self._stack.start_worker(
            SLOTS, HITL_DATABASE_URL=self._links[index].url, **skewed(SKEWS[index])
        )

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
