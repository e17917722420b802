"""Declaring that an activity needs approval. The asking is in `calls`."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar, Unpack, overload

from hitl_console._shared.options import CallOptions, check_options, check_who_decides, listed
from hitl_console.base.errors import Invalid
from hitl_console.core.terms import Terms, clean_stages, declared_terms
from hitl_console.engine.attempts import scopes
from hitl_console.engine.attempts.scopes import Call

Activity = TypeVar("Activity", bound=Callable[..., Any])

TERM_OPTIONS = ("risk", "team", "min_approvals", "stages")


class Options(CallOptions[Call], total=False):
    expires_in: timedelta | None
    use_within: timedelta | None
    idempotent: bool


@dataclass(frozen=True, eq=False)
class Gate:
    when: Any = True
    summary: Any = None
    preview: Any = None
    evidence: Any = None
    risk: Any = "medium"
    team: Any = None
    min_approvals: Any = 1
    stages: Any = None
    expires_in: timedelta | None = None
    use_within: timedelta | None = None
    editable: bool | tuple[str, ...] = True
    redact: tuple[str, ...] = ()
    idempotent: bool = False


@overload
def requires_hitl(activity: Activity, /) -> Activity: ...
@overload
def requires_hitl(**options: Unpack[Options]) -> Callable[[Activity], Activity]: ...
def requires_hitl(activity: Any = None, /, **options: Any) -> Any:
    """Run this activity only after approval. Works bare or with options, above or below `@activity`."""
    if activity is not None and not callable(activity):
        raise TypeError("requires_hitl takes its options by name, like @requires_hitl(summary='...').")
    guard = functools.partial(guarded, gate=gate_from(options))
    return guard if activity is None else guard(activity)


def gate_of(activity: Callable[..., Any]) -> Gate | None:
    return getattr(activity, "_hitl_gate", None)


def terms_from(**options: Any) -> Terms:
    try:
        return declared_terms(**options)
    except Invalid as problem:
        raise ValueError(problem.message) from None


def gate_from(options: dict[str, Any]) -> Gate:
    check_options(options, Options)
    fixed = {name: options[name] for name in TERM_OPTIONS if name in options and not callable(options[name])}
    terms_from(**fixed, expires_in=options.get("expires_in"), use_within=options.get("use_within"))
    check_who_decides(options)
    for name in ("when", "idempotent"):
        if not (isinstance(options.get(name, True), bool) or (name == "when" and callable(options[name]))):
            raise TypeError(f"{name} must be True or False{', or a function' if name == 'when' else ''}.")
    if "stages" in fixed:
        options["stages"] = clean_stages(fixed["stages"]) or None
    editable = options.get("editable", True)
    options["editable"] = editable if isinstance(editable, bool) else listed(editable)
    options["redact"] = listed(options.get("redact", ()))
    return Gate(**options)


def guarded(activity: Callable[..., Any], gate: Gate) -> Callable[..., Any]:
    if gate_of(activity):
        raise ValueError(
            f"{activity.__name__} is already gated. Give each activity one gate, naming the others in "
            "`activities`, and build the tool inside the factory that gates it."
        )
    body = (
        activity.__wrapped__
        if hasattr(activity, "is_activity") and hasattr(activity, "__wrapped__")
        else activity
    )
    if (
        inspect.iscoroutinefunction(body)
        or inspect.isasyncgenfunction(body)
        or inspect.isgeneratorfunction(body)
    ):
        raise TypeError(
            f"{activity.__name__} is async or a generator. Griptape only calls an activity, so its body "
            "would be approved and never run. Make it a plain method, which can call asyncio.run()."
        )

    @functools.wraps(activity)
    def guard(*args: Any, **kwargs: Any) -> Any:
        # Only the engine grants a permit, so a direct call from other code cannot get around the gate.
        scope = scopes.inside_run(f"The gated activity {activity.__name__}")
        if gate not in scope.permits:
            raise RuntimeError(
                f"The gated activity {activity.__name__} was reached without an approval of its own. "
                "Let the model call it, or move the shared code into a plain method."
            )
        scope.permits.remove(gate)
        return activity(*args, **kwargs)

    guard._hitl_gate = gate  # type: ignore[attr-defined]
    return guard
