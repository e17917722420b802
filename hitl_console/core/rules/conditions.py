"""Rules' conditions, and the `sum` and `per` of their limits, in CEL."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from hitl_console.base import time_limits
from hitl_console.base.spelling import has_stand_in
from hitl_console.base.values import map_leaves
from hitl_console.core.rules import explaining, operators, shell
from hitl_console.core.rules.arithmetic import packed_if_long
from hitl_console.core.rules.explaining import FalseBecause

CHARACTERS = 4000
# For all the conditions on one call. They are evaluated under a row lock.
TOTAL_SECONDS = 3
_CPU_SECONDS = 1
_TOO_SLOW = "Checking the rules took too long for this call."
# CEL's loops, and the functions whose time or result can grow faster than their input.
_COSTLY = re.compile(
    r"\b(all|exists|exists_one|filter|map|matches|contains|indexOf|lastIndexOf|replace|split|join|format)\b"
)
# A parser in native code, which even a short line could stall or crash.
_PARSES = re.compile(r"\b(?:commands|only_reads)\b(?=\s*(\(|//))")
_SMALL_CHARACTERS = 2000
# `args` other than as `args.name`.
_ALL_ARGUMENTS = re.compile(r"\bargs\b(?!\.\w+\b(?!\s*\())")
# Such as `now.getHours("Europe/Berlin")`, where the zone is written out or missing.
_PART_OF_NOW = re.compile(r"""(?<![\w.])now\s*\.\s*(get\w+)\(\s*("[^"]*"|'[^']*'|)\s*\)""")


class ConditionError(Exception):
    pass


@dataclass(frozen=True)
class Facts:
    """What an expression sees beside `args`."""

    context: dict[str, Any] = field(default_factory=dict)
    requester: dict[str, Any] = field(default_factory=dict)
    on_behalf_of: str = ""
    now: datetime = field(default_factory=partial(datetime.now, UTC))


@cache
def _environment(*extensions: Callable[[], Any]) -> Any:
    mapping = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
    return cel.NewEnv(
        variables={
            **dict.fromkeys(("args", "context", "requester"), mapping),
            **{"on_behalf_of": cel.Type.STRING, "now": cel.Type.TIMESTAMP},
        },
        extensions=[
            ext_strings.ExtStrings(),
            *(make() for make in (shell.extension, explaining.extension, *extensions)),
        ],
    )


def _type_checked(expression: str) -> Any:
    # Standard CEL goes first, as it infers more: to it, `args.amount * 2` is a number and so no condition.
    try:
        return _environment().compile(expression)
    except RuntimeError:
        return _environment(operators.mixed_numbers).compile(expression)


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Any:
    exact = operators.with_exact_operators(_type_checked(expression).serialize())
    return _environment(operators.exact_operators).deserialize(exact)


def check(expression: str, role: str = "condition") -> None:
    """Raise if it could never work as a `condition`, or as a limit's `sum` or `per`."""
    try:
        checked = _type_checked(expression)
    except RuntimeError as error:
        message = str(error).removeprefix("INVALID_ARGUMENT: ERROR: <input>:").splitlines()[0]
        raise ConditionError(f"The {role} is not valid CEL, at {message}") from None
    gives = checked.return_type()
    if role == "condition" and (
        gives not in (cel.Type.BOOL, cel.Type.DYN) or operators.is_a_calculation(checked.serialize())
    ):
        raise ConditionError("The condition must be true or false, like args.amount > 500.")
    if role == "sum" and gives not in (cel.Type.INT, cel.Type.UINT, cel.Type.DOUBLE, cel.Type.DYN):
        raise ConditionError("The sum must be a number, like args.amount.")
    for part, zone in _PART_OF_NOW.findall(expression):
        # CEL would take no zone for UTC, and find fault with an unknown one only when a call comes.
        if not _is_zone(zone):
            fault = f"There is no time zone {zone}" if zone else f"now.{part}() names no time zone"
            raise ConditionError(f'{fault}. Write one with its capitals, as in now.{part}("Europe/Berlin").')


def _is_zone(quoted: str) -> bool:
    if quoted[1:-1] in ("", "localtime"):
        return False
    return bool(_compiled(f"now.getHours({quoted})").eval(data=vars(Facts())).type() != cel.Type.ERROR)


def costly_parts(expression: str) -> int:
    return len(_COSTLY.findall(expression)) + len(_PARSES.findall(expression))


def holds(condition: str, args: dict[str, Any], facts: Facts, deadline: float | None = None) -> bool:
    """`deadline` is a reading of `time.monotonic()`, for conditions that share one time limit."""
    return bool(answer_of(condition, args, facts, deadline))


def answer_of(
    condition: str, args: dict[str, Any], facts: Facts, deadline: float | None = None
) -> bool | FalseBecause:
    value = value_of(condition, args, facts, deadline) if condition else True
    if not isinstance(value, bool | FalseBecause):
        raise ConditionError("The condition gave something other than true or false.")
    return value


def value_of(expression: str, args: dict[str, Any], facts: Facts, deadline: float | None = None) -> Any:
    seconds = TOTAL_SECONDS if deadline is None else deadline - time.monotonic()
    if seconds <= 0:
        raise ConditionError(_TOO_SLOW)
    for name, value in args.items():
        if has_stand_in(value) and (f"args.{name}" in expression or _ALL_ARGUMENTS.search(expression)):
            raise ConditionError(
                f"{name} has a value that can only be described, so no condition can read it."
            )
    costly, data = costly_parts(expression), {"args": args, **vars(facts)}
    if costly == 0 or (
        costly == 1 and not _PARSES.search(expression) and len(repr(data)) <= _SMALL_CHARACTERS
    ):
        return _evaluate(expression, data)
    try:
        return time_limits.call(_evaluate, expression, data, cpu_seconds=_CPU_SECONDS, seconds=seconds)
    except time_limits.TookTooLong:
        raise ConditionError(_TOO_SLOW) from None


def _evaluate(expression: str, data: dict[str, Any]) -> Any:
    explaining.last_reason.set("")
    try:
        result = _compiled(expression).eval(data=map_leaves(data, packed_if_long))
        value = result.plain_value()
    except Exception as error:
        raise ConditionError(_in_plain_words(str(error))) from None
    if result.type() == cel.Type.ERROR:
        raise ConditionError(_in_plain_words(str(value).partition(": ")[2]))
    reason = explaining.last_reason.get()
    return FalseBecause(reason) if value is False and reason else value


def _in_plain_words(error: str) -> str:
    if "Iteration budget exceeded" in error:
        return "The condition's loops reached their limit of 10,000 steps."
    if "No matching overloads found : commands(" in error:
        return "commands() takes text."
    return error
