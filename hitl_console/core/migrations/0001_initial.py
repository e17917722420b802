import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import hitl_console.base.clock
import hitl_console.base.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Agent",
            fields=[
                ("name", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("description", hitl_console.base.fields.SafeText(default="")),
                ("activities", hitl_console.base.fields.ExactJson(default=list)),
                ("scripted", models.BooleanField(default=False)),
                ("published_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("name", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("agents", hitl_console.base.fields.ExactJson(default=list)),
                ("load_errors", hitl_console.base.fields.ExactJson(default=list)),
                ("concurrency", models.PositiveIntegerField()),
                ("started_at", models.DateTimeField()),
                ("alive_until", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("agent", models.CharField(max_length=100)),
                ("on_behalf_of", models.CharField(default="", max_length=200)),
                ("conversation_id", models.UUIDField(db_index=True, default=uuid.uuid4)),
                ("history", hitl_console.base.fields.ExactJson(default=list)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("input", hitl_console.base.fields.SafeText()),
                ("context", hitl_console.base.fields.ExactJson(default=dict)),
                ("output", hitl_console.base.fields.SafeText(null=True)),
                ("error", hitl_console.base.fields.SafeText(null=True)),
                ("raw_input", hitl_console.base.fields.SafeText()),
                ("raw_context", hitl_console.base.fields.ExactJson(default=dict)),
                ("raw_output", hitl_console.base.fields.SafeText(null=True)),
                ("secrets", hitl_console.base.fields.ExactJson(default=list)),
                ("attempt", models.PositiveIntegerField(default=0)),
                ("lease_expires_at", models.DateTimeField(null=True)),
                ("recoveries", models.PositiveIntegerField(default=0)),
                ("outages", models.PositiveIntegerField(default=0)),
                ("due_at", models.DateTimeField(default=hitl_console.base.clock.now)),
                ("sent_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(default=hitl_console.base.clock.now)),
                ("finished_at", models.DateTimeField(null=True)),
                ("pruned_at", models.DateTimeField(null=True)),
                ("erased_at", models.DateTimeField(null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", hitl_console.base.fields.SafeText()),
                (
                    "effect",
                    models.CharField(
                        choices=[("allow", "Allow"), ("require", "Require"), ("deny", "Deny")], max_length=10
                    ),
                ),
                ("enabled", models.BooleanField(default=True)),
                ("agent", hitl_console.base.fields.SafeText(default="")),
                ("tool", hitl_console.base.fields.SafeText(default="")),
                ("condition", hitl_console.base.fields.SafeText(default="")),
                ("feedback", hitl_console.base.fields.SafeText(default="")),
                ("team", models.CharField(default="", max_length=200)),
                ("min_approvals", models.PositiveIntegerField(default=1)),
                ("expires_in", models.DurationField(null=True)),
                ("escalate_to", models.CharField(default="", max_length=200)),
                ("escalate_after", models.DurationField(null=True)),
                ("created_at", models.DateTimeField(default=hitl_console.base.clock.now)),
                (
                    "created_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="standing_approvals",
                        to="core.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Request",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("on_behalf_of", models.CharField(default="", max_length=200)),
                ("agent", hitl_console.base.fields.SafeText()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("approval", "Approval"),
                            ("question", "Question"),
                            ("recovery", "Recovery"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("gate", "Gate"),
                            ("confirm", "Confirm"),
                            ("ask", "Ask"),
                            ("event", "Event"),
                            ("crash", "Crash"),
                            ("external", "External"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("approved", "Approved"),
                            ("denied", "Denied"),
                            ("answered", "Answered"),
                            ("expired", "Expired"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("version", models.PositiveIntegerField(default=1)),
                ("key", models.TextField(default="")),
                ("round", models.PositiveIntegerField(default=0)),
                ("digest", models.CharField(default="", max_length=64)),
                ("step_key", models.TextField(default="")),
                ("code_digest", models.CharField(default="", max_length=64)),
                ("tool", hitl_console.base.fields.SafeText(default="")),
                ("activity", hitl_console.base.fields.SafeText(default="")),
                ("summary", hitl_console.base.fields.SafeText()),
                ("preview", hitl_console.base.fields.SafeText(default="")),
                ("reason", hitl_console.base.fields.SafeText(default="")),
                ("explanation", hitl_console.base.fields.SafeText(default="")),
                ("arguments", hitl_console.base.fields.ExactJson(default=dict)),
                ("original_arguments", hitl_console.base.fields.ExactJson(null=True)),
                ("context", hitl_console.base.fields.ExactJson(default=dict)),
                ("schema", hitl_console.base.fields.ExactJson(null=True)),
                ("raw_arguments", hitl_console.base.fields.ExactJson(default=dict)),
                ("raw_context", hitl_console.base.fields.ExactJson(default=dict)),
                ("editable", hitl_console.base.fields.ExactJson(default=list)),
                ("redact", hitl_console.base.fields.ExactJson(default=list)),
                ("stale", models.BooleanField(default=False)),
                (
                    "risk",
                    models.CharField(
                        choices=[("low", "Low"), ("medium", "Medium"), ("high", "High")],
                        default="medium",
                        max_length=10,
                    ),
                ),
                ("team", models.CharField(default="", max_length=200)),
                ("extra_teams", hitl_console.base.fields.ExactJson(default=list)),
                ("released_teams", hitl_console.base.fields.ExactJson(default=list)),
                ("min_approvals", models.PositiveIntegerField(default=1)),
                ("for_requester", models.BooleanField(default=False)),
                ("rules", hitl_console.base.fields.ExactJson(default=list)),
                ("escalate_to", models.CharField(default="", max_length=200)),
                ("escalate_at", models.DateTimeField(null=True)),
                ("escalated_at", models.DateTimeField(null=True)),
                ("decided_by", hitl_console.base.fields.SafeText(default="")),
                ("automatic", models.BooleanField(default=False)),
                ("feedback", hitl_console.base.fields.SafeText(default="")),
                ("answer", hitl_console.base.fields.ExactJson(null=True)),
                ("raw_feedback", hitl_console.base.fields.SafeText(default="")),
                ("raw_answer", hitl_console.base.fields.ExactJson(null=True)),
                ("closed_because", hitl_console.base.fields.SafeText(default="")),
                (
                    "execution_status",
                    models.CharField(
                        choices=[
                            ("not_started", "Not Started"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("unknown", "Unknown"),
                            ("skipped", "Skipped"),
                        ],
                        default="not_started",
                        max_length=12,
                    ),
                ),
                ("execution_result", hitl_console.base.fields.SafeText(null=True)),
                ("created_at", models.DateTimeField(default=hitl_console.base.clock.now)),
                ("expires_at", models.DateTimeField(null=True)),
                ("decided_at", models.DateTimeField(null=True)),
                ("erased_at", models.DateTimeField(null=True)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="requests",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="requests",
                        to="core.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.TextField()),
                ("kind", models.CharField(max_length=10)),
                ("name", hitl_console.base.fields.SafeText()),
                ("digest", models.CharField(default="", max_length=64)),
                (
                    "state",
                    models.CharField(
                        choices=[("started", "Started"), ("paused", "Paused"), ("done", "Done")],
                        max_length=10,
                    ),
                ),
                ("attempt", models.PositiveIntegerField()),
                ("value", hitl_console.base.fields.ExactJson(null=True)),
                ("retriable", models.BooleanField(default=False)),
                ("shown", hitl_console.base.fields.ExactJson(default=dict)),
                ("started_at", models.DateTimeField(default=hitl_console.base.clock.now)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="core.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Vote",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("action", models.CharField(max_length=12)),
                ("version", models.PositiveIntegerField()),
                ("via", models.CharField(max_length=16)),
                ("attentive", models.BooleanField()),
                ("feedback", hitl_console.base.fields.SafeText(default="")),
                ("note", hitl_console.base.fields.SafeText(default="")),
                ("void", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=hitl_console.base.clock.now)),
                (
                    "request",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="votes", to="core.request"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="votes",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="IdempotencyKey",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key_digest", models.CharField(max_length=64)),
                ("body_digest", models.CharField(max_length=64)),
                ("created_id", models.CharField(default="", max_length=36)),
                ("created_at", models.DateTimeField(default=hitl_console.base.clock.now)),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("user", "key_digest"), name="one_use_per_key")
                ],
            },
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["created_at", "id"], name="run_by_age"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["status", "created_at"], name="run_by_status"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("lease_expires_at__isnull", False)),
                fields=["lease_expires_at"],
                name="run_leased",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("finished_at", None)),
                fields=("conversation_id",),
                name="one_active_run_per_conversation",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("finished_at", None), ("status__in", ("queued", "running", "waiting"))),
                    models.Q(
                        models.Q(("status__in", ("queued", "running", "waiting")), _negated=True),
                        ("finished_at__isnull", False),
                    ),
                    _connector="OR",
                ),
                name="run_finished_when_ended",
            ),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(fields=["created_at", "id"], name="request_by_age"),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                fields=[
                    "status",
                    "created_at",
                    "id",
                    "team",
                    "escalate_to",
                    "escalated_at",
                    "owner",
                    "for_requester",
                    "risk",
                ],
                name="request_by_status",
            ),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                condition=models.Q(("decided_at__isnull", False)),
                fields=["decided_at"],
                name="request_by_decision",
            ),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                condition=models.Q(("decided_at", None), ("expires_at__isnull", False)),
                fields=["expires_at"],
                name="request_expiring",
            ),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                condition=models.Q(
                    ("decided_at", None), ("escalate_at__isnull", False), ("escalated_at", None)
                ),
                fields=["escalate_at"],
                name="request_escalating",
            ),
        ),
        migrations.AddConstraint(
            model_name="request",
            constraint=models.UniqueConstraint(fields=("run", "key", "round"), name="one_request_per_round"),
        ),
        migrations.AddConstraint(
            model_name="request",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("decided_at", None), ("status", "pending")),
                    models.Q(models.Q(("status", "pending"), _negated=True), ("decided_at__isnull", False)),
                    _connector="OR",
                ),
                name="request_decided_when_closed",
            ),
        ),
        migrations.AddConstraint(
            model_name="request",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("execution_status", "not_started"),
                    ("status__in", ["approved", "answered"]),
                    _connector="OR",
                ),
                name="no_execution_without_approval",
            ),
        ),
        migrations.AddConstraint(
            model_name="request",
            constraint=models.CheckConstraint(
                condition=models.Q(("min_approvals__gte", 1)), name="request_needs_someone"
            ),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(fields=("run", "key"), name="one_step_per_position"),
        ),
        migrations.AddConstraint(
            model_name="vote",
            constraint=models.UniqueConstraint(
                condition=models.Q(("void", False)), fields=("request", "user"), name="one_vote_per_person"
            ),
        ),
    ]
