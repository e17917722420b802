"""What the attempts in one process share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from hitl_console.core.runs import Claimant
from hitl_console.engine.attempts.room import Room
from hitl_console.engine.attempts.threads import CallerThreads, WorkerThreads
from hitl_console.engine.codec import Codec
from hitl_console.engine.registry import Registration


class Results(Protocol):
    """How the agent framework represents what a tool or a task gives."""

    @property
    def codec(self) -> Codec: ...
    def notice(self, text: str) -> Any: ...
    def error(self, text: str, exception: Exception | None = None) -> Any: ...
    def exception_in(self, result: Any) -> Exception | None:
        """None unless the result is an error."""


@dataclass
class Host:
    agents: Mapping[str, Registration]
    results: Results
    room: Room = field(default_factory=Room)
    # The test kit's model, which stands in for every agent's own.
    model: Any = None
    threads: type[WorkerThreads | CallerThreads] = CallerThreads
    # False runs a turn's calls and a Workflow's tasks one after another, on the calling thread.
    is_parallel: bool = True
    # None in the test kit.
    worker: Claimant | None = None
    # Whether this process has lost the database, or has only just got it back.
    is_cut_off: Callable[[], bool] = lambda: False
    draining: bool = False
