"""What is held back for a later round trip must behave as if it had been sent at once."""

import threading

import pytest
from django.db import IntegrityError, connection
from django.db import transaction as django_transaction

from hitl_console.accounts.models import Team
from hitl_console.audit import sealing
from hitl_console.base import sql
from hitl_console.base.backends.postgresql import session
from hitl_console.base.db import transaction
from hitl_console.core import locks, runs, waking
from hitl_console.core.models import Step
from hitl_console.core.runs import holding, markers
from tests.api.calls import Caller
from tests.api.conftest import transport as transport

pytestmark = pytest.mark.databases("postgres")


def names():
    return sorted(Team.objects.values_list("name", flat=True))


def test_held_back_writes_are_seen_by_the_next_read_and_undone_with_their_transaction(database):
    with transaction():
        sql.insert([Team(name="a; 100%")])
        assert names() == ["a; 100%"]
        with pytest.raises(ZeroDivisionError), django_transaction.atomic():  # noqa: PT012
            sql.insert([Team(name="b")])
            raise ZeroDivisionError
        sql.insert([Team(name="c")])
        assert sql.first(Team, name="c")
    with pytest.raises(IntegrityError), transaction():  # noqa: PT012
        sql.insert([Team(name="d")])
        sql.insert([Team(name="c")])
    with pytest.raises(ZeroDivisionError), transaction():  # noqa: PT012
        sql.insert([Team(name="e")])
        raise ZeroDivisionError
    assert names() == ["a; 100%", "c"]


def prepared():
    with connection.cursor() as cursor:
        return [text for (text,) in cursor.execute("SELECT statement FROM pg_prepared_statements").fetchall()]


def test_a_statement_that_comes_again_is_prepared_and_outlives_failures(database):
    connection.close()
    connection.close_pool()
    odd = ["it's; 100% \\ $1", "%s", 'x"y']
    with pytest.raises(IntegrityError), transaction():  # noqa: PT012
        for name in ["twice", *odd, "twice"]:
            sql.insert([Team(name=name)])
    with pytest.raises(ZeroDivisionError), transaction():  # noqa: PT012
        sql.insert([Team(name="undone")])
        assert sql.first(Team, name="undone")
        raise ZeroDivisionError
    for name in odd:
        sql.insert([Team(name=name)])
        assert [team.name for team in sql.select(Team, name=name)] == [name]
    assert names() == sorted(odd)
    assert any("FROM" in text and "accounts_team" in text for text in prepared())
    # Too large for the type that a prepared statement would give it.
    assert [sql.select(Step, attempt=number) for number in (1, 2, 3, 2**40)] == [[]] * 4


def test_the_pool_gives_out_the_connection_that_was_used_last(database):
    def process():
        connection.close()
        connection.ensure_connection()
        return connection.connection.info.backend_pid

    connection.pool.wait()
    assert len({process() for _ in range(5)}) == 1


def test_from_a_decision_to_its_action_takes_few_round_trips_and_statements(
    engine, cast, transport, monkeypatch
):
    request = engine.ask()
    waking.enqueue(request.run)
    lease = locks.Lease(request.run_id, runs.claim(request.run_id, agents=["puppet"]).attempt)
    holding.hold(lease, {request.pk: 1})
    # Unprepared, so that their text can be read.
    monkeypatch.setattr(session, "_fits", lambda _: False)
    monkeypatch.setattr(sealing, "_wanted", threading.Event())
    with Caller("http://localhost", cast.token("olive"), transport=transport) as olive:
        olive.get("/rules")
        sent = []

        def note(execute, text, *rest):
            sent.append(text)
            return execute(text, *rest)

        with connection.execute_wrapper(note):
            assert olive.decide({"id": request.pk, "version": 1}, "approve").status_code == 200
            holding.look_at(lease, request.run, request.pk)
            assert markers.start(lease, request.pk, Step(key=request.key), {}, unless_paused="puppet") is None

    # One of these reads the votes for the reply, which the action does not wait for.
    assert len(sent) <= 7
    statements = [
        each for text in sent for each in text.split("; ") if not each.startswith(("BEGIN", "SET", "COMMIT"))
    ]
    assert len(statements) <= 26
    assert max(each.count('" = ') for each in statements if each.startswith("UPDATE")) <= 11
    assert not any("audit_head" in each for each in statements)
