"""Telling a worker's held runs when to go on: one listener for hints, and one sweep for lost ones."""

from contextlib import suppress
from threading import Event
from uuid import UUID

import redis

from hitl_console import hints
from hitl_console.base import chores, sql
from hitl_console.base.values import normalized
from hitl_console.core.models import Pause
from hitl_console.core.runs import holding
from hitl_console.engine.runner import Runner

_RETRY_SECONDS = 1
_SWEEP_SECONDS = 2


class HeldRuns:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._sweep_now = Event()
        self.has_redis = True

    def watch_in_background(self) -> None:
        chores.every(_RETRY_SECONDS, self._listen_for_pokes)
        chores.every(0, self._sweep_held_runs)

    def _sweep_held_runs(self) -> None:
        self._sweep_now.wait(_SWEEP_SECONDS)
        self._sweep_now.clear()
        waiting = [each for each in self._runner.live_attempts() if each.waiter.is_waiting]
        if not waiting:
            return
        # Whatever ends a wait also changes its run's status.
        stirred = set(sql.not_held({each.lease.run_id: each.lease.attempt for each in waiting}))
        paused = {pause.name for pause in sql.select(Pause, only="name")}
        for attempt in waiting if stirred or paused else ():
            attempt.waiter.follow_pause(is_paused=normalized(attempt.run.agent) in paused)
            if attempt.lease.run_id in stirred:
                for request_id in holding.changed(attempt.waiter.awaited()):
                    attempt.waiter.poke(request_id)

    def _listen_for_pokes(self) -> None:
        try:
            with hints.client().pubsub(ignore_subscribe_messages=True) as subscription:
                subscription.subscribe(hints.poke_channel())
                self.has_redis = True
                while True:
                    if message := subscription.get_message(timeout=60):
                        self._poke(message["data"].decode(errors="replace").split())
        except redis.RedisError:
            self.has_redis = False
            raise

    def _poke(self, ids: list[str]) -> None:
        if not ids:
            self._sweep_now.set()
            return
        with suppress(ValueError):
            self._runner.poke(*map(UUID, ids[:2]))
