import django.db.models.functions.comparison
from django.db import migrations, models

import hitl_console.base.fields


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0020_stage_voters"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="request",
            name="request_by_date",
        ),
        migrations.AddField(
            model_name="daysummary",
            name="audience_of_row",
            field=models.BinaryField(null=True),
        ),
        migrations.AddField(
            model_name="daysummary",
            name="audiences",
            field=hitl_console.base.fields.ExactJson(null=True),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                django.db.models.functions.comparison.Coalesce("decided_at", "created_at"),
                models.F("id"),
                models.F("audience"),
                name="request_by_date",
            ),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                models.F("audience"),
                django.db.models.functions.comparison.Coalesce("decided_at", "created_at"),
                models.F("id"),
                name="request_by_audience",
            ),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                condition=models.Q(("audience__startswith", "\n")),
                fields=["audience"],
                name="request_for_several",
            ),
        ),
        migrations.AddIndex(
            model_name="request",
            index=models.Index(
                condition=models.Q(
                    models.Q(("automatic", False), ("status", "denied")), ("version__gt", 1), _connector="OR"
                ),
                fields=["tool", "activity", "decided_at"],
                name="request_objected",
            ),
        ),
    ]
