"""Work that a process repeats in the background."""

import logging
import threading
from collections.abc import Callable

import redis
from django.db import Error as DatabaseError
from django.db import connections

from hitl_console.base.db import release_connection

logger = logging.getLogger(__name__)


def every(seconds: float, chore: Callable[[], object]) -> Callable[[], None]:
    """Do it now and after each pause, in a thread that outlives its errors. Gives a function to stop it."""
    name, stopped = chore.__name__.strip("_"), threading.Event()

    def repeat() -> None:
        while not stopped.is_set():
            try:
                chore()
            except (DatabaseError, redis.RedisError) as error:
                logger.warning("%s will be tried again: %s", name, str(error).partition("\n")[0])
                connections.close_all()
            except Exception:
                logger.exception("%s failed", name)
            release_connection()
            stopped.wait(seconds)
        connections.close_all()

    def stop() -> None:
        stopped.set()
        thread.join()

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    return stop
