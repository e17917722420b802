from typing import Any

from django.core.management import call_command
from django.db import migrations


def create_cache_table(apps: Any, editor: Any) -> None:
    """Sign-in rate limits live there."""
    call_command("createcachetable", "hitl_cache", database=editor.connection.alias, verbosity=0)


class Migration(migrations.Migration):
    dependencies = [("accounts", "0001_initial")]
    operations = [migrations.RunPython(create_cache_table)]
