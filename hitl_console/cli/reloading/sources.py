"""Noticing that the agents' code has changed: a file that a worker has imported, or one that it would."""

import logging
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from queue import SimpleQueue

import watchfiles
from django.core.management import CommandError

from hitl_console.griptape.agents.subfolders import agent_files_in
from hitl_console.worker.link import Stamp, stamp_of

logger = logging.getLogger(__name__)

# In milliseconds: how long files must be left alone, and the longest wait for that.
_QUIET, _LONGEST_BURST = 60, 300


class Sources:
    def __init__(self, sources: Iterable[str]) -> None:
        self._sources = {Path(source).expanduser().resolve() for source in sources}
        self._stamps = {file: stamp_of(file) for file in self._agent_files()}
        self._missing: set[str] = set()
        self._touched: SimpleQueue[Path] = SimpleQueue()
        self._watchers: dict[Path, threading.Thread] = {}
        self._stop = threading.Event()
        self._fault = ""
        for path in [Path.cwd(), *sorted(self._sources)]:
            self._watch(path if path.is_dir() else path.parent)

    def add_file(self, file: Path, stamp: Stamp) -> None:
        self._stamps.setdefault(file, stamp)
        self._watch(file.parent)

    def add_folders(self, folders: Iterable[Path]) -> None:
        for folder in folders:
            self._sources.add(folder)
            self._watch(folder)

    def expect(self, errors: list[str]) -> None:
        """An error may quote the name of a module that has yet to be written."""
        self._missing = set(re.findall(r"'(?:\w+\.)*(\w+)'", " ".join(errors)))

    def changed(self) -> list[Path]:
        """The files that have changed since the last call."""
        if self._fault:
            raise CommandError(self._fault)
        touched = {self._touched.get() for _ in range(self._touched.qsize())}
        if not touched:
            return []
        # Events only say when to look, as editors save in many ways and a moved folder is one event.
        awaited = {path for path in touched if _module_at(path) in self._missing}
        stamps = {file: stamp_of(file) for file in {*self._stamps, *self._agent_files()}}
        changed = {file for file, stamp in stamps.items() if stamp != self._stamps.get(file)}
        self._stamps = stamps
        return sorted(changed | awaited)

    def close(self) -> None:
        self._stop.set()
        for watcher in self._watchers.values():
            watcher.join()

    def _agent_files(self) -> list[Path]:
        found = (agent_files_in(path) if path.is_dir() else [path] for path in self._sources)
        return [file.resolve() for files in found for file in files if file.suffix == ".py"]

    def _watch(self, folder: Path) -> None:
        if folder.is_dir() and not any(map(folder.is_relative_to, self._watchers)):
            began = threading.Event()
            self._watchers[folder] = threading.Thread(target=self._follow, args=[folder, began], daemon=True)
            self._watchers[folder].start()
            began.wait()
            # A file may have been saved between its import and now.
            self._touched.put(folder)

    def _follow(self, folder: Path, began: threading.Event) -> None:
        while not self._stop.is_set():
            try:
                self._pass_on_events(folder, began)
            except (FileNotFoundError, RuntimeError) as error:
                # A folder went while it was being read, or a file's name is not UTF-8.
                logger.debug("Watching %s again: %s", folder, error)
            except OSError as error:
                self._fault = (
                    f"Cannot watch {folder}: {error}. Raise the system's limit on watched files, "
                    "or set WATCHFILES_FORCE_POLLING=1."
                )
                self._stop.set()
            began.set()
            self._stop.wait(_LONGEST_BURST / 1000)

    def _pass_on_events(self, folder: Path, began: threading.Event) -> None:
        """Until the folder is removed, which ends the system's watch on it."""
        batches = watchfiles.watch(
            folder,
            watch_filter=None,
            step=_QUIET,
            debounce=_LONGEST_BURST,
            stop_event=self._stop,
            rust_timeout=_LONGEST_BURST,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        for number, batch in enumerate(batches):
            if number == 0 and began.is_set():
                self._touched.put(folder)
            began.set()
            for path in {Path(name) for _, name in batch}:
                if _may_be_code(path, folder):
                    self._touched.put(path)
            if (watchfiles.Change.deleted, str(folder)) in batch:
                return


def drop_bytecode(files: Iterable[Path]) -> None:
    """Python trusts bytecode if its source has the same size, and was saved in the same second."""
    for file in files:
        with suppress(OSError):
            Path(cache_from_source(file)).unlink()


def _may_be_code(path: Path, root: Path) -> bool:
    """A folder, or what may have been one, can hold code."""
    parts = path.parts[len(root.parts) :]
    if "site-packages" in parts:
        return False
    is_hidden = any(part.startswith(".") or part == "__pycache__" for part in parts)
    return path.suffix == ".py" or not (is_hidden or path.is_file())


def _module_at(path: Path) -> str:
    if path.name == "__init__.py":
        return path.parent.name
    return path.stem if path.suffix == ".py" or any(path.glob("*.py")) else ""
