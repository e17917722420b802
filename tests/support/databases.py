"""What the tests' databases need beyond pytest-django."""

from contextlib import contextmanager
from importlib import import_module

from django.conf import settings
from django.core.cache import cache
from django.db import connection

from hitl_console.audit.models import Head
from hitl_console.base.db import release_connection
from hitl_console.testing import _setup

_TRIGGERS = import_module("hitl_console.audit.migrations.0002_append_only").TRIGGERS


def url_of_test_database():
    config = connection.settings_dict
    if connection.vendor == "sqlite":
        return f"sqlite:///{config['NAME']}"
    return f"postgresql://{config['USER']}@{config['HOST']}:{config['PORT']}/{config['NAME']}"


def reset_sequences():
    """Django's own way asks PostgreSQL about each table in turn, before every test."""
    if connection.vendor == "sqlite":
        _execute("UPDATE sqlite_sequence SET seq = 0")
    else:
        # The table of migrations is never emptied.
        kept = "pg_get_serial_sequence('django_migrations', 'id')::regclass"
        _execute(f"SELECT setval(seqrelid, seqstart, false) FROM pg_sequence WHERE seqrelid <> {kept}")


@contextmanager
def flushable_audit_log():
    """The log refuses the flush that follows a test, and the flush removes the log's head."""
    _drop_triggers()
    _execute(*(statement for statement in _TRIGGERS[connection.vendor] if "CREATE TRIGGER" in statement))
    Head.objects.get_or_create()
    # Some tests restart PostgreSQL, so no connection is kept across one.
    release_connection()
    try:
        yield
    finally:
        release_connection()
        _drop_triggers()
        # These two tables belong to no model, so the flush leaves them.
        cache.clear()
        if connection.vendor == "sqlite":
            _execute("INSERT INTO audit_search (audit_search) VALUES ('delete-all')")


@contextmanager
def migrated(url, data_dir=None):
    """Upgrade a database that is not the test's own, such as a kept one, and have the console use it."""
    _setup.migrate(url, data_dir or settings.HITL_DATA_DIR)
    with _setup.connected_to(url):
        yield


def _drop_triggers():
    if connection.vendor == "sqlite":
        _execute("DROP TRIGGER IF EXISTS audit_no_update", "DROP TRIGGER IF EXISTS audit_no_delete")
    else:
        _execute("DROP TRIGGER IF EXISTS audit_append_only ON audit_event")


def _execute(*statements):
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
