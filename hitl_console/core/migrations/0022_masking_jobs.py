from typing import Any

from django.db import migrations, models

from hitl_console.core.masking import scrub_output

# What still waits goes first, and then the newest.
LIST_JOBS = """
    INSERT INTO core_maskingjob (conversation_id, request_id)
    SELECT conversation_id, request_id FROM (
        SELECT conversation_id, NULL AS request_id, count(*) > count(finished_at) AS waits, max(created_at) AS at
        FROM core_run WHERE erased_at IS NULL GROUP BY conversation_id
        UNION ALL
        SELECT NULL, id, decided_at IS NULL, created_at
        FROM core_request WHERE run_id IS NULL AND about_id IS NULL AND erased_at IS NULL
    ) AS stored ORDER BY waits DESC, at DESC
"""


def mask_load_errors(apps: Any, editor: Any) -> None:
    for model, field in (("Agent", "listing_error"), ("Worker", "load_errors")):
        rows = apps.get_model("core", model).objects.using(editor.connection.alias)
        for pk, errors in rows.values_list("pk", field):
            rows.filter(pk=pk).update(**{field: scrub_output(errors)})


class Migration(migrations.Migration):
    dependencies = [("core", "0021_team_history")]

    operations = [
        migrations.CreateModel(
            name="MaskingJob",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("conversation_id", models.UUIDField(null=True)),
                ("request_id", models.UUIDField(null=True)),
                ("claimed_until", models.DateTimeField(null=True)),
            ],
        ),
        migrations.RunSQL(LIST_JOBS),
        migrations.RunPython(mask_load_errors),
    ]
