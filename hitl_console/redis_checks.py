"""Telling a Redis that is down, which we wait for, from one that is set up so that it can never work."""

import re
from typing import Any
from uuid import uuid4

import redis
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from kombu.transport.redis import Channel
from redis import exceptions

from hitl_console import hints
from hitl_console.celery import queue_of

_FIXES = {
    "cluster mode": "runs in cluster mode, which Celery cannot use. Use a Redis with cluster mode off.",
    "missing rights": "denies its user a right that the console needs. Give the user these ACL rules: "
    "~hitl* ~_kombu.* &hitl* +@connection +@transaction +@pubsub +@list +@set +exists +del "
    "+set +incrby +pttl",
    "wrong password": "does not accept the user name or password. Correct them in the address.",
    "untrusted certificate": "has a certificate that is not trusted, or is for another host. "
    "For a private authority, end the address with ?ssl_ca_certs=/path/to/ca.pem.",
    "no such database": "has no database of that number. End the address with /0.",
}
_CLUSTER_ERRORS = (exceptions.ClusterDownError, exceptions.ClusterCrossSlotError, exceptions.AskError)


def state() -> str:
    """One of "ok", "not set" and "down", or the name of a fault in the set-up."""
    if not settings.HITL_REDIS_URL:
        return "not set"
    error = _try_out(hints.client())
    return _name_of(error) if error else "ok"


def require_usable() -> None:
    if not settings.HITL_REDIS_URL:
        return
    with hints.connect(settings.HITL_REDIS_URL) as client:
        error = _try_out(client)
    if error and (fix := _FIXES.get(_name_of(error))):
        raise ImproperlyConfigured(f"The Redis at HITL_REDIS_URL {fix} (The error was: {error})")


def _try_out(client: redis.Redis) -> redis.RedisError | None:
    """Do what Celery and the hints do, on names like theirs. INFO and ACL are often forbidden."""
    # Several keys in one command, as a worker with several agents sends. A cluster refuses that.
    queues = [queue_of(f"probe-{uuid4().hex}") for _ in range(3)]
    # Which of these keys Celery uses depends on kombu's version.
    patterns = [Channel.keyprefix_queue, getattr(Channel, "keyprefix_binding_permanent", None)]
    bindings = [pattern % queues[0] for pattern in patterns if pattern]
    channels = [hints.poke_channel(), hints.changes_channel(), hints.partials_channel()]
    # In one transaction, so that nothing is left behind.
    commands: Any = client.pipeline()
    commands.ping().lpush(queues[0], "").rpush(queues[0], "").llen(queues[0]).exists(queues[0])
    commands.brpop(queues, 1).sadd(bindings[0], "").smembers(bindings[0]).delete(*bindings, *queues)
    commands.set(queues[0], 0).incr(queues[0]).pttl(queues[0]).delete(queues[0])
    commands.publish(f"{settings.HITL_REDIS_PREFIX}.probe", "")
    try:
        commands.execute()
        with client.pubsub() as subscription:
            subscription.subscribe(*channels)
            subscription.get_message(timeout=1)
    except redis.RedisError as error:
        return error
    return None


def _name_of(error: redis.RedisError) -> str:
    # Refusals on connecting have no class of their own, and nor do a cluster's in older redis-py.
    text = str(error)
    if isinstance(error, _CLUSTER_ERRORS) or re.search("CLUSTERDOWN|CROSSSLOT|MOVED|in cluster mode", text):
        return "cluster mode"
    if isinstance(error, exceptions.NoPermissionError) or "NOPERM" in text or "without MULTI" in text:
        return "missing rights"
    if isinstance(error, exceptions.AuthenticationError):
        return "wrong password"
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return "untrusted certificate"
    return "no such database" if "DB index is out of range" in text else "down"
