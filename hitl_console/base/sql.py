"""All of the console's hand-written SQL, apart from migrations.

Most of it serves the inbox and the path from a decision to its action, where the ORM spends several times
longer composing a statement than the database spends on it. Here a model's columns and converters are worked
out once, and several statements share a round trip. Values are always parameters. Everything else uses the
ORM, except searches.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID

from django.core.exceptions import FieldError
from django.db import connections
from django.db.models import BooleanField, CharField, Model, QuerySet, TextField
from django.db.models.base import ModelState
from django.db.models.expressions import RawSQL

from hitl_console.base.backends.isolation import Reusable, Statement
from hitl_console.base.db import alias_for_leases, connection
from hitl_console.base.fields import Encrypted

M = TypeVar("M", bound=Model)

# SQLite limits the parameters of one statement.
_ROWS_AT_ONCE = 20
_AS_IT_IS: dict[type, type] = {CharField: str, TextField: str, BooleanField: bool}
LOOKUPS = ("", "not", "lower", "lower__not", "lte", "gt", "lacks")

# A GIN index keeps no order. Each term is prefixed with its event's block, so a look-up goes block by block
# and stops when it has enough. `seq + 0` keeps the planner from walking the primary key instead.
_BLOCK = 8192
_SEARCH_POSTGRESQL = f"""
    SELECT unnest(ARRAY(
        SELECT seq FROM audit_event
        WHERE audit_terms(terms, seq / {_BLOCK}) @> audit_terms(%(terms)s, block)
            AND seq + 0 BETWEEN %(low)s AND %(high)s
        ORDER BY seq + 0 {{order}} LIMIT %(limit)s
    )) FROM generate_series(%(start)s::bigint, %(stop)s::bigint, %(step)s::bigint) AS block LIMIT %(limit)s
"""
_SEARCH_SQLITE = """
    SELECT rowid FROM audit_search WHERE audit_search MATCH %s AND rowid BETWEEN %s AND %s
    ORDER BY rowid {order} LIMIT %s
"""


@dataclass(frozen=True)
class ValuesOf:
    """A condition for `query`: what `column` holds in those rows of `model` that match `where`."""

    model: type[Model]
    column: str
    where: dict[str, Any]


@dataclass(frozen=True)
class Query(Generic[M]):
    model: type[M]
    statement: Statement
    reading: "_Reading"
    join: str


def query(
    model: type[M],
    *,
    order_by: str = "",
    limit: int | None = None,
    lock: bool = False,
    skip_locked: bool = False,
    only: str = "",
    defer: str = "",
    join: str = "",
    columns: Callable[[QuerySet[M]], QuerySet[M]] | None = None,
    **where: Any,
) -> Query[M]:
    """The rows in which each named column has the given value, or one of the values in a list.

    A name may end in one of `LOOKUPS`, and `__not` is the ORM's `exclude`. `order_by`, `only` and `defer`
    take names separated by spaces, and `-` reverses an order. `join` names a foreign key to follow.
    Anything else raises FieldError.

    In place of `only`, `defer` and `join`, `columns` may be a function that applies the ORM's `only` and
    `annotate`. It is called just once.
    """
    if (skip_locked and not lock) or (limit or 0) < 0:
        raise FieldError("skip_locked needs lock, and limit cannot be negative.")
    if columns and (only or defer or join):
        raise FieldError("columns cannot go with only, defer or join.")
    db = connection()
    condition, values = _condition(model, where, db)
    reading = _reading(model, db.vendor, only, defer, join, columns)
    text = f"{reading.start} WHERE {condition}"
    if order_by:
        text += " ORDER BY " + ", ".join(_order(model, name) for name in order_by.split())
    if limit is not None:
        text += f" LIMIT {limit:d}"
    # On SQLite a transaction has the whole database.
    if lock and db.vendor != "sqlite":
        text += " FOR NO KEY UPDATE" + " SKIP LOCKED" * skip_locked
    return Query(model, (text if columns else Reusable(text), [*reading.values, *values]), reading, join)


def read(*queries: Query[Any]) -> list[list[Any]]:
    """Run the queries one after another, in one round trip."""
    db = connection()
    results = db.read([each.statement for each in queries])
    return [_instances(each, rows, db) for each, rows in zip(queries, results, strict=True)]


def select(model: type[M], **options: Any) -> list[M]:
    return read(query(model, **options))[0]


def first(model: type[M], **options: Any) -> M | None:
    return next(iter(select(model, **options)), None)


def insert(
    rows: Sequence[Model],
    *,
    unique: Sequence[str] = (),
    or_update: Sequence[str] = (),
    only_if: Query[Any] | None = None,
) -> None:
    """Generated ids are not read back. A row that collides on the `unique` columns updates `or_update`.

    Here and below, `only_if` is a query that must find a row, or else nothing is written.
    """
    db, meta = connection(), rows[0]._meta
    fields = [field for field in meta.concrete_fields if field is not meta.auto_field]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    places, (guard, given) = ", ".join(["%s"] * len(fields)), _guard(only_if)
    source = f"SELECT {places} WHERE {guard}" if only_if else f"VALUES ({places})"
    statement = f"INSERT INTO {meta.db_table} ({columns}) {source}"
    if unique:
        changes = ", ".join(f'"{name}" = EXCLUDED."{name}"' for name in or_update)
        statement += f" ON CONFLICT ({', '.join(unique)}) DO UPDATE SET {changes}"
    elif not only_if and len(rows) <= _ROWS_AT_ONCE:
        statement += f", ({places})" * (len(rows) - 1)
        db.write((Reusable(statement), [value for row in rows for value in _stored(row, fields, db)]))
        return
    for row in rows:
        db.write((Reusable(statement), [*_stored(row, fields, db), *given]))


def update(row: Model, *names: str, only_if: Query[Any] | None = None) -> None:
    """Save these fields of a stored row."""
    db, meta = connection(), row._meta
    fields = [_field(type(row), name) for name in names]
    changes, (guard, given) = ", ".join(f'"{field.column}" = %s' for field in fields), _guard(only_if)
    statement = f"UPDATE {meta.db_table} SET {changes} WHERE {meta.pk.column} = %s AND {guard}"
    db.write((Reusable(statement), [*_stored(row, [*fields, meta.pk], db), *given]))


def delete(rows: Sequence[Model], *, only_if: Query[Any] | None = None) -> None:
    db, model, (guard, given) = connection(), type(rows[0]), _guard(only_if)
    condition, values = _condition(model, {model._meta.pk.name: [row.pk for row in rows]}, db)
    db.write((f"DELETE FROM {model._meta.db_table} WHERE {condition} AND {guard}", [*values, *given]))


def lock_digest(digest: str) -> None:
    """Until this transaction ends, others that name this digest wait. For what has no row to lock yet."""
    if (db := connection()).vendor != "sqlite":
        # Asking for the transaction's id gives it one, and only then does `stalls.py` watch it.
        db.write(("SELECT pg_advisory_xact_lock(%s), pg_current_xact_id()", [int(digest[:15], 16)]))


def search_events(terms: list[str], low: int, high: int, *, newest_first: bool, limit: int) -> list[int]:
    """The first `limit` sequence numbers from `low` to `high` whose events have every term."""
    order = "DESC" if newest_first else "ASC"
    with connection().cursor() as cursor:
        if connection().vendor == "sqlite":
            cursor.execute(_SEARCH_SQLITE.format(order=order), [" ".join(terms), low, high, limit])
        else:
            start, stop, step = (high, low, -1) if newest_first else (low, high, 1)
            blocks = {"start": start // _BLOCK, "stop": stop // _BLOCK, "step": step}
            values = {"terms": " ".join(terms), "low": low, "high": high, "limit": limit, **blocks}
            cursor.execute(_SEARCH_POSTGRESQL.format(order=order), values)
        return [seq for (seq,) in cursor.fetchall()]


def number_list(numbers: list[int]) -> RawSQL:
    """For `__in`, as one parameter. The ORM is slow to compose thousands, and SQLite limits them."""
    if connection().vendor == "sqlite":
        return RawSQL("SELECT value FROM json_each(%s)", [json.dumps(numbers)])
    return RawSQL("SELECT unnest(%s::bigint[])", [_array(numbers)])


def renew_leases(attempts: Mapping[UUID, int], until: datetime) -> list[UUID]:
    """Gives the runs that still had a lease in that attempt, and were not locked."""
    db = connections[alias_for_leases()]
    pairs, values = _pairs(attempts, db)
    condition = _leased(pairs)
    update, leased = "UPDATE core_run SET lease_expires_at = %s", f"SELECT id FROM core_run WHERE {condition}"
    with db.cursor() as cursor:
        if db.vendor == "sqlite":
            cursor.execute(f"{update} WHERE {condition}", [db.ops.adapt_datetimefield_value(until), *values])
            return [UUID(run_id) for (run_id,) in cursor.execute(leased, values).fetchall()]
        free = f"ARRAY({leased} FOR NO KEY UPDATE SKIP LOCKED)"
        cursor.execute(f"{update} WHERE id = ANY({free}) RETURNING id", [until, *values])
        return [run_id for (run_id,) in cursor.fetchall()]


def not_held(attempts: Mapping[UUID, int]) -> list[UUID]:
    """Those of these runs that do not wait with a lease in that attempt."""
    db = connection()
    pairs, values = _pairs(attempts, db)
    text = f"{pairs} EXCEPT SELECT id, attempt FROM core_run WHERE {_leased(pairs)} AND status = 'waiting'"
    return [UUID(str(run_id)) for run_id, _ in db.read([(text, [*values, *values])])[0]]


def _leased(pairs: str) -> str:
    return f"(id, attempt) IN ({pairs}) AND lease_expires_at IS NOT NULL"


def _pairs(attempts: Mapping[UUID, int], db: Any) -> Statement:
    ids = [run_id.hex for run_id in attempts]
    if db.vendor == "sqlite":
        by_id = json.dumps(dict(zip(ids, attempts.values(), strict=True)))
        return "SELECT key, value FROM json_each(%s)", [by_id]
    return "SELECT * FROM unnest(%s::uuid[], %s::int[])", [_array(ids), _array(attempts.values())]


def _array(values: Iterable[object]) -> str:
    return "{" + ",".join(map(str, values)) + "}"


def _guard(only_if: Query[Any] | None) -> Statement:
    return (f"EXISTS ({only_if.statement[0]})", only_if.statement[1]) if only_if else ("TRUE", [])


@cache
def _field(model: type[Model], name: str) -> Any:
    for field in model._meta.concrete_fields:
        if name in (field.name, field.attname):
            return field
    raise FieldError(f"{model.__name__} has no column {name!r}.")


def _column(model: type[Model], name: str) -> str:
    field = _field(model, name)
    if isinstance(field, Encrypted):
        raise FieldError(f"{model.__name__}.{name} is encrypted, so no query can compare it.")
    return f'{model._meta.db_table}."{field.column}"'


def _order(model: type[Model], name: str) -> str:
    return _column(model, name.removeprefix("-")) + " DESC" * name.startswith("-")


def _condition(model: type[Model], where: dict[str, Any], db: Any) -> Statement:
    tests = [_test(model, key, wanted, db) for key, wanted in where.items()]
    return " AND ".join(f"({text})" for text, _ in tests) or "TRUE", [v for _, given in tests for v in given]


def _test(model: type[Model], key: str, wanted: Any, db: Any) -> Statement:
    name, _, lookup = key.partition("__")
    field, column = _field(model, name), _column(model, name)
    needs_text = lookup.startswith(("lower", "lacks"))
    if (
        lookup not in LOOKUPS
        or key.endswith("__")
        or (needs_text and not isinstance(field, CharField | TextField))
    ):
        raise FieldError(f"There is no lookup {key!r} for {model.__name__}. Use the ORM.")
    if lookup in ("lte", "gt"):
        return f"{column} {'<=' if lookup == 'lte' else '>'} %s", [_prepared(field, wanted, db)]
    if lookup == "lacks":
        find = "INSTR" if db.vendor == "sqlite" else "STRPOS"
        return f"COALESCE({find}({column}, %s), 0) = 0", [_prepared(field, wanted, db)]

    compared, takes_null = f"LOWER({column})" if needs_text else column, False
    if isinstance(wanted, ValuesOf):
        inner, given = _condition(wanted.model, wanted.where, db)
        source = f"{_column(wanted.model, wanted.column)} FROM {wanted.model._meta.db_table}"
        # PostgreSQL would take longer to plan a join than to run either query.
        among = "IN ({})" if db.vendor == "sqlite" else "= ANY(ARRAY({}))"
        clause = f"{compared} {among.format(f'SELECT {source} WHERE {inner}')}"
    else:
        options = wanted if isinstance(wanted, list) else [wanted]
        given = [_prepared(field, option, db) for option in options if option is not None]
        takes_null = len(given) < len(options)
        forms = [f"{compared} IN ({', '.join(['%s'] * len(given))})"] * bool(given)
        clause = " OR ".join(forms + [f"{column} IS NULL"] * takes_null) or "FALSE"
    if not lookup.endswith("not"):
        return clause, given
    # SQLite matches only this spelling to a partial index.
    if takes_null and not given:
        return f"{column} IS NOT NULL", []
    # To SQL, NULL is neither equal nor unequal to a value. To the ORM it is unequal.
    return f"NOT ({clause})" + f" OR {column} IS NULL" * (field.null and not takes_null), given


def _prepared(field: Any, value: Any, db: Any) -> Any:
    if value is None or (isinstance(value, Iterable | ValuesOf) and not isinstance(value, str)):
        raise FieldError(f"{field} needs one value here, not a {type(value).__name__}.")
    return field.get_db_prep_value(value, db)


class _Reading(NamedTuple):
    start: str  # the statement, up to WHERE
    names: list[str]  # the model's own attributes
    joined_names: list[str]
    converters: list[Any]
    values: Sequence[Any]  # the parameters of `start`


@cache
def _reading(
    model: type[Model], vendor: str, only: str, defer: str, join: str, columns: Callable[[Any], Any] | None
) -> _Reading:
    """The ORM composes each choice of columns, once."""
    db, rows, table = connection(), model._default_manager.order_by(), model._meta.db_table
    wanted, unwanted = ([_field(model, name).name for name in names.split()] for names in (only, defer))
    if join:
        key = _field(model, join)
        if key.null or not key.is_relation or key.name != join:
            raise FieldError(f"{key} is not a foreign key that every row has, so it cannot be joined.")
        rows = rows.select_related(join)
    rows = columns(rows) if columns else rows.only(*wanted, *join.split()) if wanted else rows
    compiler = (rows.defer(*unwanted) if unwanted else rows).query.get_compiler(db.alias)
    start, values = compiler.as_sql()
    names = [alias or column.target.attname for column, _, alias in compiler.select]
    own = len(compiler.klass_info["select_fields"]) if join else len(names)
    converters = [
        (position, column, convert)
        for position, (column, *_) in enumerate(compiler.select)
        for convert in db.ops.get_db_converters(column) + column.get_db_converters(db)
    ]
    # With one table, its name before each column would only make the statement longer.
    start = start if join or columns else start.replace(f'"{table}".', "")
    return _Reading(start, names[:own], names[own:], converters, values)


def _instances(asked: Query[M], rows: list[Any], db: Any) -> list[M]:
    reading, found = asked.reading, []
    for row in map(list, rows):
        for position, column, convert in reading.converters:
            row[position] = convert(row[position], column, db)
        found.append(_instance(asked.model, reading.names, row, db))
        if asked.join:
            related = getattr(asked.model, asked.join).field.related_model
            other = _instance(related, reading.joined_names, row[len(reading.names) :], db)
            found[-1]._state.fields_cache[asked.join] = other
    return found


def _instance(model: type[M], names: list[str], values: list[Any], db: Any) -> M:
    """Built as unpickling builds one. `Model.__init__` would take longer than reading the row did."""
    row = model.__new__(model)
    row.__dict__.update(zip(names, values, strict=False), _state=ModelState())
    row._state.adding, row._state.db = False, db.alias
    return row


def _stored(row: Model, fields: Sequence[Any], db: Any) -> list[Any]:
    values = (getattr(row, field.attname) for field in fields)
    return [
        value
        if value is None or _AS_IT_IS.get(type(field)) is type(value)
        else field.get_db_prep_save(value, db)
        for field, value in zip(fields, values, strict=True)
    ]
