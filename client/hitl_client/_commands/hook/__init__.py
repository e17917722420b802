"""`hitl-client hook`: put a coding agent's tool calls to the console.

Hosts let a call run if its hook crashes or hangs, so this always answers, in time.
"""

import argparse
import gc
import json
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic
from typing import TYPE_CHECKING, NoReturn

from ...errors import ConsoleError, NotApproved
from . import events, state
from .events import HookError
from .hosts import HOSTS, Host, Json

if TYPE_CHECKING:
    from .console import Approval

# With the time to withdraw, this is under the 600 s after which a host gives up and runs the call.
_DEFAULT_SECONDS = 570
_WITHDRAW_SECONDS = 3
_REPORT_SECONDS = 10
_BLOCKING_EXIT_CODE = 2
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGALRM", "SIGUSR1", "SIGUSR2", "SIGBREAK")
# httpx loads these if they are installed, for its own command and for async. They can double the start time.
_UNNEEDED = ("httpx._main", "anyio", "trio")


def main(arguments: list[str]) -> int:
    run = _Run(arguments)
    for name in _SIGNALS:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), run.interrupt)
    for name in _UNNEEDED:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    # This process is short-lived, so looking for garbage while it imports and exits only costs time.
    gc.disable()
    code = run.answer()
    gc.freeze()
    return code


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise HookError(f"Its command is wrong: {message}.")


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 86_400:
            return float(text)
    raise argparse.ArgumentTypeError("give a number of seconds above 0, and at most 86400")


def _timeout_in(arguments: list[str]) -> float:
    parser = _Parser(
        prog="hitl-client hook",
        description="Read a coding agent's hook event on standard input, and answer in that host's format. "
        "HITL_BASE_URL and HITL_TOKEN say which console decides.",
    )
    parser.add_argument("host", choices=HOSTS)
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=_DEFAULT_SECONDS,
        metavar="SECONDS",
        help="block the call if nobody has decided by then; keep it under the host's own (default: 570)",
    )
    return parser.parse_args(arguments).timeout


class _Run:
    """The work is done in other threads, so that nothing they wait for can delay the answer."""

    def __init__(self, arguments: list[str]) -> None:
        self._arguments = arguments
        self._host = next((HOSTS[word] for word in arguments if word in HOSTS), None)
        self._outcomes: SimpleQueue[Json | BaseException] = SimpleQueue()
        self._payload: Json = {}
        self._approval: Approval | None = None

    def interrupt(self, number: int, _frame: object) -> None:
        self._outcomes.put(HookError(f"It was stopped by {signal.Signals(number).name}."))

    def answer(self) -> int:
        try:
            timeout = _timeout_in(self._arguments)
        except HookError as error:
            # Only the event tells whether there is a call to block.
            if not os.isatty(0):
                self._within(_REPORT_SECONDS, self._read)
            return self._fail(error)
        deadline = monotonic() + timeout
        outcome = self._within(timeout, self._read)
        if not isinstance(outcome, BaseException):
            left = deadline - monotonic()
            if events.is_result(self._payload):
                return self._report(min(left, _REPORT_SECONDS))
            outcome = self._within(left, lambda: self._ask(timeout))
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
            return self._outcomes.get(timeout=max(seconds, 0))
        except Empty:
            return TimeoutError("Its time ran out.")
        except RuntimeError as error:
            return error

    def _read(self) -> Json:
        self._payload = events.read_payload()
        return self._payload

    def _ask(self, timeout: float) -> Json:
        assert self._host
        event = events.parse(self._host, self._payload)
        from .console import Approval

        self._approval = Approval(self._host, event, timeout)
        return self._approval.obtain()

    def _report(self, seconds: float) -> int:
        reply: Json = {}

        def report() -> Json:
            assert self._host
            if started := state.take(events.parse(self._host, self._payload)):
                # The model is told of an edit even if the console is away.
                reply.update(self._host.after_result(started.remark))
                from .console import report_result

                report_result(started.request_id, *events.result_in(self._payload))
            return reply

        if isinstance(outcome := self._within(seconds, report), BaseException):
            _warn(f"The result was not reported to HITL Console. {_described(outcome)}")
        _send(reply)
        return 0

    def _allow(self, reply: Json) -> int:
        return 0 if _send(reply) else self._fail(HookError("Its answer could not be written."))

    def _fail(self, error: BaseException) -> int:
        if events.is_result(self._payload):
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
