"""Telling the database from a copy of it. `restores.py` deals with one."""

from contextlib import suppress
from pathlib import Path

from hitl_console.audit import newest
from hitl_console.base import db, sql
from hitl_console.core.models import Origin, Place


def is_unnoticed() -> bool:
    origin = sql.first(Origin)
    return not origin or bool(sign_of_copy(origin))


def sign_of_copy(origin: Origin) -> str:
    if origin.place != place():
        return "The database is a copy: a restored backup, a copied file or a promoted replica."
    return "The database has gone back in time." if newest.is_lost(origin.since) else ""


def place() -> str:
    if db.connection().vendor != "sqlite":
        return sql.select(Place)[0].place
    database = Path(db.connection().settings_dict["NAME"])
    # A copy can be given a deleted file's inode, but no copy keeps the time of a file's last change of
    # status. The database's own changes with every write, so an idle file beside it stands in.
    witness = Path(f"{database}.origin")
    with suppress(FileExistsError):
        witness.touch(exist_ok=False)
    return f"{database.stat().st_ino}/{witness.stat().st_ctime_ns}"
