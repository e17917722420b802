import shutil
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from hitl_console.cli.base import ConsoleCommand
from hitl_console.griptape.agents.packages import hiding_notice

_STARTER = Path(__file__).parents[2] / "starter"


class Command(ConsoleCommand):
    help = "Write a starter agents/ folder with one gated tool and its test."
    preparations = ()

    def handle(self, **_: Any) -> None:
        folder = Path("agents")
        # No __init__.py: with one, the folder would hide an installed `agents`, such as OpenAI's SDK.
        starters = {folder / source.name: source for source in sorted(_STARTER.glob("*.py"))}
        if taken := [str(target) for target in starters if target.exists()]:
            raise CommandError(f"{taken[0]} already exists, so nothing was written. Move it away first.")
        try:
            folder.mkdir(exist_ok=True)
            for target, source in starters.items():
                shutil.copyfile(source, target)
                self.stdout.write(f"Wrote {target}")
        except OSError as error:
            raise CommandError(f"Cannot write {error.filename}: {error.strerror}.") from None
        if notice := hiding_notice(folder.resolve()):
            self.stderr.write(notice)
        self.stdout.write("Test it with `pytest agents`. Run it with `hitl-console up --reload`.")
