from django.apps import AppConfig
from django.core import checks

from hitl_console.cli.deploy_checks import check_deployment


class CliConfig(AppConfig):
    name = "hitl_console.cli"

    def ready(self) -> None:
        checks.register(check_deployment, deploy=True)
