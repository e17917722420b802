"""Wake-ups through Redis.

A hint names rows, never a decision, and is sent after commit. Whoever gets one reads the database, and
whoever misses one reads it a little later, so a forged, lost or repeated hint can only delay.
"""

import json
import logging
import threading
import time
from collections.abc import Iterable, Mapping
from functools import cache
from queue import SimpleQueue
from typing import Any
from uuid import UUID

import redis
from django.conf import settings
from kombu.exceptions import KombuError
from redis.backoff import NoBackoff
from redis.retry import Retry

from hitl_console.base.db import after_commit
from hitl_console.base.redis_config import split_tls
from hitl_console.celery import ADVANCE_TASK, get_app, queue_of

logger = logging.getLogger(__name__)

_SILENCE_SECONDS = 1
_silent_until = 0.0
_PAGE_TOPICS = ("runs", "requests", "users")
_GATHER_SECONDS = 0.015
_for_pages: "SimpleQueue[tuple[str, Any]] | None" = None


def run_queued(run_id: UUID, agent: str) -> None:
    after_commit(_send, ("queued", (str(run_id), agent)))


def run_poked(run_id: UUID, request_id: UUID | None = None) -> None:
    """Tell the worker that holds the run to read the database again."""
    after_commit(_send, ("poked", f"{run_id} {request_id or ''}"))


def pauses_changed() -> None:
    """A poke that names no run has every worker check all that it holds."""
    after_commit(_send, ("poked", ""))


def run_changed(run_id: UUID) -> None:
    after_commit(_send, ("runs", str(run_id)))


def request_changed(request_id: UUID) -> None:
    after_commit(_send, ("requests", str(request_id)))


def user_changed(user_id: int) -> None:
    """The user signed out, or their access changed."""
    after_commit(_send, ("users", user_id))


def replies_grew(sealed: Mapping[UUID, str]) -> None:
    """The one hint with content: see core/runs/partials.py."""
    _send_now([("partial", f"{run_id} {text}") for run_id, text in sealed.items()])


def gather_page_hints() -> None:
    """For a worker: tell pages from another thread, a moment later, so that no action waits for Redis."""
    global _for_pages
    queue: SimpleQueue[tuple[str, Any]] = SimpleQueue()
    _for_pages = queue

    def relay() -> None:
        while first := queue.get():
            time.sleep(_GATHER_SECONDS)
            _send_now([first, *(queue.get() for _ in range(queue.qsize()))])

    threading.Thread(target=relay, name="page hints", daemon=True).start()


def is_usable() -> bool:
    """False for a moment after Redis has failed, so that not every caller waits for it."""
    return bool(settings.HITL_REDIS_URL) and time.monotonic() >= _silent_until


def poke_channel() -> str:
    return f"{settings.HITL_REDIS_PREFIX}.poke"


def changes_channel() -> str:
    """Web processes listen here, for {"runs": [...], "requests": [...], "users": [...]}."""
    return f"{settings.HITL_REDIS_PREFIX}.changes"


def partials_channel() -> str:
    """Web processes listen here too, for a run's id, a space and a sealed `Partial`."""
    return f"{settings.HITL_REDIS_PREFIX}.partials"


def connect(url: str) -> redis.Redis:
    """A client that gives up fast: publishing to a frozen Redis would otherwise block a click."""
    address, tls = split_tls(url)
    return redis.Redis.from_url(
        address, socket_timeout=1, socket_connect_timeout=1, retry=Retry(NoBackoff(), 1), **tls
    )


@cache
def client() -> redis.Redis:
    return connect(settings.HITL_REDIS_URL)


def _send(hints: list[tuple[str, Any]]) -> None:
    urgent = []
    for hint in hints:
        if _for_pages and hint[0] in _PAGE_TOPICS:
            _for_pages.put(hint)
        else:
            urgent.append(hint)
    if urgent:
        _send_now(urgent)


def _send_now(hints: list[tuple[str, Any]]) -> None:
    global _silent_until
    if not is_usable():
        return
    try:
        _publish(dict.fromkeys(hints))
    except (redis.RedisError, KombuError, OSError) as error:
        _silent_until = time.monotonic() + _SILENCE_SECONDS
        logger.warning(
            "Redis did not take a wake-up (%s). Workers will find the work in the database.", error
        )


def _publish(hints: Iterable[tuple[str, Any]]) -> None:
    changes: dict[str, list[Any]] = {topic: [] for topic in _PAGE_TOPICS}
    pipeline = client().pipeline(transaction=False)
    for topic, subject in hints:
        if topic == "queued":
            get_app().send_task(ADVANCE_TASK, [subject[0]], queue=queue_of(subject[1]), ignore_result=True)
        elif topic == "poked":
            pipeline.publish(poke_channel(), subject)
        elif topic == "partial":
            pipeline.publish(partials_channel(), subject)
        else:
            changes[topic].append(subject)
    if any(changes.values()):
        pipeline.publish(changes_channel(), json.dumps(changes))
    pipeline.execute()
