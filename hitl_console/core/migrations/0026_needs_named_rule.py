from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0025_ran_with"),
    ]

    operations = [
        migrations.AddField(
            model_name="outsidetool",
            name="needs_named_rule",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="request",
            name="needs_named_rule",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
