from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0030_traces"),
    ]

    operations = [
        migrations.AddField(
            model_name="worker",
            name="is_superseded",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
