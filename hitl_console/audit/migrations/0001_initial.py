from django.db import migrations, models

import hitl_console.base.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Head",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("seq", models.BigIntegerField(default=0)),
                ("mac", models.CharField(default="", max_length=64)),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                ("seq", models.BigIntegerField(primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                ("kind", models.CharField(max_length=40)),
                ("actor", hitl_console.base.fields.SafeText()),
                ("via", models.CharField(max_length=16)),
                ("run_id", models.UUIDField(null=True)),
                ("request_id", models.UUIDField(null=True)),
                ("agent", hitl_console.base.fields.SafeText()),
                ("tool", hitl_console.base.fields.SafeText()),
                ("outcome", models.CharField(max_length=20)),
                ("payload", models.TextField(null=True)),
                ("salt", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=64)),
                ("key_id", models.CharField(max_length=16)),
                ("mac", models.CharField(max_length=64)),
                ("terms", models.TextField(default="")),
            ],
            options={
                "indexes": [
                    models.Index(fields=["at", "seq"], name="event_by_time"),
                    models.Index(fields=["run_id"], name="event_by_run"),
                    models.Index(fields=["request_id"], name="event_by_request"),
                ],
            },
        ),
    ]
