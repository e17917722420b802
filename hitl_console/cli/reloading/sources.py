"""Noticing that the agents' code has changed: a file that a worker has imported, or one that it would."""

import os
import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import cache_from_source
from itertools import product
from pathlib import Path

import watchfiles
from django.core.management import CommandError

from hitl_console.griptape.agents.subfolders import agent_files_in, walk
from hitl_console.worker.link import Stamp, stamp_of

# How long files must be left alone, and the longest wait for that.
_QUIET_MS, _LONGEST_BURST_MS = 60, 300


class Sources:
    """Watches single folders and no trees, as a project also holds environments and data of any size."""

    def __init__(self, sources: Iterable[str]) -> None:
        self._sources = {Path(source).expanduser().resolve() for source in sources}
        self._stamps = {file: stamp_of(file) for file in self._agent_files()}
        # Modules that an import could not find, each as the parts of its name.
        self._missing: list[list[str]] = []
        self._changed_at = time.time()
        self._must_look = threading.Event()
        self._watched: set[Path] = set()
        self._watch_again = threading.Event()
        self._is_closed = False
        self._fault = ""
        self._watcher = threading.Thread(target=self._watch, name="watcher", daemon=True)
        self._watcher.start()

    def add_file(self, file: Path, stamp: Stamp) -> None:
        if file not in self._stamps:
            self._stamps[file] = stamp
            # It may have been saved since its import.
            self._must_look.set()
            if file.parent not in self._watched:
                self._watch_again.set()

    def expect(self, folders: Iterable[Path], errors: list[str]) -> None:
        """New agents may come in these folders, and the modules that these errors quote may be written."""
        if new := set(folders) - self._sources:
            self._sources = self._sources | new
            self._stamps = {file: stamp_of(file) for file in self._agent_files()} | self._stamps
        self._missing = [name.split(".") for name in re.findall(r"'(\w+(?:\.\w+)*)'", " ".join(errors))]
        self._watch_again.set()

    def changed(self) -> list[Path]:
        """The files that have changed since the last call."""
        if self._fault:
            raise CommandError(self._fault)
        if not self._must_look.is_set():
            return []
        self._must_look.clear()
        # Events only say when to look, as editors save in many ways and a moved folder is one event.
        files = {*self._stamps, *self._agent_files(), *self._missing_files_written()}
        stamps = {file: stamp_of(file) for file in files}
        if changed := sorted(file for file, stamp in stamps.items() if stamp != self._stamps.get(file)):
            self._changed_at = time.time()
        self._stamps = stamps
        return changed

    def close(self) -> None:
        self._is_closed = True
        self._watch_again.set()
        self._watcher.join()

    def _agent_files(self) -> list[Path]:
        found = (agent_files_in(path) if path.is_dir() else [path] for path in self._sources)
        return [Path(os.path.realpath(file)) for files in found for file in files if file.suffix == ".py"]

    def _missing_files_written(self) -> Iterator[Path]:
        for folder, (*_, name) in product(self._watched, self._missing):
            with suppress(OSError):
                for file in [*folder.glob(f"{name}.py"), *folder.glob(f"{name}/*.py")]:
                    if file.stat().st_ctime > self._changed_at:
                        yield file

    def _folders(self) -> set[Path]:
        folders = {Path.cwd(), *(path.parent for path in [*self._sources, *self._stamps.copy()])}
        folders |= {folder for source in self._sources for folder, _ in walk(source)}
        folders |= {each for folder in folders for each in self._packages_awaited_in(folder)}
        return {each.resolve() for each in folders if os.access(each, os.R_OK | os.X_OK) and each.is_dir()}

    def _packages_awaited_in(self, folder: Path) -> Iterator[Path]:
        for parts in self._missing:
            yield from (folder.joinpath(*parts[: count + 1]) for count in range(len(parts)))

    def _watch(self) -> None:
        while True:
            self._watch_again.clear()
            if self._is_closed:
                return
            try:
                self._pass_on_events()
            except (FileNotFoundError, PermissionError, RuntimeError):
                # A folder has just gone or been locked, a link loops, or a file's name is not UTF-8.
                time.sleep(_LONGEST_BURST_MS / 1000)
                self._must_look.set()
            except OSError as error:
                self._fault = (
                    f"Cannot watch for changes: {error}. Raise the system's limit on watched files, "
                    "or set WATCHFILES_FORCE_POLLING=1."
                )
                return

    def _pass_on_events(self) -> None:
        """Until there are other folders to watch."""
        self._watched = self._folders()
        batches = watchfiles.watch(
            *self._watched,
            recursive=False,
            watch_filter=None,
            step=_QUIET_MS,
            debounce=_LONGEST_BURST_MS,
            stop_event=self._watch_again,
            rust_timeout=_QUIET_MS,
            yield_on_timeout=True,
        )
        for number, batch in enumerate(batches):
            # Polling reports a folder as modified when a file in it comes or goes.
            moved = (Path(name) for change, name in batch if change != watchfiles.Change.modified)
            if any(path in self._watched or path.is_dir() for path in moved):
                return
            # The first time, for what was saved while nothing watched.
            if number == 0 or any(name.endswith(".py") for _, name in batch):
                self._must_look.set()
            # No event tells of a folder that was made between the listing and the watch.
            if number == 0 and self._folders() != self._watched:
                return


def drop_bytecode(files: Iterable[Path]) -> None:
    """Python trusts bytecode if its source has the same size, and was saved in the same second."""
    for file in files:
        with suppress(OSError):
            Path(cache_from_source(file)).unlink()
