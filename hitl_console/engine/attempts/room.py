"""Which waiting runs a worker holds, when it cannot hold them all."""

import threading
from collections.abc import Callable

FULL = "Its worker had no room to hold it."
MOST_CONNECTIONS = 10
_NO_CONNECTION = (
    f"It needed its database connection, and its worker's held runs keep at most {MOST_CONNECTIONS}."
)

# Parks a run, for this reason.
Park = Callable[[str], None]


class Room:
    def __init__(self, size: int = 0, gate_seconds: float = 0) -> None:
        """With either at 0, no run is held."""
        self.size, self.gate_seconds = size if gate_seconds else 0, gate_seconds
        self._lock = threading.Lock()
        # How much room each takes, oldest first.
        self._at_gates: dict[Park, int] = {}
        self._in_tools: dict[Park, int] = {}
        self._connections: dict[Park, int] = {}

    def admit(self, park: Park, weight: int, connections: int, *, is_in_tool: bool) -> None:
        """Runs at a gate make room first, since replaying them repeats nothing. That may be this one."""
        own, other = (self._in_tools, self._at_gates) if is_in_tool else (self._at_gates, self._in_tools)
        with self._lock:
            other.pop(park, None)
            self._connections.pop(park, None)
            if connections + sum(self._connections.values()) > MOST_CONNECTIONS:
                own.pop(park, None)
                park(_NO_CONNECTION)
                return
            self._connections[park] = connections
            own[park] = min(weight, self.size)
            self._fit(self.size)

    def shrink(self) -> None:
        """Park one run, for a worker that has no thread left."""
        with self._lock:
            self._fit(max(self._used() - 1, 0))

    def leave(self, park: Park) -> None:
        with self._lock:
            self._at_gates.pop(park, None)
            self._in_tools.pop(park, None)
            self._connections.pop(park, None)

    def _used(self) -> int:
        return sum(self._at_gates.values()) + sum(self._in_tools.values())

    def _fit(self, size: int) -> None:
        while self._used() > size:
            held = self._at_gates or self._in_tools
            del held[oldest := next(iter(held))]
            oldest(FULL)
