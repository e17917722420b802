"""Reading and writing model rows on the path from a decision to its action.

The ORM spends several times longer composing one of these statements than the database spends on it. Here
a model's columns and converters are worked out once. Conditions are SQL that both databases accept, and
values are always parameters. Everything off that path uses the ORM.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import Any, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model

M = TypeVar("M", bound=Model)


def select(
    model: type[M], where: str, *values: Any, lock: bool = False, defer: str = "", join: str = ""
) -> list[M]:
    """`where` may end in ORDER BY. `defer` names a field to leave out, and `join` a foreign key to follow."""
    db = connections[DEFAULT_DB_ALIAS]
    start, names, converters = _reading(model, db.vendor, defer, join)
    # On SQLite a transaction has the whole database.
    locking = " FOR NO KEY UPDATE" if lock and db.features.has_select_for_update else ""
    with db.cursor() as cursor:
        cursor.execute(f"{start} WHERE {where}{locking}", [_adapted(value, db) for value in values])
        found = []
        for row in map(list, cursor.fetchall()):
            for position, column, convert in converters:
                row[position] = convert(row[position], column, db)
            found.append(model.from_db(db.alias, names, row[: len(names)]))
            if join:
                related = getattr(model, join).field.related_model
                setattr(found[-1], join, related.from_db(db.alias, (), row[len(names) :]))
    return found


def first(model: type[M], where: str, *values: Any, **options: Any) -> M | None:
    return next(iter(select(model, where, *values, **options)), None)


def insert(rows: Sequence[Model], *, unique: Sequence[str] = (), or_update: Sequence[str] = ()) -> None:
    """Generated ids are not read back. A row that collides on the `unique` columns updates `or_update`."""
    db, meta = connections[DEFAULT_DB_ALIAS], rows[0]._meta
    fields = [field for field in meta.concrete_fields if field is not meta.auto_field]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    places = ", ".join([f"({', '.join(['%s'] * len(fields))})"] * len(rows))
    statement = f"INSERT INTO {meta.db_table} ({columns}) VALUES {places}"
    if unique:
        changes = ", ".join(f'"{name}" = EXCLUDED."{name}"' for name in or_update)
        statement += f" ON CONFLICT ({', '.join(unique)}) DO UPDATE SET {changes}"
    with db.cursor() as cursor:
        cursor.execute(statement, [value for row in rows for value in _stored(row, fields, db)])


def update(row: Model, *names: str) -> None:
    """Save these fields of a stored row, or all of them."""
    db, meta = connections[DEFAULT_DB_ALIAS], row._meta
    fields: Any = list(map(meta.get_field, names)) or [f for f in meta.concrete_fields if not f.primary_key]
    changes = ", ".join(f'"{field.column}" = %s' for field in fields)
    with db.cursor() as cursor:
        cursor.execute(
            f"UPDATE {meta.db_table} SET {changes} WHERE {meta.pk.column} = %s",
            _stored(row, [*fields, meta.pk], db),
        )


@cache
def _reading(model: type[Model], vendor: str, defer: str, join: str) -> tuple[str, list[str], list[Any]]:
    """The statement up to WHERE, the model's own attributes in it, and each column's converters."""
    db, source = connections[DEFAULT_DB_ALIAS], model._meta.db_table
    fields = [field for field in model._meta.concrete_fields if field.name != defer]
    names = [field.attname for field in fields]
    if join:
        key = getattr(model, join).field
        other = key.related_model._meta
        source += f" JOIN {other.db_table} ON {other.db_table}.{other.pk.column} = {source}.{key.column}"
        fields += other.concrete_fields
    columns = [field.get_col(field.model._meta.db_table) for field in fields]
    converters = [
        (position, column, convert)
        for position, column in enumerate(columns)
        for convert in db.ops.get_db_converters(column) + column.get_db_converters(db)
    ]
    listed = ", ".join(f'{column.alias}."{column.target.column}"' for column in columns)
    return f"SELECT {listed} FROM {source}", names, converters


def _stored(row: Model, fields: Sequence[Any], db: Any) -> list[Any]:
    return [field.get_db_prep_save(getattr(row, field.attname), db) for field in fields]


def _adapted(value: Any, db: Any) -> Any:
    if isinstance(value, UUID) and not db.features.has_native_uuid_field:
        return value.hex
    return db.ops.adapt_datetimefield_value(value) if isinstance(value, datetime) else value
