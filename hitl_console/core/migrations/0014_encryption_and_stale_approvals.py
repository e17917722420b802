"""From version 0.3 to 0.4. Stored databases know it by this name."""

import uuid
from typing import Any

from django.conf import settings
from django.db import migrations, models
from django.db.models import Q

from hitl_console.base import clock
from hitl_console.base.fields import EncryptedJson, EncryptedText, ExactJson, SafeText

ID: Any = models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")


def index(name: str, fields: list[str], **condition: Any) -> Any:
    return migrations.AddIndex("request", models.Index(fields=fields, condition=Q(**condition), name=name))


def user(**options: Any) -> Any:
    return models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, db_index=False, related_name="+", **options
    )


class Migration(migrations.Migration):
    dependencies = [("core", "0012_pauses_and_queue_order")]

    operations = [
        migrations.CreateModel(
            "Comment",
            [
                ("id", ID),
                ("via", models.CharField(max_length=16)),
                ("text", SafeText()),
                ("created_at", models.DateTimeField(default=clock.now)),
                ("request", models.ForeignKey("core.request", models.CASCADE, related_name="comments")),
                ("user", user()),
            ],
            {"ordering": ["id"]},
        ),
        migrations.CreateModel(
            "Evidence",
            [
                (
                    "request",
                    models.OneToOneField(
                        "core.request", models.CASCADE, primary_key=True, related_name="+", serialize=False
                    ),
                ),
                ("items", ExactJson()),
                ("raw_items", EncryptedJson(null=True)),
            ],
        ),
        migrations.CreateModel(
            "Image",
            [
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("position", models.PositiveIntegerField()),
                ("media_type", models.CharField(max_length=20)),
                ("width", models.PositiveIntegerField()),
                ("height", models.PositiveIntegerField()),
                ("data", models.BinaryField()),
                (
                    "request",
                    models.ForeignKey("core.request", models.CASCADE, null=True, related_name="images"),
                ),
                ("run", models.ForeignKey("core.run", models.CASCADE, null=True, related_name="images")),
            ],
        ),
        migrations.AddConstraint(
            "image",
            models.CheckConstraint(
                condition=Q(request=None, run__isnull=False) | Q(request__isnull=False, run=None),
                name="image_has_one_owner",
            ),
        ),
        migrations.AddField("request", "assignee", user(null=True)),
        migrations.AddField("request", "comment_count", models.PositiveIntegerField(db_default=0, default=0)),
        migrations.AddField(
            "request", "conceals_evidence", models.BooleanField(db_default=False, default=False)
        ),
        migrations.AddField("request", "evidence_version", models.PositiveIntegerField(null=True)),
        migrations.AddField("request", "fingerprint", models.CharField(max_length=32, null=True)),
        index("request_by_assignee", ["assignee", "status", "created_at"], assignee__isnull=False),
        index("request_by_tool", ["tool", "activity", "decided_at"], decided_at__isnull=False),
        index("request_by_call", ["fingerprint", "decided_at"], decided_at__isnull=False),
        migrations.CreateModel(
            name="DataKey",
            fields=[
                ("id", models.CharField(max_length=8, primary_key=True, serialize=False)),
                ("used_at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            "request", "forbid_self_approval", models.BooleanField(db_default=False, default=False)
        ),
        migrations.AddField("request", "use_within", models.DurationField(null=True)),
        migrations.AddField(
            "rule", "forbid_self_approval", models.BooleanField(db_default=False, default=False)
        ),
        migrations.AddField("rule", "risk", models.CharField(db_default="", default="", max_length=10)),
        migrations.AddField("rule", "use_within", models.DurationField(null=True)),
        migrations.AddField("request", "raw_on_behalf_of", EncryptedText(null=True)),
        migrations.AddField("run", "raw_on_behalf_of", EncryptedText(null=True)),
        migrations.RemoveIndex("request", "request_rejoinable"),
        migrations.AlterField("idempotencykey", "body_digest", EncryptedText()),
        migrations.AlterField("request", "digest", EncryptedText(default="")),
        migrations.AlterField("step", "digest", EncryptedText(default="")),
        index("request_to_rejoin", ["key"], digest__gt="", run=None),
        index(
            "request_going_stale",
            ["decided_at"],
            execution_status="not_started",
            status="approved",
            use_within__isnull=False,
        ),
        # These columns stay text. SQLite would copy the whole table for each.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField("request", "before_edit", EncryptedJson(null=True)),
                migrations.AlterField("request", "raw_answer", EncryptedJson(null=True)),
                migrations.AlterField("request", "raw_arguments", EncryptedJson(default=dict)),
                migrations.AlterField("request", "raw_context", EncryptedJson(default=dict)),
                migrations.AlterField("request", "raw_feedback", EncryptedText(default="")),
                migrations.AlterField("request", "raw_proposals", EncryptedJson(default=dict)),
                migrations.AlterField("request", "raw_texts", EncryptedJson(default=dict)),
                migrations.AlterField("request", "summary_template", EncryptedText(default="")),
                migrations.AlterField("run", "raw_context", EncryptedJson(default=dict)),
                migrations.AlterField("run", "raw_input", EncryptedText()),
                migrations.AlterField("run", "raw_output", EncryptedText(null=True)),
                migrations.AlterField("run", "secrets", EncryptedJson(default=list)),
                migrations.AlterField("step", "value", EncryptedJson(null=True)),
            ]
        ),
    ]
