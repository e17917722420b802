import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial, wraps
from typing import Any, ParamSpec, Self, TypeVar, Unpack, cast, overload

import httpx
from pydantic import BaseModel

from ._functions.gate import Gate
from ._functions.outcomes import Outcome
from .connection import Exchange, after
from .errors import NotApproved
from .exchanges import Exchanges, log_unrecorded
from .questions import ask_question
from .shapes import Approval, GateOptions, Options, QuestionOptions, Status, Ticket
from .transport import LIMITS, carry_out

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Form = TypeVar("_Form", bound=BaseModel)


class Client:
    """`url` and `token` default to HITL_BASE_URL and HITL_TOKEN. Threads may share one client.

    `patience` is how many seconds of an outage to ride out. Pass `http` to set up TLS or a proxy.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        patience: float = 300,
        http: httpx.Client | None = None,
    ) -> None:
        self._exchanges = Exchanges(url, token, patience)
        self._http = http or httpx.Client(limits=LIMITS)

    def require_approval(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        *,
        timeout: float | None = None,
        **options: Unpack[Options],
    ) -> Approval:
        """Ask, wait, and use the approval up. Act with its `arguments`, then call `finish`."""
        return self._run(self._exchanges.require(tool, arguments, after(timeout), options))

    def ask(self, tool: str, arguments: Mapping[str, Any], **options: Unpack[Options]) -> Ticket:
        """Make the request, or rejoin the one with this `key`, without waiting."""
        return self._run(self._exchanges.ask(tool, arguments, options))

    def wait(self, ticket: Ticket, *, timeout: float | None = None) -> Approval:
        """Wait, and use the approval up. After `TimedOut` the request is still pending."""
        return self._run(self._exchanges.wait(ticket, after(timeout)))

    def status(self, request: Ticket | str) -> Status:
        """Read the request, given by ticket or id, without using its approval."""
        return self._run(self._exchanges.status(request))

    @overload
    def question(
        self,
        text: str,
        choices: Iterable[str] | None = None,
        form: None = None,
        *,
        timeout: float | None = None,
        **options: Unpack[QuestionOptions],
    ) -> str: ...
    @overload
    def question(
        self,
        text: str,
        choices: None = None,
        form: type[_Form] = ...,
        *,
        timeout: float | None = None,
        **options: Unpack[QuestionOptions],
    ) -> _Form: ...
    def question(
        self,
        text: str,
        choices: Iterable[str] | None = None,
        form: type[BaseModel] | None = None,
        *,
        timeout: float | None = None,
        **options: Unpack[QuestionOptions],
    ) -> Any:
        """Ask a person, wait, and return their text, their choice, or an instance of `form`."""
        return self._run(ask_question(self._exchanges.api, text, choices, form, timeout, options))

    def finish(self, approval: Approval, result: Any = None, *, failed: bool = False) -> None:
        """Put the action's result in the history."""
        self._run(self._exchanges.finish(approval, result, failed))

    def withdraw(self, request: Ticket | str, reason: str = "") -> None:
        """See to it that the request, given by ticket or id, lets nothing start. Raises if it already has."""
        self._run(self._exchanges.withdraw(request, reason))

    @overload
    def requires_hitl(self, function: Callable[_P, _T], /) -> Callable[_P, _T]: ...
    @overload
    def requires_hitl(
        self, /, **options: Unpack[GateOptions]
    ) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]: ...
    def requires_hitl(self, function: Any = None, /, **options: Unpack[GateOptions]) -> Any:
        """Each call waits for approval, runs with the approved arguments, and reports its result."""

        def decorate(function: Callable[_P, _T]) -> Callable[_P, _T]:
            if inspect.iscoroutinefunction(function):
                raise TypeError("This function is async. Gate it with AsyncClient.")
            gate = Gate(function, options)

            @wraps(function)
            def gated(*args: _P.args, **kwargs: _P.kwargs) -> _T:
                try:
                    call, approval = self._run(gate.admit(self._exchanges, args, kwargs))
                except NotApproved as refusal:
                    if gate.tells_model:
                        return cast(_T, str(refusal))
                    raise
                if approval is None:
                    return call()
                report = partial(self._report, approval)
                try:
                    result = call()
                except Exception as error:
                    report(error, True)
                    raise
                return gate.told(approval, Outcome(report).of(result))

            return gated

        return decorate if function is None else decorate(function)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _report(self, approval: Approval, result: Any, failed: bool) -> None:
        if self._http.is_closed:
            log_unrecorded(approval, "the client was closed before the action ended")
        else:
            self._run(self._exchanges.record(approval, result, failed))

    def _run(self, exchange: Exchange[_T]) -> _T:
        return carry_out(exchange, self._http)
