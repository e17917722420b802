from argparse import ArgumentParser
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.management import CommandError

from hitl_console import redis_checks
from hitl_console.cli import redis_server
from hitl_console.cli.base import ConsoleCommand
from hitl_console.core import data_keys

if TYPE_CHECKING:
    from hitl_console.worker.link import Link


class Command(ConsoleCommand):
    help = "Run agents. SIGTERM parks held runs and lets started actions finish."
    stealth_options = ("link",)

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--concurrency", type=int, default=8, help="runs at once (default: %(default)s)")

    def handle(self, *, concurrency: int, link: "Link | None" = None, **_: Any) -> None:
        if concurrency < 1:
            raise CommandError("--concurrency must be at least 1.")
        data_keys.require_for_writing()
        redis_server.require_url(settings.HITL_REDIS_URL)
        redis_checks.require_usable()
        # Late, so that --help does not wait for Griptape.
        from hitl_console.griptape.patches.hooks import HookError
        from hitl_console.worker.reloadable import ReloadableService
        from hitl_console.worker.service import WorkerService

        try:
            service = ReloadableService(concurrency, link) if link else WorkerService(concurrency)
        except HookError as error:
            raise CommandError(str(error)) from None
        data_keys.register()
        service.run()
