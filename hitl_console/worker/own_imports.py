"""Following a worker's imports of the developer's own files, as opposed to installed ones."""

import linecache
import sysconfig
import threading
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from wrapt import wrap_function_wrapper

from hitl_console.worker.link import Imported, Link, stamp_of

_NOT_OWN = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1])


def follow(link: Link) -> None:
    def execute(wrapped: Callable[..., None], loader: SourceFileLoader, args: Any, kwargs: Any) -> None:
        file = Path(loader.path)
        if not is_own(loader.path):
            return wrapped(*args, **kwargs)
        link.send(Imported(file.resolve(), stamp_of(file)))
        _pin_source(loader.path)
        # Agents load in the main thread. Other threads import for tools.
        if threading.current_thread() is not threading.main_thread():
            return wrapped(*args, **kwargs)
        with link.step(str(file)):
            return wrapped(*args, **kwargs)

    wrap_function_wrapper(SourceFileLoader, "exec_module", execute)


def is_own(path: str) -> bool:
    file = Path(path)
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return not (path.startswith("<") or in_packages or any(map(file.is_relative_to, _NOT_OWN)))


def _pin_source(path: str) -> None:
    """Tracebacks and start markers must have the source that runs, also after the file has changed."""
    if lines := linecache.getlines(path):
        # An entry with no time is never read again.
        linecache.cache[path] = (0, None, lines, path)
