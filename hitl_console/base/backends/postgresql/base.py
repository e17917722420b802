"""Django's PostgreSQL backend, with fewer round trips and a pool that notices a restart at once."""

import select
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from django.db import InterfaceError, InternalError, OperationalError
from django.db.backends.postgresql import base
from psycopg.errors import IdleInTransactionSessionTimeout
from psycopg.pq import TransactionStatus

from hitl_console.base import clock
from hitl_console.base.backends.isolation import CommitInDoubt, IgnoresProject, Statement
from hitl_console.base.backends.postgresql.session import Session
from hitl_console.base.database_config import TRANSACTION_SETUP

_BEGIN: list[Statement] = [(text, []) for text in ("BEGIN", *TRANSACTION_SETUP)]


class DatabaseWrapper(IgnoresProject, base.DatabaseWrapper):
    """Holds BEGIN and `write`s back, and sends them together with the next read or with COMMIT."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._unsent: list[Statement] = []
        self.execute_wrappers.append(self._before_statement)

    def read(self, statements: Sequence[Statement]) -> list[list[Any]]:
        """Each statement's rows. A statement sees all that was committed before it, as if sent alone."""
        with self.cursor() as cursor:
            unsent, self._unsent = self._unsent, []
            message, prepared = self.connection.hitl_session.compose([*unsent, *statements])
            cursor.execute(message)
            self.connection.hitl_session.note_prepared(prepared)
            results = []
            for position in range(len(unsent) + len(statements)):
                if cursor.cursor.pgresult.command_status == b"PREPARE":
                    cursor.cursor.nextset()
                if position >= len(unsent) and cursor.cursor.pgresult.nfields:
                    results.append(cursor.cursor.fetchall())
                cursor.cursor.nextset()
        return results

    def write(self, statement: Statement) -> None:
        """In a transaction, an error in this statement is raised by a later one, or by the commit."""
        if self.in_atomic_block:
            self._unsent.append(statement)
        else:
            self.read([statement])

    def get_new_connection(self, conn_params: Any) -> Any:
        """The pool's own health check costs a round trip on every checkout.

        After a restart it also tries the dead connections one by one, until the checkout times out.
        """
        connection = super().get_new_connection(conn_params)
        pool = self.pool  # type: ignore[attr-defined]
        if pool and not isinstance(pool._pool, _Stack):
            with pool._lock:
                pool._pool = _Stack(pool._pool)
        if pool and _was_hung_up_on(connection):
            pool.drain()
            pool.putconn(connection)
            connection = super().get_new_connection(conn_params)
        return connection

    def _configure_connection(self, connection: Any) -> Any:
        """Django calls this once for each new connection."""
        is_direct = _is_direct(connection)
        connection.hitl_session = Session(connection, may_prepare=is_direct)
        return super()._configure_connection(connection)  # type: ignore[misc]

    def _set_autocommit(self, autocommit: bool) -> None:
        # The driver stays in autocommit, or it would send a BEGIN of its own.
        if not self.connection.autocommit:
            super()._set_autocommit(True)  # type: ignore[misc]
        self._unsent = [] if autocommit else [*_BEGIN]

    def _commit(self) -> None:
        try:
            if self.connection is not None and not self.autocommit and self._unsent != _BEGIN:
                self.read([("COMMIT", [])])
        except (OperationalError, InterfaceError) as error:
            raise CommitInDoubt(*error.args) from error.__cause__
        finally:
            self._set_unsent_for_next_transaction()

    def _rollback(self) -> None:
        self._set_unsent_for_next_transaction()
        super()._rollback()  # type: ignore[misc]

    def _set_unsent_for_next_transaction(self) -> None:
        self._unsent = [] if self.autocommit else [*_BEGIN]

    def _before_statement(self, execute: Callable[..., Any], *statement: Any) -> Any:
        if clock.needs_check() and self.connection.info.transaction_status == TransactionStatus.IDLE:
            with self.wrap_database_errors:
                asked_at = time.monotonic()
                [moment] = self.connection.execute("SELECT clock_timestamp()", prepare=False).fetchone()
            clock.follow(moment.timestamp(), asked_at)
        if self._unsent:
            self.read([])
        try:
            return execute(*statement)
        except InternalError as error:
            # A process that thaws gets this. Callers must treat it like any other lost connection.
            if isinstance(error.__cause__, IdleInTransactionSessionTimeout):
                raise OperationalError(*error.args) from error.__cause__
            raise


class _Stack(deque[Any]):
    """For the pool's idle connections. The one that was used last has its statements prepared and planned."""

    def popleft(self) -> Any:
        return self.pop()


def _is_direct(connection: Any) -> bool:
    """PgBouncer makes up a process id. Behind it, the next transaction may reach another session."""
    [process] = connection.execute("SELECT pg_backend_pid()").fetchone()
    return process == connection.info.backend_pid


def _was_hung_up_on(connection: Any) -> bool:
    """An idle connection has data to read only if the server has closed it."""
    poll = select.poll()
    poll.register(connection.fileno(), select.POLLIN)
    return bool(poll.poll(0))
