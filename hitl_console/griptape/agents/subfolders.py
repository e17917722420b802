"""Finding the files that register agents in a folder's subfolders, without running any.

Subfolders also hold scripts and data, and a script may start a server when it is imported.
"""

import ast
import os
import warnings
from collections.abc import Iterator
from glob import glob
from pathlib import Path

_OTHER_FOLDERS = {"test", "tests", "__pycache__", "node_modules", "site-packages", "migrations"}
_SIGNS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


def is_test_or_main(module: str) -> bool:
    return module.startswith(("test_", "conftest", "__main__"))


def agent_files_in(folder: Path) -> Iterator[Path]:
    """All that a worker imports from this folder without being led there by another file."""
    # Unlike Path.glob, this does not raise if a folder goes meanwhile, as in a change of branch.
    for name in [*glob("*.py", root_dir=folder), *glob("*/__init__.py", root_dir=folder)]:  # noqa: PTH207
        if not is_test_or_main(name):
            yield folder / name
    yield from agent_files_below(folder)


def agent_files_below(top: Path) -> Iterator[Path]:
    for folder, files in walk(top):
        if folder != top:
            yield from filter(_registers_an_agent, (folder / name for name in files))


def walk(top: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder that may hold agents, with the names of its files."""
    seen = set()
    for place, subfolders, files in os.walk(top, followlinks=True):
        folder = Path(place)
        # A link may lead back to a folder above it.
        if folder.resolve() in seen:
            subfolders.clear()
            continue
        seen.add(folder.resolve())
        subfolders[:] = sorted(name for name in subfolders if _may_hold_agents(folder / name))
        yield folder, sorted(files)


def _may_hold_agents(folder: Path) -> bool:
    if folder.name in _OTHER_FOLDERS or folder.name.startswith((".", "test_")):
        return False
    # Unlike Path.exists, this does not raise in a folder that cannot be read.
    return not any(os.path.lexists(folder / sign) for sign in _SIGNS_OF_AN_ENVIRONMENT)


def _registers_an_agent(file: Path) -> bool:
    module = file.stem
    is_test = is_test_or_main(module) or module == "tests" or module.endswith("_test")
    if file.suffix != ".py" or "." in module or is_test:
        return False
    try:
        source = file.read_bytes()
    except OSError:
        return False
    if b"register" not in source:
        return False
    try:
        # A warning about the source belongs to its import, if it comes to one.
        with warnings.catch_warnings(action="ignore"):
            return _uses_our_register(ast.parse(source))
    except (SyntaxError, ValueError):
        # Importing it runs nothing, and reports the mistake.
        return b"hitl_console" in source or b"@register" in source


def _uses_our_register(tree: ast.Module) -> bool:
    """The word alone is not enough: scripts have `atexit.register`, and comments."""
    ours, used = set(), set()
    for node in ast.walk(tree):
        match node:
            # A relative import passes it on from a module that the agents share.
            case ast.ImportFrom(module=module, level=level) if level or module == "hitl_console":
                imported = (alias for alias in node.names if alias.name in ("register", "*"))
                ours |= {alias.asname or "register" for alias in imported}
            case ast.Import():
                imported = (alias for alias in node.names if alias.name.split(".")[0] == "hitl_console")
                ours |= {f"{alias.asname or 'hitl_console'}.register" for alias in imported}
            case ast.Attribute(value=ast.Name(id=owner), attr="register"):
                used.add(f"{owner}.register")
            case ast.Name(id=name):
                used.add(name)
    return bool(ours & used)
