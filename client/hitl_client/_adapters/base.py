"""The part of `Approvals` that is the same for every framework."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar, Unpack

from .._shared.options import listed
from ..asynchronous import carry_out_async
from ..blocking import Client
from ..connection import Exchange, Json, Outgoing, Reply, after
from ..errors import ConsoleError, TimedOut
from ..shapes import AdapterOptions, Approval, Status
from ..transport import send
from .gates import MOVED_ON, Gates, ids_of

_T = TypeVar("_T")
_Resume = TypeVar("_Resume")
# An async HTTP client belongs to one event loop, and frameworks make new ones. The loop's own few threads
# would all be taken by long polls. These start only as they are needed.
_THREADS = ThreadPoolExecutor(1000, thread_name_prefix="hitl-client")


class Adapter(Generic[_Resume]):
    def __init__(
        self,
        tools: Mapping[str, AdapterOptions] | Iterable[str],
        *,
        client: Client | None = None,
        wait: bool = False,
        **options: Unpack[AdapterOptions],
    ) -> None:
        """`tools` names the tools to gate, alone or each with its options. `options` apply to them all.

        A call pauses the run until it is decided. With `wait`, it waits in this process instead.
        """
        own: Any = tools if isinstance(tools, Mapping) else {name: {} for name in listed(tools)}
        if not all(isinstance(name, str) and isinstance(each, Mapping) for name, each in own.items()):
            raise TypeError('Name the tools to gate like ["refund"] or {"refund": {"risk": "high"}}.')
        if client is not None and not isinstance(client, Client):
            raise TypeError("`client` must be a Client. It serves async agents too.")
        self._client = client or Client()
        merged = {name: {**options, **each} for name, each in own.items()}
        self._gates = Gates(self._client._exchanges, merged, wait)

    def pending(self, paused: Any) -> list[Status]:
        """The requests of this paused run that are not decided yet. It uses no approval up."""
        return self._run(self._pending(paused))

    async def apending(self, paused: Any) -> list[Status]:
        return await self._arun(self._pending(paused))

    def resume(self, paused: Any, *, timeout: float | None = None) -> _Resume | None:
        """Wait until all is decided, and give what the framework resumes with. None if nothing was asked."""
        return self._run(self._resume(paused, timeout))

    async def aresume(self, paused: Any, *, timeout: float | None = None) -> _Resume | None:
        return await self._arun(self._resume(paused, timeout))

    def withdraw(self, paused: Any) -> None:
        """Withdraw the requests of a paused run that you will not resume."""
        self._run(self._withdraw(paused))

    async def awithdraw(self, paused: Any) -> None:
        await self._arun(self._withdraw(paused))

    def _saved(self, paused: Any) -> list[Json]:
        """The requests that this run paused for."""
        raise NotImplementedError

    def _answer(self, paused: Any) -> _Resume | None:
        """Let the paused calls go on. Each then learns its decision from the console."""
        raise NotImplementedError

    def _pending(self, paused: Any) -> Exchange[list[Status]]:
        found = []
        for request in self._saved(paused):
            found.append((yield from self._gates.exchanges.status(request["id"])))
        return [status for status in found if status.status == "pending"]

    def _withdraw(self, paused: Any) -> Exchange[None]:
        for request_id in ids_of(self._saved(paused)):
            try:
                yield from self._gates.exchanges.withdraw(request_id, MOVED_ON)
            except ConsoleError as error:
                if error.code != "already_started":
                    raise

    def _resume(self, paused: Any, timeout: float | None) -> Exchange[_Resume | None]:
        deadline = after(timeout)
        for saved in self._saved(paused):
            request = yield from self._gates.exchanges.api.await_decision(saved["id"], deadline)
            if request["status"] == "pending":
                raise TimedOut(
                    "Nobody decided in time, so the run is still paused.", "timed_out", saved["id"]
                )
        return self._answer(paused)

    def _report(self, approval: Approval, result: Any, failed: bool) -> None:
        self._run(self._gates.exchanges.record(approval, result, failed))

    async def _areport(self, approval: Approval, result: Any, failed: bool) -> None:
        await self._arun(self._gates.exchanges.record(approval, result, failed))

    def _run(self, exchange: Exchange[_T]) -> _T:
        return self._client._run(exchange)

    async def _adrop(self, request_ids: Iterable[str]) -> None:
        if request_ids := list(request_ids):
            # In a thread from start to end, so that it goes on if the run is cancelled meanwhile.
            await asyncio.shield(_in_thread(self._run, self._gates.drop(request_ids)))

    async def _arun(self, exchange: Exchange[_T]) -> _T:
        was_cancelled = False

        async def send_in_thread(call: Outgoing) -> Reply:
            nonlocal was_cancelled
            sending = _in_thread(send, self._client._http, call)
            # Frameworks cancel a task more than once, and by now the exchange is withdrawing its request.
            while was_cancelled and not sending.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([sending])
            try:
                return await sending
            except asyncio.CancelledError:
                was_cancelled = True
                raise

        return await carry_out_async(exchange, send_in_thread)


def _in_thread(work: Callable[..., _T], *arguments: Any) -> asyncio.Future[_T]:
    return asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)


@contextmanager
def installed(package: str) -> Iterator[None]:
    """Around an adapter's imports, to say what to install."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f'This adapter needs its framework: pip install "{package}" ({error})') from error
