from datetime import timedelta

import pytest
from django.conf import settings
from django.contrib.contenttypes.management import create_contenttypes
from django.db.models.signals import post_migrate

from hitl_console.base import clock
from hitl_console.testing import _setup
from tests.support import browsers, databases, ledger, needs
from tests.support.cast import Cast
from tests.support.engine import Engine
from tests.support.servers import Postgres
from tests.support.stack import Stack

# The flush after each test would make Django's permissions and content types again. The console uses neither.
post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")
post_migrate.disconnect(create_contenttypes)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A run is on one database. Tests that use none belong to the run on SQLite."""
    kept, others = [], []
    for item in items:
        uses_database = "database" in item.fixturenames
        only = item.get_closest_marker("databases")
        runs_on = only.args if only else ["sqlite", "postgres"] if uses_database else ["sqlite"]
        if item.get_closest_marker("long") and "long" not in config.option.markexpr:
            runs_on = ["postgres"]
        (kept if settings.TEST_DATABASE in runs_on else others).append(item)
        if uses_database:
            # Real commits: hints follow them, and workers and web servers must see the rows.
            item.add_marker(pytest.mark.django_db(transaction=True, databases="__all__"))
        is_slow = item.get_closest_marker("slow") or item.get_closest_marker("long")
        if not (is_slow or {"bare_stack", "browser"} & set(item.fixturenames)):
            item.add_marker(pytest.mark.quick)
    config.hook.pytest_deselected(items=others)
    # A test that needs minutes goes first, or the other processes may end up waiting for it.
    items[:] = sorted(kept, key=lambda item: not item.get_closest_marker("timeout"))


@pytest.fixture(scope="session")
def postgres():
    needs.require(Postgres.programs(), "PostgreSQL's initdb")
    with Postgres(port=settings.DATABASES["default"]["PORT"]) as server:
        yield server


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    """Each of xdist's processes has its own file or server, so the test databases need no suffix."""
    if settings.TEST_DATABASE == "postgres":
        request.getfixturevalue("postgres")


@pytest.fixture(scope="session")
def django_db_keepdb():
    """It goes with its temporary folder."""
    return True


@pytest.fixture
def database(transactional_db):
    """The URL of the empty test database, for other processes."""
    databases.reset_sequences()
    with databases.flushable_audit_log():
        yield databases.url_of_test_database()
    clock.offset = timedelta()


@pytest.fixture
def cast(database):
    return Cast()


@pytest.fixture(autouse=True)
def _fresh_ledger(tmp_path, monkeypatch):
    monkeypatch.setenv(ledger.VARIABLE, str(tmp_path / "ledger.jsonl"))


@pytest.fixture
def engine(cast):
    with _setup.offline():
        yield Engine(cast)


@pytest.fixture
def bare_stack(database, cast, tmp_path):
    """Redis runs; start web and worker processes yourself, after setting `.env` if need be."""
    with Stack(database, tmp_path) as stack:
        yield stack


@pytest.fixture
def stack(bare_stack):
    bare_stack.start()
    return bare_stack


@pytest.fixture(scope="module")
def browser():
    # Not for the whole session: while Playwright runs, this thread has an event loop.
    needs.require(browsers.find_chromium(), "Chromium (or HITL_TEST_CHROMIUM)")
    with browsers.chromium() as running:
        yield running


@pytest.fixture
def sign_in(browser, request):
    """`sign_in("olive")` gives a page on which that person has signed in. Options go to the context."""
    contexts = []

    def open_page(name, *, url=None, **options):
        url = url or request.getfixturevalue("bare_stack").url
        contexts.append(browser.new_context(base_url=url, **options))
        return browsers.sign_in(contexts[-1].new_page(), name)

    yield open_page
    for context in contexts:
        context.close()
