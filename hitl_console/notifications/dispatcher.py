"""The loop that every worker runs. Each busy destination gets a thread, so a slow one holds up no other."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from django.db import DatabaseError, InterfaceError

from hitl_console.base import sql
from hitl_console.base.db import connection, release_connection
from hitl_console.notifications import outbox, sending, webhooks
from hitl_console.notifications.models import Destination
from hitl_console.notifications.slack import listening

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
# Between batches of a backlog, to let other writers in.
_BREATH_SECONDS = 0.02


def run(stop: threading.Event) -> None:
    """Deliver until `stop` is set, then let the sends under way finish."""
    threads: list[threading.Thread] = []
    while not stop.is_set():
        threads = [thread for thread in threads if thread.is_alive()]
        backlog = False
        destinations: list[Destination] = []
        with _surviving():
            destinations = sql.select(Destination, order_by="name")
            if app := listening.claim():
                threads.append(_start("hitl-slack", partial(listening.listen, app, stop)))
        for destination in destinations:
            with _surviving():
                webhooks.forget_expired_key(destination)
                backlog |= outbox.collect(destination)
                if sending.claim(destination):
                    drain = partial(sending.drain, destination, stop)
                    threads.append(_start(f"hitl-sender-{destination.pk}", drain))
        release_connection()
        stop.wait(_BREATH_SECONDS if backlog else _POLL_SECONDS)
    connection().close()
    for thread in threads:
        thread.join()


def _start(name: str, job: Callable[[], None]) -> threading.Thread:
    def work() -> None:
        with _surviving():
            job()
        connection().close()

    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread


@contextmanager
def _surviving() -> Iterator[None]:
    """Whatever was under way is still in the database, and a later round takes it up."""
    try:
        yield
    except (DatabaseError, InterfaceError) as error:
        # Only the type: a database's message can quote a destination's row.
        logger.warning("Notifications could not use the database (%s). Trying again.", type(error).__name__)
        connection().close()
    except Exception:
        logger.exception("Notifications met an error. Trying again.")
