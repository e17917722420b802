"""Keeping a developer's own threads from working outside the run that started them."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context, copy_context
from functools import partial
from typing import Any
from weakref import WeakSet, ref

from wrapt import wrap_function_wrapper

from hitl_console.engine.attempts import scopes
from hitl_console.engine.exceptions import Interruption

# Those whose `daemon` was set. Any other has it from the thread that made it, which may be one of ours.
_chose_daemon: WeakSet[threading.Thread] = WeakSet()


def apply() -> None:
    wrap_function_wrapper(ThreadPoolExecutor, "submit", _submit)
    wrap_function_wrapper(threading.Thread, "start", _start)
    wrap_function_wrapper(threading.Thread, "__init__", _init)
    daemon = vars(threading.Thread)["daemon"]

    def set_daemon(thread: threading.Thread, value: bool) -> None:
        daemon.fset(thread, value)
        _chose_daemon.add(thread)

    threading.Thread.daemon = daemon.setter(set_daemon)


def _init(original: Callable[..., None], thread: threading.Thread, args: Any, kwargs: Any) -> None:
    original(*args, **kwargs)
    if kwargs.get("daemon"):
        _chose_daemon.add(thread)


def _submit(original: Callable[..., Future[Any]], _: object, args: Any, kwargs: Any) -> Future[Any]:
    """A pool's job belongs to the run that submits it."""
    if not scopes.run_info.get():
        return original(*args, **kwargs)
    job: Callable[..., Any] = copy_context().run
    if (scope := scopes.innermost()) and scope.in_body and not scope.interruption:
        job = partial(job, _unless_ending, scope)
    # The pool's own threads go on to serve other runs.
    with scopes.unjournaled():
        return original(job, *args, **kwargs)


def _unless_ending(scope: scopes.Scope, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A pool goes through its queue even as the tool unwinds. Those jobs would act unwanted, or twice."""
    # Where nothing is held, they go on, so that each gets to ask.
    if scope.interruption and (scope.attempt.is_doomed or scope.attempt.host.room.size):
        raise scope.interruption
    return work(*args, **kwargs)


def _start(original: Callable[[], None], thread: threading.Thread, args: Any, kwargs: Any) -> None:
    """A plain thread shares the run that starts it. A daemon is made to live on, and may serve other runs."""
    if scopes.run_info.get():
        scope = scopes.innermost()
        scopes.started_in_runs[thread] = ref(scope) if scope else None
        if scope and not (thread.daemon and thread in _chose_daemon):
            vars(thread)["run"] = partial(_run_as_guest, copy_context(), scope, thread.run)
    elif (starter := threading.current_thread()) in scopes.started_in_runs:
        scopes.started_in_runs[thread] = scopes.started_in_runs[starter]
    original(*args, **kwargs)


def _run_as_guest(context: Context, scope: scopes.Scope, run: Callable[[], None]) -> None:
    thread = threading.current_thread()
    del vars(thread)["run"]
    context.run(scopes.guest.set, (thread, scope))
    try:
        context.run(run)
    except Interruption as interruption:
        scope.interrupt(interruption)
