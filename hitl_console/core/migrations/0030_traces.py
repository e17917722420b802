from django.db import migrations, models

import hitl_console.base.fields


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0029_corrections_and_usage_summaries"),
    ]

    operations = [
        migrations.CreateModel(
            name="UnsentSpan",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("span", hitl_console.base.fields.ExactJson()),
                ("ended_at", models.BigIntegerField()),
            ],
        ),
        migrations.AddField(
            model_name="request",
            name="trace",
            field=hitl_console.base.fields.ExactJson(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="trace",
            field=hitl_console.base.fields.ExactJson(null=True),
        ),
    ]
