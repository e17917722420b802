import django.db.models.deletion
from django.db import migrations, models

import hitl_console.base.fields


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0023_released_claims"),
    ]

    operations = [
        migrations.AddField(
            model_name="rule",
            name="covered",
            field=models.CharField(max_length=64, null=True),
        ),
        migrations.AddField(
            model_name="rule",
            name="ends_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="rule",
            name="given_on",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="standing_approvals",
                to="core.request",
            ),
        ),
        migrations.AddField(
            model_name="rule",
            name="reach",
            field=models.CharField(choices=[("call", "Call"), ("tool", "Tool")], max_length=4, null=True),
        ),
        migrations.AddField(
            model_name="rule",
            name="session",
            field=models.CharField(db_index=True, max_length=64, null=True),
        ),
        migrations.AddField(
            model_name="rule",
            name="unevaluated",
            field=hitl_console.base.fields.ExactJson(null=True),
        ),
    ]
