"""From version 0.2 to 0.3. Stored databases know it by this name."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import migrations, models
from django.db.models import F, Max, Q
from django.db.models.functions import Coalesce

from hitl_console.base.fields import ExactJson, SafeText

ID: Any = models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")
CHECK_STATES = [("", "None"), ("waiting", "Waiting"), ("refused", "Refused")]
WORKER_STATES = [
    ("ready", "Ready"),
    ("busy", "All slots busy"),
    ("no_redis", "Cannot reach Redis"),
    ("stopping", "Shutting down"),
]


def list_outside_tools(apps: Any, editor: Any) -> None:
    alias = editor.connection.alias
    outside = apps.get_model("core", "Request").objects.using(alias).filter(source="external")
    tools = apps.get_model("core", "OutsideTool")
    used = outside.values("owner_id", "agent", "tool", "activity").annotate(last=Max("created_at"))
    rows = [tools(last_asked_on=names.pop("last").date(), **names) for names in used]
    tools.objects.using(alias).bulk_create(rows, batch_size=100)
    report_by = datetime.now(UTC) + timedelta(seconds=settings.HITL_REPORT_SECONDS)
    outside.filter(execution_status="running").update(report_by=report_by)
    # Otherwise PostgreSQL refuses the indexes that Django leaves until last.
    editor.connection.check_constraints()


def index(model: str, name: str, fields: list[str], **condition: Any) -> Any:
    return migrations.AddIndex(model, models.Index(fields=fields, condition=Q(**condition), name=name))


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0002_revealing_and_edits"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField("vote", "attentive", models.BooleanField(db_column="attentive")),
                migrations.RenameField("vote", "attentive", "may_approve_high_risk"),
            ]
        ),
        migrations.AddField("agent", "listing_error", SafeText(default="")),
        migrations.AddField("agent", "varies_by_run", models.BooleanField(default=False)),
        migrations.AddField(
            "worker", "state", models.CharField(choices=WORKER_STATES, default="ready", max_length=10)
        ),
        migrations.AddField(
            "request", "check_status", models.CharField(choices=CHECK_STATES, default="", max_length=10)
        ),
        migrations.AddField("request", "raw_proposals", ExactJson(default=dict)),
        migrations.AddField("request", "allowable", models.BooleanField(null=True)),
        migrations.AddField(
            "request",
            "about",
            models.ForeignKey(
                "core.request", models.CASCADE, db_index=False, null=True, related_name="recoveries"
            ),
        ),
        migrations.AddField("request", "report_by", models.DateTimeField(null=True)),
        migrations.AddField("request", "transcript", ExactJson(default=list)),
        migrations.AddIndex(
            "request", models.Index(Coalesce("decided_at", "created_at"), F("id"), name="request_by_date")
        ),
        index(
            "request",
            "request_unreported",
            ["report_by"],
            execution_status="running",
            report_by__isnull=False,
        ),
        index("request", "request_recoveries", ["about"], about__isnull=False),
        index("request", "request_rejoinable", ["digest"], digest__gt="", run=None),
        migrations.RemoveField("run", "sent_at"),
        migrations.AddField("run", "setback", SafeText(default="")),
        migrations.AddField("run", "declined_by", models.TextField(default="")),
        migrations.AddField("run", "declined_until", models.DateTimeField(null=True)),
        migrations.AddField("run", "is_new", models.BooleanField(default=False)),
        migrations.AddField("run", "newest_code_at", models.DateTimeField(null=True)),
        migrations.AlterField("run", "history", ExactJson(default=list, null=True)),
        index("run", "run_queue", ["is_new", "due_at"], status="queued"),
        index("run", "run_declined", ["declined_until"], declined_until__isnull=False),
        migrations.CreateModel(
            "OutsideTool",
            [
                ("id", ID),
                *((name, SafeText()) for name in ("agent", "tool", "activity")),
                ("last_asked_on", models.DateField()),
                (
                    "owner",
                    models.ForeignKey(
                        settings.AUTH_USER_MODEL, models.CASCADE, db_index=False, related_name="+"
                    ),
                ),
            ],
            {
                "constraints": [
                    models.UniqueConstraint(
                        fields=("owner", "agent", "tool", "activity"), name="one_outside_tool"
                    )
                ]
            },
        ),
        migrations.CreateModel(
            "DaySummary",
            [
                ("day", models.DateField(primary_key=True, serialize=False)),
                ("decided", models.PositiveIntegerField()),
                ("calls", ExactJson()),
                ("rows", models.BinaryField()),
                ("unsettled", ExactJson()),
            ],
        ),
        migrations.CreateModel(
            "CodeVersion",
            [
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("first_seen", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            "Pause",
            [
                ("name", SafeText(primary_key=True, serialize=False)),
                ("agent", SafeText()),
                ("by", SafeText()),
                ("since", models.DateTimeField()),
            ],
        ),
        migrations.RunPython(list_outside_tools),
    ]
