"""Whether the database and this process are of one version. Two versions must never work side by side."""

import threading
from functools import cache
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from django.db.migrations.recorder import MigrationRecorder

from hitl_console.base import chores, db

CHECK_SECONDS = 2.0
NEWER = "A newer version of the console has migrated this database. Upgrade this installation too."
# Kept up to date by `watch`, so that a web request costs no query.
outdated = threading.Event()


@cache
def own_migrations() -> frozenset[tuple[str, str]]:
    """By the files: beside a project, Django's own loader would read the project's apps."""
    files = Path(__file__).parents[1].glob("*/migrations/[0-9]*.py")
    return frozenset((file.parts[-3], file.stem) for file in files)


def applied_migrations() -> set[tuple[str, str]]:
    recorder = MigrationRecorder(db.connection())
    return set(recorder.migration_qs.values_list("app", "name")) if recorder.has_table() else set()


def database_is_newer() -> bool:
    """One query, for a database that has its tables. It may also list old migrations that were merged."""
    latest = dict(sorted(own_migrations()))
    applied = MigrationRecorder(db.connection()).migration_qs.filter(app__in=latest)
    return any(name > latest[app] for app, name in applied.values_list("app", "name"))


def refuse_newer() -> None:
    if MigrationRecorder(db.connection()).has_table() and database_is_newer():
        raise ImproperlyConfigured(NEWER)


def watch() -> None:
    """For a web process: refuse a newer database now, and keep `outdated` true to it from then on."""

    def check_version() -> None:
        (outdated.set if database_is_newer() else outdated.clear)()

    refuse_newer()
    chores.every(CHECK_SECONDS, check_version)
