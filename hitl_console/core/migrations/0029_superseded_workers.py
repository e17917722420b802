from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0028_usage_and_details"),
    ]

    operations = [
        migrations.AddField(
            model_name="worker",
            name="is_superseded",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
