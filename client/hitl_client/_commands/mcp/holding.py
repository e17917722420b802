"""Holding tool calls until the console approves them, for as long as their callers wait.

Identical calls would all rejoin one request, so they wait in one group, and one thread asks for them in turn.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from ...api import NO_ANSWER
from ...errors import AlreadyUsed, ConsoleError, NotApproved, Withdrawn
from . import threads
from .approvals import Action, Approvals, Call
from .tools import Tools

logger = logging.getLogger(__name__)
# Identical calls that come further apart were not made side by side: the later one repeats the other.
_PARALLEL_SECONDS = 2
_CANCELLED = "The caller cancelled the call."
_LEFT = "Its caller left just as it was approved."
_WAITING = (
    "This call has not run. It is waiting for a person's approval at {page}\nTell the user, and make the "
    "same call again later, with the same arguments. It then runs if it was approved, and asks nobody twice."
)
_CALL_AGAIN = (
    "This call is approved, but has not run yet. Make the same call again now, with the same arguments, and "
    "it runs."
)
_REPEATED = "This call has not run. The same call was made again, and that one took its approval."


@dataclass(eq=False)
class _Group:
    identity: str
    # Those that still wait, each with the time at which it came. The oldest is first.
    calls: dict[Call, float] = field(default_factory=dict)
    request_id: str = ""
    # Set while its start is on the way.
    starting: Action | None = None
    # True if its last call was cancelled for good, so that nobody need decide it.
    is_unwanted: bool = False
    withdrawn_id: str = ""


class Holding:
    def __init__(
        self,
        approvals: Approvals,
        tools: Tools,
        hold: float,
        send: Callable[[Call, Action], bool],
        refuse: Callable[[Call, str], None],
    ) -> None:
        self._approvals, self._tools, self._hold = approvals, tools, hold
        self._send, self._refuse = send, refuse
        # True for a client that may have stopped waiting without a word. Only a new call shows it has not.
        self.doubts_client = False
        # The lock makes a call either held or sent when its cancellation comes.
        self._lock = threading.RLock()
        self._held: dict[str, Call] = {}
        self._groups: dict[str, _Group] = {}
        self._is_closed = False
        # The key of each call that has yet to learn its outcome. Unlike `rejoin`, it also finds a request
        # whose approval has lapsed, so that the model is told.
        self._keys: dict[str, str] = {}

    def add(self, call: Call) -> bool:
        """False if its id is in use."""
        with self._lock:
            if self._held.setdefault(call.key, call) is not call:
                return False
            if not self._is_closed:
                is_new = call.identity not in self._groups
                group = self._groups.setdefault(call.identity, _Group(call.identity))
                group.calls[call], group.is_unwanted = time.monotonic(), False
                if is_new:
                    threads.in_background(self._serve, group)
            return True

    def cancel(self, key: str, *, for_good: bool) -> bool:
        """True if the call was still held, so that the server has never heard of it."""
        with self._lock:
            if self._is_closed or (call := self._held.get(key)) is None:
                return False
            self._remove(group := self._groups[call.identity], call)
            group.is_unwanted = for_good and not group.calls
            self._withdraw_if_unwanted(group)
            return True

    def close(self) -> None:
        """Held calls do not run. Their requests stay, for the same calls to rejoin."""
        with self._lock:
            self._is_closed = True
            for group in self._groups.values():
                group.calls.clear()
                self._give_back(group, _LEFT)

    def _serve(self, group: _Group) -> None:
        while True:
            with self._lock:
                if not group.calls:
                    self._withdraw_if_unwanted(group)
                    del self._groups[group.identity]
                    return
                call = next(iter(group.calls))
            try:
                self._serve_one(group, call)
            except AlreadyUsed:
                # Another gateway's call took that approval. These need their own.
                self._keys.pop(group.identity, None)
            except NotApproved as refusal:
                self._keys.pop(group.identity, None)
                # If we withdrew it, these calls came afterwards.
                if not (isinstance(refusal, Withdrawn) and group.request_id == group.withdrawn_id):
                    self._refuse_all(group, str(refusal))
            except Exception as error:
                if not isinstance(error, ConsoleError):
                    logger.exception("A call of %s failed in the gateway.", call.tool)
                self._give_back(group, NO_ANSWER)
                self._refuse_all(group, f"The call was not run, as no approval could be obtained. {error}")
            group.starting = None

    def _serve_one(self, group: _Group, call: Call) -> None:
        """Take one request to its end, or until no call waits for it."""
        key = self._keys.setdefault(group.identity, secrets.token_urlsafe())
        group.request_id = ""
        request = self._approvals.ask(call, self._tools.definition_for(call.message), key)
        group.request_id, has_waited = request["id"], request["status"] == "pending"
        while request["status"] == "pending":
            page = self._approvals.page_of(request)
            with self._lock:
                self._refuse_all(group, _WAITING.format(page=page), came_by=time.monotonic() - self._hold)
                if not group.calls:
                    return
                deadline = min(group.calls.values()) + self._hold
            request = self._approvals.await_decision(request, deadline)
        action = Action.of(request, secrets.token_urlsafe(), group.identity)
        with self._lock:
            is_usable = (request["status"], request["execution"]["status"]) == ("approved", "not_started")
            if has_waited and is_usable and self.doubts_client:
                self._refuse_all(group, _CALL_AGAIN)
            if not group.calls:
                return
            group.starting, deadline = action, max(group.calls.values()) + self._hold
        # For a refusal too: it tells the console that the model has heard, so a later call asks anew.
        self._approvals.start(action, deadline)
        self._use(group, action)

    def _use(self, group: _Group, action: Action) -> None:
        with self._lock:
            if not group.calls:
                if group.is_unwanted and group.starting:
                    self._keys.pop(group.identity, None)
                    self._approvals.skip(action, _CANCELLED)
                    group.starting, group.request_id = None, ""
                self._give_back(group, _LEFT)
                return
            # The newest is the likeliest to have a caller still.
            call, since = next(reversed(group.calls.items()))
            self._remove(group, call)
            self._refuse_all(group, _REPEATED, came_by=since - _PARALLEL_SECONDS)
            if self._send(call, action):
                self._keys.pop(group.identity, None)
                group.starting, group.request_id = None, ""
            else:
                self._give_back(group, "Its server had stopped.")
                self._refuse(call, "The call was not run, as its server has stopped.")

    def _give_back(self, group: _Group, reason: str) -> None:
        with self._lock:
            action, group.starting = group.starting, None
            if action:
                self._approvals.give_back(action, reason)

    def _withdraw_if_unwanted(self, group: _Group) -> None:
        # If the request is being made or started, the group's own thread comes here afterwards.
        if group.is_unwanted and not group.starting and group.request_id not in ("", group.withdrawn_id):
            group.withdrawn_id = group.request_id
            self._keys.pop(group.identity, None)
            self._approvals.errands.start(self._approvals.withdraw, group.request_id, _CANCELLED)

    def _refuse_all(self, group: _Group, text: str, came_by: float = float("inf")) -> None:
        with self._lock:
            for call in [call for call, since in group.calls.items() if since <= came_by]:
                self._remove(group, call)
                self._refuse(call, text)

    def _remove(self, group: _Group, call: Call) -> None:
        del group.calls[call], self._held[call.key]
