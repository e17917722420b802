"""Importing the agents that HITL_AGENTS names. One bad file does not stop the others."""

import importlib
import importlib.util
import logging
import os
import pkgutil
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from hitl_console import project
from hitl_console.engine.registry import Registration, registrations
from hitl_console.griptape.agents import defaults
from hitl_console.griptape.agents.packages import hiding_notice, package_for, rival_of
from hitl_console.griptape.agents.subfolders import agent_files_below, is_test_or_main

logger = logging.getLogger(__name__)

RESTART = "Fix it and restart the worker."
# Entered with each module's name while it is imported.
_Around = Callable[[str], AbstractContextManager[object]]


@dataclass
class Loaded:
    agents: dict[str, Registration] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


def load_agents(sources: Iterable[str]) -> Loaded:
    # A console may serve only agents that run elsewhere, so the folder may be missing unless it was named.
    is_optional = not (os.environ.get("HITL_AGENTS") or Path("agents").exists())
    errors = import_sources(
        (each for each in sources if not (each == "agents" and is_optional)), defaults.importing
    )
    by_name = defaultdict(list)
    for registration in registrations.values():
        by_name[registration.name.lower()].append(registration)
    unrivalled = []
    for first, *rivals in by_name.values():
        if rivals:
            places = " and ".join(registration.place for registration in (first, *rivals))
            errors.append(
                f"Two agents are named {first.name!r}, at {places}. Neither was loaded; rename one."
            )
        else:
            unrivalled.append(first)
    configs = zip(unrivalled, defaults.configs_for([each.file for each in unrivalled]), strict=True)
    return Loaded({each.name: replace(each, defaults=config) for each, config in configs}, errors)


def import_sources(sources: Iterable[str], around: _Around = nullcontext) -> list[str]:
    """Import folders, files and modules; give a message for each that failed."""
    # As under `python -m`, so that tools can import the application around them.
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    importlib.invalidate_caches()
    paths = {source: Path(source).expanduser().resolve() for source in sources}
    importer = _Importer(around, {path.parent if path.is_file() else path for path in paths.values()})
    for source, path in paths.items():
        errors_before = len(importer.errors)
        with _reporting(source, importer.errors), around(""):
            if path.is_dir():
                importer.import_folder(package_for(path), path)
            elif path.is_file():
                importer.import_module(f"{package_for(path.parent)}.{path.stem}", source)
            elif source != "agents" and _is_module(source):
                for folder in getattr(importlib.import_module(source), "__path__", []):
                    importer.import_folder(source, Path(folder))
            else:
                importer.errors.append(
                    f"There is no folder, file or module {source!r} in {Path.cwd()}. "
                    "Run `hitl-console init`, or set HITL_AGENTS."
                )
        if path.exists():
            _explain_clash(path if path.is_dir() else path.parent, importer.errors, errors_before)
    return list(dict.fromkeys(importer.errors))


@dataclass
class _Importer:
    around: _Around
    # The folders that the sources name, or whose files they name.
    named_folders: set[Path]
    errors: list[str] = field(default_factory=list)
    _succeeded: dict[str, bool] = field(default_factory=dict)

    def import_folder(self, package: str, folder: Path) -> None:
        for module in pkgutil.iter_modules([str(folder)]):
            if not is_test_or_main(module.name):
                self.import_module(f"{package}.{module.name}", f"{folder.name}/{module.name}")
        for file in agent_files_below(folder):
            with _reporting(str(file), self.errors):
                self._import_nested(package, folder, file)

    def import_module(self, name: str, source: str) -> bool:
        if name not in self._succeeded:
            self._succeeded[name] = False
            with _reporting(source, self.errors), self.around(name):
                importlib.import_module(name)
                self._succeeded[name] = True
        return self._succeeded[name]

    def _import_nested(self, package: str, folder: Path, file: Path) -> None:
        # A subfolder that is a source too is a package of its own, and must not be imported under two names.
        for subfolder in file.parents[: file.parents.index(folder)]:
            if subfolder in self.named_folders:
                package, folder = package_for(subfolder), subfolder
                break
        for part in file.relative_to(folder).with_suffix("").parts:
            if "." in part:
                raise ImportError(f"Python cannot import from a folder with a dot in its name, like {part!r}")
            if part == "__init__" or not self.import_module(package := f"{package}.{part}", str(file)):
                return


def _explain_clash(folder: Path, errors: list[str], errors_before: int) -> None:
    """An import that reaches the wrong one of two packages fails with a message that does not say so."""
    own_name = str(folder) in getattr(sys.modules.get(folder.name), "__path__", ())
    failed = any(f"'{folder.name}" in error for error in errors[errors_before:])
    if own_name and (notice := hiding_notice(folder)):
        if failed:
            errors.append(notice)
        else:
            logger.warning("%s", notice)
    elif failed and not own_name and (rival := rival_of(folder)):
        errors.append(
            f"`import {folder.name}` gives the installed package ({rival}), not {folder}. Have the folder's "
            "files import each other relatively, as in `from .support import refunds`."
        )


def _is_module(name: str) -> bool:
    parts = name.split(".")
    return all(map(str.isidentifier, parts)) and importlib.util.find_spec(parts[0]) is not None


@contextmanager
def _reporting(source: str, errors: list[str]) -> Iterator[None]:
    before = set(registrations)
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        broken = {Path(frame.filename).resolve() for frame in frames}
        for key in registrations.keys() - before:
            if registrations[key].file in broken:
                del registrations[key]
        place = f"{frames[0].filename}:{frames[0].lineno}" if frames else source
        if isinstance(error, SyntaxError):
            place = f"{error.filename}:{error.lineno}"
        cause = f"{type(error).__name__}: {str(error).rstrip('.')}"
        if frames[1:] and not isinstance(error, SyntaxError):
            cause += f". It was raised at {frames[-1].filename}:{frames[-1].lineno}"
        remedy = RESTART
        if "INSTALLED_APPS" in cause and not os.environ.get(project.VARIABLE):
            remedy = f"To use your Django project's models, set {project.VARIABLE} to its settings module."
        errors.append(f"{place} failed to import: {cause}. {remedy}")
