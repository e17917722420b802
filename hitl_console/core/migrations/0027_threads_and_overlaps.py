from django.db import migrations, models

from hitl_console.base.fields import EncryptedText, ExactJson


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0026_needs_named_rule"),
    ]

    operations = [
        migrations.RemoveConstraint("run", "one_active_run_per_conversation"),
        migrations.AddField("request", "call_digest", EncryptedText(null=True)),
        migrations.AddField("run", "customer_key", models.CharField(max_length=64, null=True)),
        migrations.AddField("run", "thread_key", models.CharField(max_length=64, null=True)),
        migrations.AddField("run", "message_id", EncryptedText(null=True)),
        migrations.AddField("run", "overlaps", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("run", "is_followed", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("run", "is_behind", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("run", "began_at", models.DateTimeField(null=True)),
        migrations.AddField("run", "beside", ExactJson(null=True)),
        migrations.AddField("run", "storing_attempt", models.PositiveIntegerField(null=True)),
        migrations.AddIndex(
            "run", models.Index(fields=["on_behalf_of", "created_at", "id"], name="run_by_customer")
        ),
        migrations.AddIndex(
            "run",
            models.Index(
                fields=["customer_key", "owner"],
                condition=models.Q(raw_on_behalf_of__isnull=False),
                name="run_by_masked_customer",
            ),
        ),
        migrations.AddIndex(
            "run",
            models.Index(
                fields=["thread_key"], condition=models.Q(thread_key__isnull=False), name="run_by_thread"
            ),
        ),
        migrations.AddConstraint(
            "run",
            models.UniqueConstraint(
                fields=["conversation_id"],
                condition=models.Q(finished_at=None, overlaps=False),
                name="one_active_run_per_conversation",
            ),
        ),
    ]
