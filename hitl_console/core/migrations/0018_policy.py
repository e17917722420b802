from itertools import count
from typing import Any

from django.db import migrations, models

from hitl_console.base import clock
from hitl_console.base.fields import EncryptedText, ExactJson, SafeText
from hitl_console.base.values import normalized


def _id() -> tuple[str, Any]:
    return "id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")


def _make_names_unique(apps: Any, editor: Any) -> None:
    """The oldest keeps the name, and the others get a number."""
    rules = apps.get_model("core", "Rule").objects.using(editor.connection.alias).filter(run=None)
    names = dict(rules.order_by("pk").values_list("pk", "name"))
    in_use = set(map(normalized, names.values()))
    given: set[str] = set()
    for pk, name in names.items():
        if normalized(name) in given:
            numbered = (f"{name[:190]} ({number})" for number in count(2))
            name = next(each for each in numbered if normalized(each) not in in_use | given)
        given.add(normalized(name))
        rules.filter(pk=pk).update(name=name, key=normalized(name))


class Migration(migrations.Migration):
    dependencies = [("core", "0017_stages_and_actions")]

    operations = [
        migrations.AddField("agent", "team", SafeText(default="")),
        migrations.AddField("stage", "routed_to", ExactJson(default=list)),
        migrations.AddField("rule", "key", SafeText(null=True, unique=True)),
        migrations.AddField("rule", "stages", ExactJson(default=list)),
        migrations.AddField("rule", "limits", ExactJson(default=list)),
        migrations.AddField("rule", "budget_secret", EncryptedText(default="")),
        migrations.AddField("rule", "spot_check", models.FloatField(default=0)),
        migrations.AlterField(
            "rule",
            "effect",
            models.CharField(
                choices=[("allow", "Allow"), ("require", "Require"), ("deny", "Deny"), ("route", "Route")],
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            "Budget",
            [
                ("key", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("limit_key", models.CharField(db_index=True, max_length=64)),
                ("used", models.TextField(default="0")),
                ("roughly_used", models.FloatField(default=0)),
                ("latest_request_id", models.UUIDField(null=True)),
            ],
        ),
        migrations.CreateModel(
            "Spend",
            [
                _id(),
                ("budget_key", models.CharField(max_length=64)),
                ("request_id", models.UUIDField()),
                ("amount", models.TextField()),
                ("counts_until", models.DateTimeField(db_index=True)),
            ],
            {
                "indexes": [models.Index(fields=["budget_key", "counts_until"], name="spend_by_budget")],
                "constraints": [
                    models.UniqueConstraint(fields=("request_id", "budget_key"), name="one_spend_per_call")
                ],
            },
        ),
        migrations.CreateModel(
            "SpotCheck",
            [
                _id(),
                ("request", models.ForeignKey("core.request", models.CASCADE, related_name="spot_checks")),
                ("rule_id", models.BigIntegerField(db_index=True)),
                ("fingerprint", models.CharField(max_length=32, null=True)),
                ("agreed", models.BooleanField(default=False)),
                ("changed_at", models.DateTimeField(default=clock.now)),
            ],
            {"indexes": [models.Index(fields=["fingerprint", "changed_at"], name="spot_check_by_call")]},
        ),
        migrations.RunPython(_make_names_unique, migrations.RunPython.noop),
    ]
