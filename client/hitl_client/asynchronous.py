import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from concurrent.futures import Future
from functools import partial, wraps
from typing import Any, ParamSpec, Self, TypeVar, Unpack, cast, overload

import httpx
from pydantic import BaseModel

from ._functions.gate import Gate, body_of
from ._functions.outcomes import Outcome
from .connection import Exchange, NoReply, Outgoing, Reply, after
from .errors import NotApproved
from .exchanges import Exchanges, log_unrecorded
from .questions import ask_question
from .shapes import Approval, GateOptions, Options, QuestionOptions, Status, Ticket
from .transport import LIMITS, send_async

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Form = TypeVar("_Form", bound=BaseModel)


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
        self._reports: set[Future[None]] = set()

    async def require_approval(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        *,
        timeout: float | None = None,
        **options: Unpack[Options],
    ) -> Approval:
        return await self._run(self._exchanges.require(tool, arguments, after(timeout), options))

    async def ask(self, tool: str, arguments: Mapping[str, Any], **options: Unpack[Options]) -> Ticket:
        return await self._run(self._exchanges.ask(tool, arguments, options))

    async def wait(self, ticket: Ticket, *, timeout: float | None = None) -> Approval:
        return await self._run(self._exchanges.wait(ticket, after(timeout)))

    async def status(self, request: Ticket | str) -> Status:
        return await self._run(self._exchanges.status(request))

    @overload
    async def question(
        self,
        text: str,
        choices: Iterable[str] | None = None,
        form: None = None,
        *,
        timeout: float | None = None,
        **options: Unpack[QuestionOptions],
    ) -> str: ...
    @overload
    async def question(
        self,
        text: str,
        choices: None = None,
        form: type[_Form] = ...,
        *,
        timeout: float | None = None,
        **options: Unpack[QuestionOptions],
    ) -> _Form: ...
    async def question(
        self,
        text: str,
        choices: Iterable[str] | None = None,
        form: type[BaseModel] | None = None,
        *,
        timeout: float | None = None,
        **options: Unpack[QuestionOptions],
    ) -> Any:
        return await self._run(ask_question(self._exchanges.api, text, choices, form, timeout, options))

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
            gate = Gate(function, options)
            if not any(map(inspect.iscoroutinefunction, (function, body_of(function)))):
                raise TypeError("This function is not async. Gate it with Client.")

            @wraps(function)
            async def gated(*args: _P.args, **kwargs: _P.kwargs) -> _T:
                try:
                    call, approval = await self._run(gate.admit(self._exchanges, args, kwargs))
                except NotApproved as refusal:
                    if gate.tells_model:
                        return cast(_T, str(refusal))
                    raise
                if approval is None:
                    return await call()
                soon = partial(self._report_soon, asyncio.get_running_loop(), approval)
                outcome = Outcome(soon, partial(self._report, approval))
                return gate.told(approval, await outcome.after(_awaited(call)))

            return gated

        return decorate if function is None else decorate(function)

    async def aclose(self) -> None:
        await asyncio.gather(*map(asyncio.wrap_future, list(self._reports)))
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _report(self, approval: Approval, result: Any, failed: bool) -> None:
        if self._http.is_closed:
            log_unrecorded(approval, "the client was closed before the action ended")
        else:
            await self._run(self._exchanges.record(approval, result, failed))

    def _report_soon(
        self, loop: asyncio.AbstractEventLoop, approval: Approval, result: Any, failed: bool
    ) -> None:
        if loop.is_closed():
            log_unrecorded(approval, "the event loop was closed before the action ended")
            return
        report = asyncio.run_coroutine_threadsafe(self._report(approval, result, failed), loop)
        self._reports.add(report)
        report.add_done_callback(self._reports.discard)

    async def _run(self, exchange: Exchange[_T]) -> _T:
        return await carry_out_async(exchange, partial(send_async, self._http))


async def carry_out_async(exchange: Exchange[_T], send: Callable[[Outgoing], Awaitable[Reply]]) -> _T:
    try:
        need = next(exchange)
        while True:
            try:
                outcome = await (send(need) if isinstance(need, Outgoing) else asyncio.sleep(need))
            except (NoReply, asyncio.CancelledError) as error:
                need = exchange.throw(error)
            else:
                need = exchange.send(outcome)
    except StopIteration as end:
        return end.value


async def _awaited(call: Callable[[], Awaitable[_T]]) -> _T:
    """A decorated function can raise before it has made its coroutine, and that is an outcome too."""
    return await call()
