import time
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.template.defaultfilters import pluralize

from hitl_console.audit import keys
from hitl_console.base import encryption
from hitl_console.cli import encrypting
from hitl_console.cli.base import ConsoleCommand, require_tables
from hitl_console.core import data_keys, restores


class Command(ConsoleCommand):
    help = "Encrypt what is stored plain or with an older key. Safe while the console runs, and to interrupt."
    preparations = (require_tables, keys.require)
    _reported_at = 0.0

    def add_arguments(self, parser: ArgumentParser) -> None:
        either = parser.add_mutually_exclusive_group()
        either.add_argument("--new-key", action="store_true", help="first add a new key to the file data.key")
        either.add_argument(
            "--check", action="store_true", help="only check the keys, and count what is to do"
        )

    def handle(self, *, new_key: bool, check: bool, **_: Any) -> None:
        if check:
            self._check_keys()
            return
        # Not for --check, which someone may run on a backup.
        restores.notice()
        if new_key:
            self._add_key()
        if not settings.HITL_DATA_KEYS:
            data_keys.require()
            or_else = ", or add --new-key to keep one in a file" * data_keys.may_keep_in_file()
            raise CommandError(f"There is no key to encrypt with. Set HITL_DATA_KEY everywhere{or_else}.")
        if data_keys.others_in_use().exists():
            self._say("Waiting for every process to use this key.")
        try:
            changed = encrypting.encrypt_all(self._report)
        except KeyboardInterrupt:
            raise CommandError("Stopped. Keep every key, and run `hitl-console encrypt` to go on.") from None
        key_id, *older = encryption.key_ids()
        self._say(f"Encrypted {changed:,} row{pluralize(changed)}. All data now uses the key {key_id}.")
        if changed:
            self._say("The database's files may keep old row versions until you vacuum it.")
        if older:
            self._say("Only earlier backups need the keys after the first.")

    def _check_keys(self) -> None:
        data_keys.require()
        if settings.HITL_DATA_KEYS:
            pending = encrypting.count_pending()
            self._say(f"No key is missing. Rows that are plain or under an older key: {pending:,}.")
        else:
            self._say("The database needs no data key, and nothing in it is encrypted.")

    def _add_key(self) -> None:
        if not data_keys.may_keep_in_file():
            raise CommandError(
                "This console has its keys in the environment. Make one with `openssl rand -hex 32`, "
                "put it first in HITL_DATA_KEY everywhere, and run this without --new-key."
            )
        encrypting.add_key_to_file()
        self._say(f"Added a key to {settings.HITL_DATA_KEY_FILE}. Back that file up.")

    def _report(self, table: str, done: int, total: int) -> None:
        if done == total or time.monotonic() - self._reported_at > 1:
            self._reported_at = time.monotonic()
            self._say(f"{table.capitalize()}: {done:,} of {total:,}")

    def _say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()
