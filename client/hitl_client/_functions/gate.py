import inspect
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, NamedTuple, get_type_hints

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict

from .._shared.options import ADMINS_ONLY, WHO_DECIDES, check_options, check_who_decides, listed, value_of
from ..api import same
from ..connection import Exchange, after
from ..errors import NotApproved
from ..exchanges import Exchanges
from ..shapes import Approval, Call, GateOptions, Json
from .edits import Unusable, with_edit
from .parts import holds_secret
from .stricter import NeedsMore, lacking
from .values import as_json, default_as_json

logger = logging.getLogger(__name__)
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class _AsShown(GenerateJsonSchema):
    """The schema of values as people see them, except that a Decimal keeps the one that validates it."""

    def decimal_schema(self, schema: Any) -> Json:
        return GenerateJsonSchema().decimal_schema(schema)


class _Call(NamedTuple):
    # All of them, with defaults.
    arguments: Json
    positional: int
    left_out: set[str]


class Gate:
    """Turns one function's calls into requests, and approvals back into calls."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        check_options(options, GateOptions)
        check_who_decides(options)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("A generator acts after it has returned, so it cannot be gated. Return a list.")
        if not callable(options.get("key", str)):
            raise TypeError("`key` must be a function of the call: a fixed key would allow one call in all.")
        self.function, self.options = function, dict(options)
        self.tool = self.options.pop("tool", None) or _name_of(function)
        self.timeout = self.options.pop("timeout", None)
        on_refusal = self.options.pop("on_refusal", "raise")
        if on_refusal not in ("raise", "return"):
            raise TypeError(f'`on_refusal` is "raise" or "return", not {on_refusal!r}.')
        self.tells_model = on_refusal == "return"
        self.signature = inspect.signature(function)
        # Elsewhere than first, `cls` is an argument like any other, such as a ticket's class.
        receiver = {"self", "cls"}.intersection(list(self.signature.parameters)[:1])
        self._ignored = {*receiver, *listed(self.options.pop("ignore", ()))}
        parameters = self.signature.parameters
        self.shown = [name for name in parameters if name not in self._ignored]
        self._keywords = next(
            (each.name for each in parameters.values() if each.kind is each.VAR_KEYWORD), ""
        )
        if not self._keywords and (unknown := self._ignored - parameters.keys()):
            raise TypeError(f"`ignore` names {min(unknown)!r}, which is no argument of {self.tool}.")

    def admit(
        self, exchanges: Exchanges, args: Any, kwargs: Any
    ) -> Exchange[tuple[Callable[[], Any], Approval | None]]:
        """The call to make, and its approval if it needed one. Raises if it is refused."""
        bound = self.signature.bind(*args, **kwargs)
        left_out = self.signature.parameters.keys() - bound.arguments.keys()
        bound.apply_defaults()
        options = self._options_for(bound.arguments)
        if options.pop("when", True) is False:
            return partial(self.function, *args, **kwargs), None
        call = _Call(bound.arguments, len(args), left_out)
        return (yield from self._approved(exchanges, call, options, after(self.timeout)))

    def _approved(
        self, exchanges: Exchanges, call: _Call, options: Json, deadline: float
    ) -> Exchange[tuple[Callable[[], Any], Approval]]:
        own = self._shown_of(call)
        sent = _as_sent(own, call.left_out)

        def judge(edit: Json) -> str:
            try:
                return lacking(options, self._options_for(self._edited(call, sent, edit).arguments))
            except Unusable:
                return ""  # It is refused below.

        try:
            described = {
                "schema": self._schema_for(own, sent),
                "left_out": call.left_out & sent.keys() or None,
            }
            approval = yield from exchanges.require(self.tool, sent, deadline, described | options, judge)
        except NeedsMore as more:
            edited = self._edited(call, sent, more.arguments)
            stricter = self._options_for(edited.arguments)
            stricter.pop("when", None)
            # The first key is taken, and this one leads a restarted process to the same request.
            key = options.get("key") and f"{options['key']} after {more.request_id}"
            run, last = yield from self._approved(exchanges, edited, stricter | {"key": key}, deadline)
            return run, replace(last, _remark=f"{more.remark}\n{last._remark}".strip())
        try:
            return self._call_with(self._edited(call, sent, approval.arguments)), approval
        except Unusable as error:
            message = f"The call was not run, as its arguments cannot be those approved: {error}."
            yield from exchanges.record_skipped(approval, message)
            raise NotApproved(message, "unusable_arguments", approval.ticket.id) from error

    def _shown_of(self, call: _Call) -> Json:
        own = {name: call.arguments[name] for name in self.shown}
        if self._keywords in own:
            own[self._keywords] = {k: v for k, v in own[self._keywords].items() if k not in self._ignored}
        return own

    def _edited(self, call: _Call, sent: Json, approved: Json) -> _Call:
        own, arguments, left_out = self._shown_of(call), dict(call.arguments), set(call.left_out)
        _require_unchanged(own, sent, left_out)
        for name in self.shown:
            if name not in approved:
                raise Unusable(f"the edit leaves out {name}")
            if not same(approved[name], sent[name]):
                arguments[name] = with_edit(name, own[name], sent[name], approved[name], self._hints[name])
                left_out.discard(name)
                if name == self._keywords:
                    if hidden := self._ignored & arguments[name].keys():
                        raise Unusable(f"the edit of {name} would replace the argument {min(hidden)}")
                    arguments[name] |= {k: v for k, v in call.arguments[name].items() if k in self._ignored}
        return _Call(arguments, call.positional, left_out)

    def told(self, approval: Approval, result: Any) -> Any:
        return approval._told_with(result) if self.tells_model else result

    def _call_with(self, call: _Call) -> Callable[[], Any]:
        """What came by keyword goes on by keyword, and what was left out stays out.

        A decorator below this one can tell.
        """
        parameters, (arguments, positional, left_out) = self.signature.parameters, call
        for position, each in enumerate(parameters.values(), 1):
            has_more = each.kind is each.VAR_POSITIONAL and arguments[each.name]
            if has_more or (each.kind is each.POSITIONAL_ONLY and each.name not in left_out):
                positional = max(positional, position)
        args: list[Any] = []
        kwargs: Json = {}
        for position, (name, parameter) in enumerate(parameters.items()):
            value, kind = arguments[name], parameter.kind
            if kind is parameter.VAR_POSITIONAL:
                args += value
            elif kind is parameter.VAR_KEYWORD:
                named = {key for key, each in parameters.items() if each.kind in _NAMED}
                if taken := named & value.keys():
                    raise Unusable(f"the edit of {name} would replace the argument {min(taken)}")
                kwargs |= value
            elif kind is not parameter.KEYWORD_ONLY and position < positional:
                args.append(value)
            elif name not in left_out:
                kwargs[name] = value
        return partial(self.function, *args, **kwargs)

    def _options_for(self, arguments: Json, *, anyway: bool = False) -> Json:
        """If `when` is False, the others are not worked out. With `anyway`, `when` is left out."""
        options = {name: each for name, each in self.options.items() if not (anyway and name == "when")}
        if callable(options.get("context")):
            options["context"] = options["context"](Call(dict(arguments), self.tool, {}))
        call, broken = Call(dict(arguments), self.tool, options.get("context") or {}), set()
        for name in sorted(options, key=lambda name: name != "when"):
            if options.get("when") is False:
                break
            try:
                options[name] = value_of(name, options[name], call)
                check_who_decides({name: options[name]})
            except Exception:
                if name in ("key", "on_behalf_of"):
                    raise
                logger.exception("The option `%s` of %s raised, so a person is asked.", name, self.tool)
                del options[name]
                broken.add(name)
        if broken.intersection(WHO_DECIDES):
            options["team"] = ADMINS_ONLY
        return options | {"risk": "high"} if broken else options

    @cached_property
    def _hints(self) -> Json:
        return {name: self._hint(self.signature.parameters[name]) for name in self.shown}

    def _hint(self, parameter: inspect.Parameter) -> Any:
        """The parameter's type. One that cannot be resolved or has no JSON form is edited as plain JSON."""
        hint: Any = Any
        with suppress(Exception):
            holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
            scope = getattr(inspect.unwrap(body_of(inspect.unwrap(self.function))), "__globals__", {})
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

    @cached_property
    def _shown_otherwise(self) -> set[str]:
        """The arguments that are not shown as their schema says: those with aliases or serializers."""
        found = set(self._hints)
        for name, hint in self._hints.items():
            with suppress(Exception):
                adapter = TypeAdapter(hint)
                if adapter.json_schema() == adapter.json_schema(
                    mode="serialization", schema_generator=_AsShown
                ):
                    found.remove(name)
        return found

    def _schema_for(self, own: Json, sent: Json) -> Json:
        """Aliases, secrets and excluded fields can make a value as shown fail its own schema.

        The console would refuse every edit of it. So it is edited as plain JSON, and checked here alone.
        """
        misfits: Json = {
            name: {}
            for name, value in sent.items()
            if isinstance(value, dict | list) and (name in self._shown_otherwise or holds_secret(own[name]))
        }
        return {**self._schema, "properties": self._schema["properties"] | misfits}


def body_of(function: Any) -> Any:
    """The function that a partial or a callable object runs."""
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) or inspect.isclass(function) else function.__call__


def _name_of(function: Any) -> str:
    while isinstance(function, partial) and not hasattr(function, "__name__"):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def _as_sent(own: Json, left_out: set[str]) -> Json:
    return {
        name: default_as_json(value) if name in left_out else as_json({name: value})[name]
        for name, value in own.items()
    }


def _require_unchanged(own: Json, sent: Json, left_out: set[str]) -> None:
    with suppress(TypeError):
        if same(_as_sent(own, left_out), sent):
            return
    raise Unusable("the caller changed them while the request waited")
