from django.db import migrations

import hitl_console.base.fields


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0024_session_approvals"),
    ]

    operations = [
        migrations.AddField(
            model_name="action",
            name="ran_with",
            field=hitl_console.base.fields.ExactJson(null=True),
        ),
    ]
