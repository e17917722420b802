"""Making a data key, and moving all stored data to the current one while the console runs."""

import os
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from django.apps import apps
from django.conf import settings
from django.db.models import Q, QuerySet, TextField, Value
from django.db.models.functions import Coalesce
from django.db.models.lookups import In, StartsWith

from hitl_console.accounts import factor_secrets
from hitl_console.accounts.actors import SHELL
from hitl_console.audit import log
from hitl_console.base import encryption, sql
from hitl_console.base.db import connection, transaction
from hitl_console.base.errors import Conflict
from hitl_console.base.fields import Encrypted
from hitl_console.core import data_keys

# Small, because a decision may wait for this transaction.
_BATCH = 50
_POLL_SECONDS = 0.2

# Called with a table's name, the rows that are done, and the rows that there were to do.
Progress = Callable[[str, int, int], None]


def add_key_to_file() -> None:
    """The new key goes first. The older ones stay, as backups need them."""
    data_keys.require()
    file = settings.HITL_DATA_KEY_FILE
    assert file is not None
    keys = [secrets.token_urlsafe(48), *settings.HITL_DATA_KEYS]
    with NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
        draft.write("".join(f"{key}\n" for key in keys))
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(file)
    encryption.reload_keys()


def encrypt_all(progress: Progress) -> int:
    """Gives the number of rows that it changed. Each batch commits, so a second call goes on from there."""
    _require_keys_of_stored_values()
    _wait_until_only_current_key_is_used()
    data_keys.others().filter(pk__in=data_keys.missing()).delete()
    data_keys.register()
    changed = sum(_encrypt_table(model, names, progress) for model, names in _encrypted_columns().items())
    changed += factor_secrets.reencrypt_secrets()
    with transaction():
        _require_only_current_key_is_used()
        retired = sorted(data_keys.others().exclude(pk=encryption.NO_KEY).values_list("pk", flat=True))
        data_keys.others().delete()
        if changed or retired:
            data = {"key_id": encryption.current_key_id(), "rows": changed, "retired": retired}
            log.record("data.encrypted", SHELL, data)
    return changed


def count_pending() -> int:
    """The rows that are stored plain, or with another key than the first."""
    rows = sum(_not_current(model, names).count() for model, names in _encrypted_columns().items())
    return rows + factor_secrets.are_under(encryption.current_key_id()).count(False)


def _encrypted_columns() -> dict[Any, list[str]]:
    columns = {
        model: [field.name for field in model._meta.concrete_fields if isinstance(field, Encrypted)]
        for model in apps.get_models()
    }
    return {model: names for model, names in columns.items() if names}


def _require_keys_of_stored_values() -> None:
    """A key that was listed by mistake, and never used, is not needed."""
    for key_id in data_keys.missing():
        uses = (
            model.objects.filter(Q(*(_starts_with(name, key_id) for name in names), _connector=Q.OR))
            for model, names in _encrypted_columns().items()
        )
        if any(rows.exists() for rows in uses) or any(factor_secrets.are_under(key_id)):
            raise encryption.Unreadable(encryption.why_key_is_missing(key_id))


def _wait_until_only_current_key_is_used() -> None:
    """A process that has stopped, or has taken up the new key, still counts for a few heartbeats."""
    give_up = time.monotonic() + 5 * data_keys.HEARTBEAT_SECONDS
    while data_keys.others_in_use().exists() and time.monotonic() < give_up:
        time.sleep(_POLL_SECONDS)
    _require_only_current_key_is_used()


def _require_only_current_key_is_used() -> None:
    if other := data_keys.others_in_use().first():
        how = f"with the key {other.pk}" if other.pk else "unencrypted"
        raise Conflict(
            "other_key_in_use",
            f"A running process stores data {how}, and this command has {encryption.current_key_id()} first. "
            "Restart every web process and worker with this HITL_DATA_KEY, then run this again.",
        )


def _encrypt_table(model: Any, names: list[str], progress: Progress) -> int:
    pending, done = _not_current(model, names), 0
    table, total = str(model._meta.verbose_name_plural), pending.count()
    # A pass skips the rows that others have locked, so that it can never deadlock with them.
    while total and pending.exists():
        rest = pending
        while ids := list(rest.order_by("pk").values_list("pk", flat=True)[:_BATCH]):
            done += _encrypt_rows(pending.filter(pk__in=ids), names)
            progress(table, done, max(done, total))
            rest = pending.filter(pk__gt=ids[-1])
        time.sleep(_POLL_SECONDS)
    if done < total:
        # The console saved the others meanwhile, and so encrypted them.
        progress(table, total, total)
    return done


def _encrypt_rows(rows: QuerySet[Any], names: list[str]) -> int:
    began = time.monotonic()
    with transaction():
        locked = list(rows.select_for_update(skip_locked=True, no_key=True).only(*names))
        for row in locked:
            sql.update(row, *names)
    if connection().vendor == "sqlite":
        # Its one lock is not fair, so leave it free for as long as we held it.
        time.sleep(time.monotonic() - began)
    return len(locked)


def _not_current(model: Any, names: list[str]) -> QuerySet[Any]:
    key_id = encryption.current_key_id()
    tests = (Q(~In(_stored(name), encryption.EMPTY)) & ~_starts_with(name, key_id) for name in names)
    return model.objects.filter(Q(*tests, _connector=Q.OR))


def _starts_with(name: str, key_id: str) -> Q:
    return Q(StartsWith(_stored(name), encryption.start_for(key_id)))


def _stored(name: str) -> Coalesce:
    """The column's text as the database has it."""
    return Coalesce(name, Value(""), output_field=TextField())
