from typing import Any

from django.db import migrations, models

from hitl_console.base.fields import ExactJson


def delete_summaries(apps: Any, editor: Any) -> None:
    """They do not say which calls were edited. Workers make them again."""
    apps.get_model("core", "DaySummary").objects.using(editor.connection.alias).all().delete()


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0028_usage_and_details"),
    ]

    operations = [
        migrations.CreateModel(
            name="UsageSummary",
            fields=[
                ("day", models.DateField(primary_key=True, serialize=False)),
                ("by_agent", ExactJson()),
                ("by_audience", ExactJson()),
                ("renew_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.RunPython(delete_summaries, migrations.RunPython.noop),
    ]
