from django.db import migrations

from hitl_console.base.fields import ExactJson


class Migration(migrations.Migration):
    dependencies = [("accounts", "0005_link_number")]
    operations = [migrations.AddField("token", "agents", ExactJson(null=True))]
