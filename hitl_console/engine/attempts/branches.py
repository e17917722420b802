"""Running a turn's calls, or a Workflow's tasks, side by side."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any

from hitl_console.engine.attempts.attempt import Attempt
from hitl_console.engine.attempts.threads import close_project_connections, settle
from hitl_console.engine.exceptions import RunFailure


class Branches(Executor):
    """An executor with a thread for each job. `submit` waits while too many are at work."""

    def __init__(self, attempt: Attempt, own_pool: Executor | None = None) -> None:
        """With the developer's `own_pool`, that runs the jobs, and they are only counted here."""
        self._attempt, self._waiter, self._own_pool = attempt, attempt.waiter, own_pool
        self._threads: list[threading.Thread] = []
        attempt.connections.forking[self] = threading.get_ident()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        work = partial(fn, *args, **kwargs)
        if self._own_pool:
            return self._own_pool.submit(self._in_own_pool, work)
        future: Future[Any] = Future()
        if not self._attempt.host.is_parallel:
            settle(future, work)
            return future
        self._waiter.start_branch(self)
        thread = threading.Thread(target=self._in_thread, args=[future, work], daemon=True)
        try:
            thread.start()
        except RuntimeError as error:
            self._waiter.branches.join(self)
            failure = RunFailure(f"The worker could not start a thread ({error}). Retry the run.")
            self._attempt.note_interruption(failure)
            raise failure from None
        self._threads.append(thread)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if self._own_pool:
            self._own_pool.shutdown(wait, cancel_futures=cancel_futures)
        for thread in self._threads if wait else ():
            thread.join()
        self._attempt.connections.forking.pop(self, None)

    def _in_own_pool(self, work: Callable[[], Any]) -> Any:
        self._waiter.start_branch(self)
        return self._counted(work)

    def _in_thread(self, future: Future[Any], work: Callable[[], Any]) -> None:
        settle(future, partial(self._counted, work))

    def _counted(self, work: Callable[[], Any]) -> Any:
        try:
            return work()
        finally:
            close_project_connections()
            self._waiter.branches.join(self)
