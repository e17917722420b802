"""A process that is cut off from PostgreSQL in the middle of its work must not stall the others."""

import select
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest
from django.db import Error as DatabaseError
from django.db import OperationalError, connections

from hitl_console.accounts.actors import SYSTEM
from hitl_console.audit import log, sealing
from hitl_console.audit.models import Event, Head
from hitl_console.audit.verify import verify
from hitl_console.base import db, stalls
from hitl_console.base.database_config import databases
from hitl_console.core import runs
from hitl_console.core.history import erasure
from hitl_console.core.locks import lock_run
from hitl_console.core.models import Run
from tests.api.calls import at_once
from tests.support.engine import start_puppet
from tests.support.link import Link
from tests.support.servers import pgbouncer
from tests.support.waiting import wait_until

pytestmark = pytest.mark.databases("postgres")


@pytest.fixture(params=["direct", "pgbouncer"])
def link(request, database):
    with ExitStack() as stack:
        url = database if request.param == "direct" else stack.enter_context(pgbouncer(database))
        yield stack.enter_context(Link(url))


@pytest.fixture(autouse=True)
def _nobody_seals(monkeypatch):
    monkeypatch.setattr(sealing, "_wanted", threading.Event())


@contextmanager
def cut_off(link, work):
    """Do the work over the link, in another thread. The block runs while the link is stalled."""

    def over_the_link():
        ours = db.connection()
        config = {**ours.settings_dict, **databases(link.url)["default_leases"]}
        connections[ours.alias] = type(ours)(config, "cut_off")
        db.connection().alias = ours.alias
        try:
            work()
        finally:
            db.connection().close()

    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(over_the_link)
        try:
            wait_until(lambda: link.is_stalled() or working.done())
            yield working
        finally:
            link.resume()


def is_locked(rows):
    with db.transaction():
        return not list(rows.select_for_update(skip_locked=True).values_list("pk"))


def test_wherever_a_sealer_is_cut_off_others_seal_and_read_without_it(link):
    for message in range(100):
        with db.transaction():
            log.record("noted", SYSTEM, {"number": message})
        link.stall_after(b"audit_", passing=message)
        with cut_off(link, sealing.seal) as sealer:
            was_cut_off = link.is_stalled()
            # Well under the limit on idle transactions, which would free the head too.
            wait_until(lambda: not is_locked(Head.objects), timeout=4)
            with db.transaction():
                log.record("noted", SYSTEM)
            assert sealing.events().count() == 2 * (message + 1)
        sealer.result()
        if not was_cut_off:
            break
    assert message >= 3
    assert (verify().fault, Event.objects.count()) == ("", 2 * (message + 1))


def test_an_erasure_leaves_the_head_alone_once_its_events_are_sealed(engine, cast):
    erased = engine.start("Hello.")
    sealing.seal()
    start_puppet(cast.actor("rita"))
    with db.transaction():
        erasure.erase_run(actor=cast.actor("ada"), run_id=erased.pk)
        assert at_once([lambda: is_locked(Head.objects)]) == [False]


def stall_in_a_long_reply(link):
    link.stall_after(b"repeat")
    db.connection().cursor().execute("SELECT repeat('x', 1000000) FROM generate_series(1, 50)")


def stall_in_a_pipeline(link):
    raw = db.connection().connection.pgconn
    link.stall_after(b"unfinished")
    raw.enter_pipeline_mode()
    raw.send_query_params(b"SELECT 'unfinished'", None)
    raw.send_flush_request()
    raw.flush()
    wait_until(link.is_stalled)
    wait_until(lambda: not link.is_stalled())
    raise DatabaseError


@pytest.mark.parametrize("stall", [stall_in_a_long_reply, stall_in_a_pipeline])
def test_a_silent_transaction_loses_its_locks_even_if_it_is_not_idle(engine, link, monkeypatch, stall):
    monkeypatch.setattr(stalls, "_SECONDS_IN_THE_WAY", 0.2)
    run = engine.start()

    def change_and_stall():
        with db.transaction():
            Run.objects.update(setback="Never committed.")
            stall(link)

    def cancel():
        try:
            runs.cancel_run(actor=engine.cast.actor("rita"), run_id=run.pk)
        finally:
            connections.close_all()

    with ThreadPoolExecutor(1) as thread, cut_off(link, change_and_stall) as silent:
        assert (stalls.end_silent_transactions(), is_locked(Run.objects)) == (0, True)
        cancelling = thread.submit(cancel)
        wait_until(lambda: stalls.end_silent_transactions() or cancelling.done())
        cancelling.result()
    assert isinstance(silent.exception(), DatabaseError)
    assert Run.objects.values_list("status", "setback").get() == ("cancelled", "")


def test_only_the_consoles_own_transactions_are_ended(engine, database, monkeypatch):
    monkeypatch.setattr(stalls, "IDLE_SECONDS", 0)
    run = engine.start()
    with db.connection().Database.connect(database) as someone:
        someone.execute("UPDATE core_run SET setback = 'By hand.'")
        assert stalls.end_silent_transactions() == 0
    with suppress(DatabaseError), db.transaction():
        lock_run(run.pk)
        assert wait_until(stalls.end_silent_transactions) == 1


def test_a_transaction_that_idled_too_long_fails_as_a_lost_connection(database):
    # A slow client reads the server's last words with the reply before them, and then sees only the end.
    either = "idle-in-transaction|server closed the connection"
    with pytest.raises(OperationalError, match=either), db.transaction():  # noqa: PT012
        db.connection().cursor().execute("SET LOCAL idle_in_transaction_session_timeout = 1")
        assert select.select([db.connection().connection], [], [], 60)[0]
        Run.objects.count()


def test_a_locked_run_does_not_hold_up_the_taking_back_of_others(engine, cast):
    locked, free = (runs.claim(start_puppet(cast.actor("rita")).pk, agents=["puppet"]) for _ in range(2))
    Run.objects.update(lease_expires_at=locked.created_at)
    with db.transaction():
        lock_run(locked.pk)
        at_once([runs.reclaim_lapsed])
        assert dict(Run.objects.values_list("pk", "status")) == {locked.pk: "running", free.pk: "queued"}
