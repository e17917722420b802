from itertools import islice
from typing import Any

from django.db import migrations, models

from hitl_console.base import clock
from hitl_console.base.fields import EncryptedJson, SafeText


def copy_tokens(apps: Any, editor: Any) -> None:
    alias, usage = editor.connection.alias, apps.get_model("core", "Usage")
    steps = apps.get_model("core", "Step").objects.using(alias).filter(kind="model")
    turns = steps.values_list("run_id", "key", "run__agent", "started_at", "shown").iterator()
    while batch := list(islice(turns, 1000)):
        usage.objects.using(alias).bulk_create(
            usage(run_id=run_id, key=key, agent=agent, at=at, **_tokens(shown))
            for run_id, key, agent, at, shown in batch
        )


def _tokens(shown: dict[str, Any]) -> dict[str, int]:
    counts = {name: shown.get(name) for name in ("input_tokens", "output_tokens")}
    return {name: max(int(count), 0) for name, count in counts.items() if isinstance(count, int | float)}


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0027_threads_and_overlaps"),
    ]

    operations = [
        migrations.CreateModel(
            name="Detail",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.TextField()),
                (
                    "kind",
                    models.CharField(
                        choices=[("prompt", "Prompt"), ("traceback", "Traceback")], max_length=10
                    ),
                ),
                ("content", EncryptedJson()),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False, on_delete=models.CASCADE, related_name="details", to="core.run"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("run", "key"), name="one_detail_per_step")],
            },
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.TextField()),
                ("agent", models.CharField(max_length=100)),
                ("model", SafeText(default="")),
                ("at", models.DateTimeField(default=clock.now)),
                ("input_tokens", models.PositiveBigIntegerField(null=True)),
                ("output_tokens", models.PositiveBigIntegerField(null=True)),
                ("cost", models.DecimalField(decimal_places=9, max_digits=15, null=True)),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False, on_delete=models.CASCADE, related_name="usage", to="core.run"
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["at"], name="usage_by_age")],
                "constraints": [models.UniqueConstraint(fields=("run", "key"), name="one_usage_per_turn")],
            },
        ),
        migrations.RunPython(copy_tokens),
    ]
