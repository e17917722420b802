from django.db import migrations

import hitl_console.base.fields


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0022_masking_jobs"),
    ]

    operations = [
        migrations.AddField(
            model_name="action",
            name="released_claims",
            field=hitl_console.base.fields.ExactJson(null=True),
        ),
    ]
