from typing import Any

from django.db import migrations

_ADD = "INSERT INTO audit_search (rowid, terms) VALUES (new.seq, new.terms);"
_REMOVE = "INSERT INTO audit_search (audit_search, rowid, terms) VALUES ('delete', old.seq, old.terms);"
STATEMENTS = {
    # Every look-up reads the whole pending list, so it is kept short.
    "postgresql": [
        "CREATE FUNCTION audit_terms(terms text, block bigint) RETURNS text[] LANGUAGE sql IMMUTABLE AS"
        " $$ SELECT string_to_array(block::text || ':' || replace(terms, ' ', ' ' || block::text || ':'), ' ') $$",
        "CREATE INDEX event_by_terms ON audit_event"
        " USING gin (audit_terms(terms, seq / 8192))"
        " WITH (gin_pending_list_limit = 64)",
    ],
    "sqlite": [
        "CREATE VIRTUAL TABLE audit_search USING fts5"
        "(terms, content=audit_event, content_rowid=seq, tokenize=ascii, detail=none, columnsize=0)",
        f"CREATE TRIGGER audit_search_add AFTER INSERT ON audit_event BEGIN {_ADD} END",
        f"CREATE TRIGGER audit_search_change AFTER UPDATE OF terms ON audit_event BEGIN {_REMOVE} {_ADD} END",
    ],
}


def create_index(apps: Any, editor: Any) -> None:
    for statement in STATEMENTS[editor.connection.vendor]:
        editor.execute(statement, params=None)


class Migration(migrations.Migration):
    dependencies = [("audit", "0002_append_only")]
    operations = [migrations.RunPython(create_index)]
