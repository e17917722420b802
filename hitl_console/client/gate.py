import inspect
import json
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from types import SimpleNamespace
from typing import Any, get_type_hints

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from hitl_console.client.errors import NotApproved
from hitl_console.client.exchanges import Exchange, Exchanges
from hitl_console.client.shapes import Approval, Call, GateOptions, Json, check_options, listed
from hitl_console.client.values import as_json, same

logger = logging.getLogger(__name__)


class Gate:
    """Turns one function's calls into requests, and approvals back into calls."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        check_options(options, GateOptions)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("A generator acts after it has returned, so it cannot be gated. Return a list.")
        if not callable(options.get("key", str)):
            raise TypeError("`key` must be a function of the call: a fixed key would allow one call in all.")
        self.function, self.options = function, dict(options)
        self.tool = self.options.pop("tool", None) or function.__name__
        self.timeout = self.options.pop("timeout", None)
        self.signature = inspect.signature(function)
        # Elsewhere than first, `cls` is an argument like any other, such as a ticket's class.
        receiver = {"self", "cls"}.intersection(list(self.signature.parameters)[:1])
        ignored = {*receiver, *listed(self.options.pop("ignore", ()))}
        self.shown = [name for name in self.signature.parameters if name not in ignored]

    def admit(
        self, exchanges: Exchanges, args: Any, kwargs: Any
    ) -> Exchange[tuple[inspect.BoundArguments, Approval | None]]:
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        options = self._options_for(bound.arguments)
        if options.pop("when", True) is False:
            return bound, None
        own = {name: bound.arguments[name] for name in self.shown}
        sent = as_json(own)
        approval = yield from exchanges.require(
            self.tool, sent, self.timeout, {"schema": self._schema, **options}
        )
        try:
            if not same(as_json(own), sent):
                raise ValueError("the caller changed them while the request waited")
            for name in self.shown:
                if not same(approval.arguments[name], sent[name]):
                    edited = json.dumps(approval.arguments[name])
                    bound.arguments[name] = TypeAdapter(self._hints[name]).validate_json(edited)
        except (KeyError, TypeError, ValueError) as error:
            # Not the error's own text, which may quote a redacted value.
            cause = error if type(error) is ValueError else "an edit does not fit the function's types"
            message = f"The call was not run, as its arguments cannot be those approved: {cause}."
            yield from exchanges.record(approval, message, failed=True)
            raise NotApproved(message, "unusable_arguments", approval.ticket.id) from error
        return bound, approval

    def _options_for(self, arguments: Json) -> Json:
        options = dict(self.options)
        if callable(options.get("context")):
            options["context"] = options["context"](Call(dict(arguments), self.tool, {}))
        call, broken = Call(dict(arguments), self.tool, options.get("context") or {}), False
        for name in sorted(options, key=lambda name: name != "when"):
            if options.get("when") is False:
                break
            option = options[name]
            try:
                options[name] = option(call) if callable(option) else option
            except Exception:
                if name in ("key", "on_behalf_of"):
                    raise
                logger.exception("The option `%s` of %s raised, so a person is asked.", name, self.tool)
                del options[name]
                broken = True
        return {**options, "when": True, "risk": "high"} if broken else options

    @cached_property
    def _hints(self) -> Json:
        return {name: self._hint(self.signature.parameters[name]) for name in self.shown}

    def _hint(self, parameter: inspect.Parameter) -> Any:
        """The parameter's type. One that cannot be resolved or has no JSON form is edited as plain JSON."""
        hint: Any = Any
        with suppress(Exception):
            holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
            scope = getattr(inspect.unwrap(self.function), "__globals__", {})
            declared = get_type_hints(holder, scope, include_extras=True)["it"]
            TypeAdapter(declared).json_schema()
            hint = declared
        if parameter.kind is parameter.VAR_POSITIONAL:
            return tuple[hint, ...]
        return dict[str, hint] if parameter.kind is parameter.VAR_KEYWORD else hint

    @cached_property
    def _schema(self) -> Json:
        shape: Any = TypedDict("Arguments", self._hints)  # type: ignore[misc]
        return {**TypeAdapter(shape).json_schema(), "additionalProperties": False}
