"""`hitl-client hook`: put a coding agent's tool calls to the console.

Hosts let a call run if its hook crashes or hangs, so this always answers, in time.
"""

import gc
import json
import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from queue import Empty, SimpleQueue
from time import monotonic
from typing import TYPE_CHECKING

from ...errors import ConsoleError, NotApproved
from . import events
from .events import HookError
from .hosts import DEFAULT_SECONDS, HOSTS, Host, Json

if TYPE_CHECKING:
    from .console import Approval

_WATCH_SECONDS = 0.5
_WITHDRAW_SECONDS = 3
_REPORT_SECONDS = 10
_BLOCKING_EXIT_CODE = 2
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGALRM", "SIGUSR1", "SIGUSR2", "SIGBREAK")
# httpx loads these if they are installed, for its own command and for async. They can double the start time.
_UNNEEDED = ("httpx._main", "anyio", "trio")


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["settings"], ["rules"]):
        from . import settings

        return settings.main(arguments[0], arguments[1:])
    run = _Run(arguments)
    for name in _SIGNALS:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), run.interrupt)
    for name in _UNNEEDED:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    # This process is short-lived, so looking for garbage and tidying up at its exit only cost time.
    gc.disable()
    os._exit(run.answer())


def _options_in(arguments: list[str]) -> tuple[float, str]:
    # Even argparse takes time worth saving.
    if len(arguments) == 1 and arguments[0] in HOSTS:
        return DEFAULT_SECONDS, ""
    from .options import parse

    given = parse(arguments)
    return given.timeout or DEFAULT_SECONDS, given.team or ""


class _Run:
    """The work is done in other threads, so that nothing they wait for can delay the answer."""

    def __init__(self, arguments: list[str]) -> None:
        self._arguments = arguments
        # A team may have a host's name.
        words = [word for before, word in pairwise(["", *arguments]) if before != "--team"]
        self._host = next((HOSTS[word] for word in words if word in HOSTS), None)
        self._parent = os.getppid()
        self._outcomes: SimpleQueue[Json | BaseException] = SimpleQueue()
        self._payload: Json = {}
        self._approval: Approval | None = None

    def interrupt(self, number: int, _frame: object) -> None:
        self._outcomes.put(HookError(f"It was stopped by {signal.Signals(number).name}."))

    def answer(self) -> int:
        try:
            timeout, team = _options_in(self._arguments)
        except HookError as error:
            # Only the event tells whether there is a call to block.
            if not os.isatty(0):
                self._within(_REPORT_SECONDS, self._read)
            return self._fail(error)
        deadline = monotonic() + timeout
        outcome = self._within(timeout, self._read)
        if not isinstance(outcome, BaseException):
            left = deadline - monotonic()
            if events.only_tells(self._payload):
                return self._report(min(left, _REPORT_SECONDS))
            outcome = self._within(left, lambda: self._ask(timeout, team))
        if isinstance(outcome, TimeoutError) and self._approval and self._approval.request_id:
            outcome = NotApproved(f"Nobody decided within {timeout:g} seconds, so the call was not run.")
        return self._fail(outcome) if isinstance(outcome, BaseException) else self._allow(outcome)

    def _within(self, seconds: float, work: Callable[[], Json]) -> Json | BaseException:
        def keep_outcome() -> None:
            try:
                self._outcomes.put(work())
            except BaseException as error:
                self._outcomes.put(error)

        try:
            threading.Thread(target=keep_outcome, daemon=True).start()
        except RuntimeError as error:
            return error
        deadline = monotonic() + seconds
        while (left := deadline - monotonic()) > 0:
            with suppress(Empty):
                return self._outcomes.get(timeout=min(left, _WATCH_SECONDS))
            if self._approval and self._is_abandoned():
                return HookError("The coding agent no longer waits for it.")
        return TimeoutError("Its time ran out.")

    def _is_abandoned(self) -> bool:
        """An interrupted host may end only the shell around the hook, or just stop reading."""
        if os.name != "posix":
            return False
        answers = select.poll()
        answers.register(1, select.POLLERR | select.POLLHUP)
        return os.getppid() != self._parent or any(seen != select.POLLNVAL for _, seen in answers.poll(0))

    def _read(self) -> Json:
        self._payload = events.read_payload()
        return self._payload

    def _ask(self, timeout: float, team: str) -> Json:
        assert self._host
        event = events.parse_call(self._host, self._payload)
        if self._host.is_harmless(event.tool, event.input):
            return {}
        from .console import Approval

        self._approval = Approval(self._host, event, timeout, team)
        return self._approval.obtain()

    def _report(self, seconds: float) -> int:
        reply: Json = {}

        def report() -> Json:
            assert self._host
            from .outcomes import Outcomes

            outcomes = Outcomes(self._host, self._payload)
            # The model is told of an edit even if the console is away.
            reply.update(outcomes.reply)
            outcomes.settle()
            return reply

        if isinstance(outcome := self._within(seconds, report), BaseException):
            _warn(f"The result was not reported to HITL Console. {_described(outcome)}")
        _send(reply)
        return 0

    def _allow(self, reply: Json) -> int:
        return 0 if _send(reply) else self._fail(HookError("Its answer could not be written."))

    def _fail(self, error: BaseException) -> int:
        if events.only_tells(self._payload):
            _warn(f"The result was not reported to HITL Console. {_described(error)}")
            return 0
        reason = for_people = _described(error)
        if not isinstance(error, NotApproved):
            # They may have approved it already.
            for_people = f"The hook stopped waiting, so the call was not run. {reason}"
            reason = f"The HITL Console hook could not get approval, so the call was not run. {reason}"
        if self._approval:
            with suppress(RuntimeError):
                thread = threading.Thread(target=self._approval.withdraw, args=[for_people], daemon=True)
                thread.start()
                thread.join(_WITHDRAW_SECONDS)
        if self._host and not _is_for_another(self._host, self._payload) and _send(self._host.deny(reason)):
            return 0
        # Every host understands this, whatever its format.
        _warn(reason)
        return _BLOCKING_EXIT_CODE


def _is_for_another(host: Host, payload: Json) -> bool:
    name = payload.get("hook_event_name")
    return name != host.asking_event and any(name == other.asking_event for other in HOSTS.values())


def _described(error: BaseException) -> str:
    is_sentence = isinstance(error, HookError | ConsoleError | TimeoutError)
    return str(error) if is_sentence else f"{type(error).__name__}: {error}"


def _send(reply: Json) -> bool:
    return not reply or _write(1, json.dumps(reply))


def _warn(text: str) -> None:
    _write(2, text)


def _write(descriptor: int, text: str) -> bool:
    # Not through sys.stdout: if that cannot be flushed, Python replaces the exit code.
    try:
        with open(descriptor, "wb", closefd=False) as file:
            file.write(f"{text}\n".encode(errors="backslashreplace"))
    except OSError:
        return False
    return True
