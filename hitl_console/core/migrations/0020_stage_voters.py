from django.db import migrations

import hitl_console.base.fields


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0019_changes"),
    ]

    operations = [
        migrations.AddField(
            model_name="stage",
            name="voters",
            field=hitl_console.base.fields.ExactJson(null=True),
        ),
    ]
