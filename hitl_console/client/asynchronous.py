import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import wraps
from typing import Any, ParamSpec, Self, TypeVar, Unpack, overload

import httpx

from hitl_console.client.exchanges import LIMITS, Exchange, Exchanges, after
from hitl_console.client.gate import Gate
from hitl_console.client.shapes import Approval, GateOptions, Options, Ticket

_P = ParamSpec("_P")
_T = TypeVar("_T")


class AsyncClient:
    """`Client` for asyncio."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        patience: float = 300,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        self._exchanges = Exchanges(url, token, patience)
        self._http = http or httpx.AsyncClient(limits=LIMITS)

    async def require_approval(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        *,
        timeout: float | None = None,
        **options: Unpack[Options],
    ) -> Approval:
        return await self._run(self._exchanges.require(tool, arguments, timeout, options))

    async def ask(self, tool: str, arguments: Mapping[str, Any], **options: Unpack[Options]) -> Ticket:
        return await self._run(self._exchanges.ask(tool, arguments, options))

    async def wait(self, ticket: Ticket, *, timeout: float | None = None) -> Approval:
        return await self._run(self._exchanges.wait(ticket, after(timeout)))

    async def finish(self, approval: Approval, result: Any = None, *, failed: bool = False) -> None:
        await self._run(self._exchanges.finish(approval, result, failed))

    async def withdraw(self, request: Ticket | str, reason: str = "") -> None:
        await self._run(self._exchanges.withdraw(request, reason))

    @overload
    def requires_hitl(
        self, function: Callable[_P, Awaitable[_T]], /
    ) -> Callable[_P, Coroutine[Any, Any, _T]]: ...
    @overload
    def requires_hitl(
        self, /, **options: Unpack[GateOptions]
    ) -> Callable[[Callable[_P, Awaitable[_T]]], Callable[_P, Coroutine[Any, Any, _T]]]: ...
    def requires_hitl(self, function: Any = None, /, **options: Unpack[GateOptions]) -> Any:
        def decorate(function: Callable[_P, Awaitable[_T]]) -> Callable[_P, Coroutine[Any, Any, _T]]:
            if not inspect.iscoroutinefunction(function):
                raise TypeError("This function is not async. Gate it with Client.")
            gate = Gate(function, options)

            @wraps(function)
            async def gated(*args: _P.args, **kwargs: _P.kwargs) -> _T:
                bound, approval = await self._run(gate.admit(self._exchanges, args, kwargs))
                if approval is None:
                    return await function(*args, **kwargs)
                try:
                    result = await function(*bound.args, **bound.kwargs)
                except Exception as error:
                    await self._run(self._exchanges.record(approval, error, failed=True))
                    raise
                await self._run(self._exchanges.record(approval, result, failed=False))
                return result

            return gated

        return decorate if function is None else decorate(function)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _run(self, exchange: Exchange[_T]) -> _T:
        try:
            need = next(exchange)
            while True:
                try:
                    outcome = await (
                        self._http.send(need) if isinstance(need, httpx.Request) else asyncio.sleep(need)
                    )
                except (httpx.RequestError, asyncio.CancelledError) as error:
                    need = exchange.throw(error)
                else:
                    need = exchange.send(outcome)
        except StopIteration as end:
            return end.value
