import django.db.models.deletion
from django.db import migrations, models

import hitl_console.base.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0006_token_agents"),
        ("core", "0018_policy"),
    ]

    operations = [
        migrations.AlterField(
            model_name="request",
            name="source",
            field=models.CharField(
                choices=[
                    ("gate", "Gate"),
                    ("confirm", "Confirm"),
                    ("ask", "Ask"),
                    ("event", "Event"),
                    ("crash", "Crash"),
                    ("external", "External"),
                    ("change", "Change"),
                ],
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            name="Change",
            fields=[
                (
                    "request",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="core.request",
                    ),
                ),
                ("subject", models.TextField()),
                ("via", models.CharField(max_length=16)),
                ("raw_call", hitl_console.base.fields.EncryptedJson(null=True)),
                ("secret_name", models.TextField(default="")),
                ("secret", hitl_console.base.fields.EncryptedText(null=True)),
                (
                    "token",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.token",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("raw_call__isnull", False)),
                        fields=["subject"],
                        name="change_waiting",
                    )
                ],
            },
        ),
    ]
