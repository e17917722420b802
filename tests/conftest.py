import shutil
import tempfile
from itertools import count

import pytest

from tests.support import django_setup  # noqa: F401  Django must be set up before any model is imported.

# isort: split
from hitl_console.testing import _setup
from tests.support import browsers, ledger, needs
from tests.support.cast import Cast
from tests.support.engine import Engine
from tests.support.servers import Postgres
from tests.support.stack import Stack

_numbers = count()


def pytest_generate_tests(metafunc):
    if "database" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("databases")
        metafunc.parametrize("database", only.args if only else ["sqlite", "postgres"], indirect=True)


@pytest.fixture(scope="session")
def postgres():
    needs.require(Postgres.programs(), "PostgreSQL's initdb")
    with Postgres() as server:
        _setup.migrate(server.create_database("migrated"))
        yield server


@pytest.fixture
def database(request, _hitl_template):
    """The URL of a fresh, migrated database, which this process is also using."""
    with tempfile.TemporaryDirectory() as folder:
        server = request.getfixturevalue("postgres") if request.param == "postgres" else None
        name = f"test_{next(_numbers)}"
        if server:
            url = server.create_database(name, template="migrated")
        else:
            url = f"sqlite:///{shutil.copy(_hitl_template, f'{folder}/db.sqlite3')}"
        with _setup.using_database(url):
            yield url
        if server:
            server.drop_database(name)


@pytest.fixture
def _hitl_database(database):
    """Has the kit's `hitl` fixture run on both databases."""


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
