"""The compact copy of the pending requests that the lists read.

`core_pending` has a row for each, and `core_pending_value` one for each value in its masked arguments and
context. Triggers keep both, so no way of writing a request, such as an erasure, can leave old text there.
All of it is derived, so `migrate` makes it anew if it is missing. To change it, have a migration drop it.
"""

from collections.abc import Iterator
from typing import Any

from django.db import transaction

SEARCHED = ("summary", "agent", "tool", "activity", "arguments", "context", "on_behalf_of")
# These have the same names in the copy, so a condition on requests can be put to it unchanged.
_COPIED = (
    *("id", "created_at", "expires_at", "owner_id", "assignee_id", "for_requester"),
    *("audience", "risk", "agent", "tool", "activity"),
)
_TABLES = (
    # A search reads the first columns of every row, and a column costs more the further back it is.
    """CREATE TABLE core_pending (
        id {uuid} PRIMARY KEY, created_at {time}, expires_at {time}, sorted_by text, digits text, text text,
        audience text, owner_id bigint, for_requester boolean,
        assignee_id bigint, risk text, risk_rank integer, agent text, tool text, activity text
    )""",
    """CREATE TABLE core_pending_value (
        request_id {uuid}, asked_at {time}, number double precision, is_default boolean, sorts boolean,
        source text, name text, spelling text
    )""",
    "CREATE INDEX pending_value_of ON core_pending_value (request_id)",
)
_INDEXES = {
    "pending_by_age": "core_pending (created_at, id)",
    "pending_by_risk": "core_pending (risk_rank, created_at, id)",
    "pending_by_deadline": "core_pending (expires_at, id)",
    "pending_by_team": "core_pending (audience)",
    "pending_for_several": "core_pending (id) WHERE audience LIKE '\n%'",
    "pending_by_agent": "core_pending (agent)",
    "pending_by_tool": "core_pending (tool, activity)",
    "pending_of_risk": "core_pending (risk)",
    # An entry's size is limited, so this has only the start.
    "pending_by_names": "core_pending (substr(sorted_by, 1, 500))",
    "pending_for_requester": "core_pending (owner_id) WHERE for_requester",
    "pending_by_assignee": "core_pending (assignee_id) WHERE assignee_id IS NOT NULL",
    "pending_value_by_spelling": "core_pending_value (name, spelling)",
    "pending_value_falling": "core_pending_value (name, (-number), asked_at, request_id) {only}",
    "pending_value_rising": "core_pending_value (name, number, asked_at, request_id) {covering} {only}",
}

# Both databases first list `leaves`. The limits keep a huge request quick to store, and its values small
# enough for an index.
_VALUES = """
    SELECT number, is_default, is_default AND namesakes = 1 AND number IS NOT NULL AS sorts,
        source, name, spelling
    FROM (
        SELECT *, source = min(source) OVER (PARTITION BY name) AS is_default,
            count(*) OVER (PARTITION BY name, source) AS namesakes
        FROM (
            SELECT source, lower(substr(path, 2)) AS name, number,
                CASE WHEN length(written) <= 400 THEN lower(written) END AS spelling
            FROM leaves WHERE length(path) <= 201 ORDER BY in_list, length(path), path LIMIT 500
        ) AS kept
    ) AS named
"""
# jsonb refuses NUL and half a surrogate pair, and a trigger must never refuse a request.
_POSTGRESQL_FUNCTIONS = (
    r"""CREATE FUNCTION request_json(stored text) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN
        RETURN regexp_replace(stored, '\\u(0000|d[89a-f][0-9a-f]{2})', '\\ufffd', 'g')::jsonb;
    EXCEPTION WHEN data_exception THEN RETURN '{}';
    END $$""",
    # The planner guesses that this reads thousands of rows, and would compile it at every call.
    rf"""CREATE FUNCTION request_values(arguments text, context text) RETURNS TABLE (
        number double precision, is_default boolean, sorts boolean, source text, name text, spelling text
    ) LANGUAGE plpgsql IMMUTABLE ROWS 10 SET jit = off SET plan_cache_mode = force_generic_plan AS $$
    #variable_conflict use_column
    BEGIN RETURN QUERY
        WITH RECURSIVE nodes (source, path, node, in_list) AS (
            VALUES ('args', '', request_json(arguments), FALSE), ('context', '', request_json(context), FALSE)
            UNION ALL
            SELECT source, path || coalesce('.' || key, ''), value, in_list OR key IS NULL
            FROM nodes, LATERAL (
                SELECT key, value FROM jsonb_each(node) WHERE jsonb_typeof(node) = 'object'
                UNION ALL
                (SELECT NULL, value FROM jsonb_array_elements(node)
                    WHERE jsonb_typeof(node) = 'array' LIMIT 500)
            ) AS children
        ), leaves AS (
            SELECT source, path, in_list, written, CASE
                WHEN length(written) <= 100 AND written ~ '^-?(0|[1-9][0-9]*)([.][0-9]+)?$'
                THEN written::double precision
            END AS number
            FROM nodes, coalesce(node #>> '{{}}', 'null') AS written
            WHERE jsonb_typeof(node) NOT IN ('object', 'array')
        ) {_VALUES};
    END $$""",
)
_POSTGRESQL_SEARCH = (
    # Every three characters in a row, and every whole number. pg_trgm finds neither two letters nor a whole
    # number, and not every server has it. A long text would be slow to store, so every search reads it.
    """CREATE FUNCTION pending_terms(whole text, digits text) RETURNS tsvector
    LANGUAGE plpgsql IMMUTABLE SET jit = off AS $$
    DECLARE letters text[];
    BEGIN
        IF length(whole) > 10000 THEN RETURN 'too_long'; END IF;
        letters := string_to_array(whole, NULL);
        RETURN array_to_tsvector(ARRAY(
            SELECT concat(unnest(letters), unnest(letters[2:]), unnest(letters[3:]))
            UNION ALL
            SELECT 'number_' || left(unnest(string_to_array(trim(digits), ' ')), 40)
        ));
    END $$""",
    # A short list of new entries is quick to search, and quick to merge for the request that fills it.
    """CREATE INDEX pending_by_terms ON core_pending USING gin (pending_terms(text, digits))
        WITH (gin_pending_list_limit = 256)""",
    "ALTER INDEX pending_by_terms ALTER COLUMN 1 SET STATISTICS 0",
    # The settings keep to the index. Any other plan would work out the terms of every row again.
    r"""CREATE FUNCTION pending_with(pieces text[], numbers text[], most integer) RETURNS SETOF uuid
    LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = on SET work_mem = '64MB'
    SET jit = off AS $$
    DECLARE wanted tsquery;
    BEGIN
        SELECT string_agg('''' || regexp_replace(term, '[''\\]', '\\\&', 'g') || '''' || ending, ' & ')
        INTO wanted FROM (
            SELECT substr(piece, start, 3), CASE WHEN length(piece) < 3 THEN ':*' ELSE '' END
            FROM unnest(pieces) AS given, upper(given) AS piece,
                generate_series(1, greatest(length(piece) - 2, 1)) AS start
            UNION
            SELECT 'number_' || left(unnest(numbers), 40), ''
        ) AS terms (term, ending);
        wanted := wanted || 'too_long'::tsquery;
        RETURN QUERY SELECT id FROM core_pending WHERE pending_terms(text, digits) @@ wanted LIMIT most;
    END $$""",
)


def values_of(row: str, vendor: str) -> str:
    """What to select a request's values from. `values` also reads decided requests with it."""
    if vendor == "postgresql":
        return f"request_values({row}.arguments, {row}.context)"
    return f"""(
        WITH RECURSIVE nodes (source, path, node, kind, in_list) AS (
            SELECT 'args', '', {row}.arguments, 'object', FALSE WHERE json_valid({row}.arguments)
            UNION ALL
            SELECT 'context', '', {row}.context, 'object', FALSE WHERE json_valid({row}.context)
            UNION ALL
            SELECT source, nodes.path || iif(kind = 'object', '.' || child.key, ''), child.value, child.type,
                in_list OR kind = 'array'
            FROM nodes, json_each(iif(kind IN ('object', 'array'), node, '[]')) AS child
            WHERE kind = 'object' OR child.key < 500
        ), leaves AS (
            SELECT source, path, in_list, iif(kind IN ('true', 'false', 'null'), kind, node) AS written, CASE
                WHEN kind IN ('integer', 'real')
                    OR kind = 'text' AND node NOT GLOB '*[^0-9.-]*' AND json_valid(node)
                THEN iif(abs(CAST(node AS real)) < 1e100, CAST(node AS real), NULL)
            END AS number
            FROM nodes WHERE kind NOT IN ('object', 'array')
        ) {_VALUES}
    )"""


def _copy(vendor: str) -> str:
    # The spaces at both ends mean that every word has a character on either side.
    text = "' ' || " + " || ' ' || ".join(f"new.{column}" for column in SEARCHED) + " || ' '"
    is_sqlite = vendor == "sqlite"
    digits = "''" if is_sqlite else f"regexp_replace({text}, '[^0-9]+', ' ', 'g')"
    names = f"""{"group_concat" if is_sqlite else "string_agg"}('"' || name || '"', '')"""
    return f"""
        INSERT INTO core_pending_value SELECT new.id, new.created_at, found.*
        FROM {values_of("new", vendor)} AS found WHERE new.status = 'pending';
        INSERT INTO core_pending ({", ".join(_COPIED)}, risk_rank, sorted_by, digits, text)
        SELECT {", ".join(f"new.{name}" for name in _COPIED)},
            CASE new.risk WHEN 'high' THEN 0 WHEN 'medium' THEN 1 ELSE 2 END,
            (SELECT coalesce({names}, '') FROM core_pending_value
                WHERE request_id = new.id AND sorts IS TRUE),
            {digits}, upper({text})
        WHERE new.status = 'pending';
    """


def _events(vendor: str) -> dict[str, tuple[str, str, str]]:
    watched = ", ".join(dict.fromkeys(("status", *_COPIED, *SEARCHED)))
    remove = """
        DELETE FROM core_pending WHERE id = old.id; DELETE FROM core_pending_value WHERE request_id = old.id;
    """
    return {
        "add": ("INSERT", "new.status = 'pending'", _copy(vendor)),
        "change": (
            f"UPDATE OF {watched}",
            "'pending' IN (old.status, new.status)",
            remove + _copy(vendor),
        ),
        "remove": ("DELETE", "old.status = 'pending'", remove),
    }


def install(connection: Any) -> None:
    """Make the copy, unless it is whole. On SQLite, most changes to a table drop its triggers."""
    is_sqlite = connection.vendor == "sqlite"
    triggers = "sqlite_master WHERE name" if is_sqlite else "pg_trigger WHERE tgname"
    with transaction.atomic(connection.alias), connection.cursor() as cursor:
        is_whole = cursor.execute(f"SELECT 1 FROM {triggers} = 'pending_add'").fetchone()
        if not is_whole and "core_stage" in connection.introspection.table_names(cursor):
            for statement in _on_sqlite() if is_sqlite else _on_postgresql():
                cursor.execute(statement)


def _on_sqlite() -> Iterator[str]:
    yield from (f"DROP TABLE IF EXISTS {table}" for table in ("core_pending", "core_pending_value"))
    yield from (table.format(uuid="char(32)", time="datetime") for table in _TABLES)
    for name, (event, condition, body) in _events("sqlite").items():
        yield f"CREATE TRIGGER pending_{name} AFTER {event} ON core_request WHEN {condition} BEGIN {body} END"
    yield from _filling(covering="")


def _on_postgresql() -> Iterator[str]:
    yield from (table.format(uuid="uuid", time="timestamptz") for table in _TABLES)
    yield from _POSTGRESQL_FUNCTIONS
    clear = ("TRUNCATE", "", "DELETE FROM core_pending; DELETE FROM core_pending_value;")
    for name, (event, condition, body) in {**_events("postgresql"), "clear": clear}.items():
        each = f"ROW WHEN ({condition})" if condition else "STATEMENT"
        # A session keeps its plans, and those made while the copy was small would read all of it.
        yield (
            f"CREATE FUNCTION pending_{name}() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off"
            f" SET jit = off AS $$ BEGIN {body} RETURN NULL; END $$;"
            f" CREATE TRIGGER pending_{name} AFTER {event} ON core_request"
            f" FOR EACH {each} EXECUTE FUNCTION pending_{name}()"
        )
    yield from _filling(covering="INCLUDE (is_default, sorts)")
    yield from (*_POSTGRESQL_SEARCH, "ANALYZE core_pending, core_pending_value")


def _filling(covering: str) -> Iterator[str]:
    # This sets the trigger off for every request that waits.
    yield "UPDATE core_request SET risk = risk WHERE status = 'pending'"
    for name, index in _INDEXES.items():
        yield f"CREATE INDEX {name} ON {index}".format(covering=covering, only="WHERE number IS NOT NULL")
