from typing import Any

from django.db import migrations

# Everything but `payload`, `salt` and `terms`, which erasure and redaction replace.
SEALED = "seq, at, kind, actor, via, run_id, request_id, agent, tool, outcome, digest, key_id, mac"
TRIGGERS = {
    "postgresql": [
        "CREATE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql AS"
        " $$ BEGIN RAISE EXCEPTION 'The audit log is append-only.'; END $$",
        f"CREATE TRIGGER audit_append_only BEFORE UPDATE OF {SEALED} OR DELETE OR TRUNCATE ON audit_event"
        " FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse()",
    ],
    "sqlite": [
        f"CREATE TRIGGER audit_no_{name} BEFORE {change} ON audit_event"
        " BEGIN SELECT RAISE(ABORT, 'The audit log is append-only.'); END"
        for name, change in (("update", f"UPDATE OF {SEALED}"), ("delete", "DELETE"))
    ],
}


def start_the_log(apps: Any, editor: Any) -> None:
    for statement in TRIGGERS[editor.connection.vendor]:
        editor.execute(statement, params=None)
    apps.get_model("audit", "Head").objects.using(editor.connection.alias).create()


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_initial")]
    operations = [migrations.RunPython(start_the_log)]
