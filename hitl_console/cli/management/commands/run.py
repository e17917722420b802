import sys
from argparse import ArgumentParser
from typing import Any
from uuid import UUID

from django.core.management import CommandError

from hitl_console.accounts import users
from hitl_console.accounts.actors import Actor, actor_for
from hitl_console.accounts.models import Role, User
from hitl_console.cli.base import ConsoleCommand
from hitl_console.cli.terminal import Terminal, harmless, printable
from hitl_console.core import access, data_keys, runs
from hitl_console.core.models import Run, RunStatus
from hitl_console.core.runs import markers
from hitl_console.web.forms.schema_fields import parse_context

_EXIT_STILL_WAITING = 3
_LISTED = 20


class Command(ConsoleCommand):
    help = "Start or rejoin a run, answer and decide here, and print its output."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("agent", nargs="?")
        parser.add_argument("text", nargs="*", help="the run's input, if it takes one")
        parser.add_argument("--detach", action="store_true", help="print the run's id and exit")
        parser.add_argument("--attach", metavar="ID", help="rejoin this run")
        parser.add_argument("--list", action="store_true", help="show unfinished and recent runs")
        parser.add_argument("--user", metavar="NAME", help="act as this user (default: the first admin)")
        parser.add_argument(
            "--context", metavar="JSON", default="", help="an object that operators and rules see"
        )

    def handle(self, *, agent: str | None, text: list[str], attach: str | None, **options: Any) -> None:
        if sum(map(bool, (agent, attach, options["list"]))) != 1:
            raise CommandError("Give either AGENT [TEXT], or --attach ID, or --list.")
        if options["detach"] and not agent:
            raise CommandError("--detach goes with AGENT [TEXT].")
        data_keys.require_known()
        actor = _actor(options["user"])
        if options["list"]:
            self._list(actor)
            return
        stop_heartbeats = data_keys.keep_registered()
        try:
            if agent:
                context = parse_context(options["context"])
                run = runs.start_run(actor=actor, agent=agent, input=" ".join(text), context=context)
            else:
                run = access.get_run(actor, _run_id(attach or ""))
            if options["detach"]:
                self.stdout.write(str(run.pk))
            else:
                self._follow(actor, run, is_new=bool(agent))
        finally:
            stop_heartbeats()

    def _follow(self, actor: Actor, run: Run, *, is_new: bool) -> None:
        terminal = Terminal(actor)
        terminal.say(f"Run {run.pk}")
        if is_new and not run.input:
            terminal.say("It has no input. Standard input is read only for answers and decisions.")
        try:
            run = terminal.follow(run.pk)
        except (EOFError, KeyboardInterrupt):
            terminal.say(f"\nThe run goes on. Rejoin it with: hitl-console run --attach {run.pk}")
            sys.exit(_EXIT_STILL_WAITING)
        if run.status != RunStatus.SUCCEEDED:
            ending = f"The run failed: {run.error}" if run.error else "The run was cancelled."
            if markers.unreported_in([run]).exists():
                ending += " An approved action had started, and may have taken effect."
            raise CommandError(printable(ending))
        self.stdout.write(harmless(run.output))
        if run.output_cut_short:
            terminal.say("The model's token limit cut a reply short, so this output may be incomplete.")

    def _list(self, actor: Actor) -> None:
        visible = access.visible_runs(actor).order_by("-created_at")
        for run in [*visible.filter(finished_at=None), *visible.exclude(finished_at=None)[:_LISTED]]:
            headline = " ".join(run.input.split())[:60] or "(no input)"
            self.stdout.write(printable(f"{run.pk}  {run.status:<9}  {run.agent}  {headline}"))


def _actor(name: str | None) -> Actor:
    if name:
        return actor_for(users.find_user(name), "command")
    for user in User.objects.filter(is_active=True).order_by("pk"):
        if Role.ADMIN in user.roles:
            return actor_for(user, "command")
    raise CommandError("There is no admin to act as. Name a user with --user.")


def _run_id(text: str) -> UUID:
    try:
        return UUID(text.strip())
    except ValueError:
        raise CommandError(f"{text!r} is not a run's id. `hitl-console run --list` shows them.") from None
