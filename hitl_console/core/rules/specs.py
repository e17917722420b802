"""A rule as an admin states it, and its checks, which are the same for the page, the API and a file."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import timedelta
from functools import partial
from typing import Any

from hitl_console.base.errors import Invalid, invalid_field
from hitl_console.base.values import check_duration, clean_name, clean_text, normalized
from hitl_console.core.models import Effect, Rule
from hitl_console.core.rules import conditions, limits
from hitl_console.core.terms import clean_stages, declared_terms

DURATIONS = ("expires_in", "escalate_after", "use_within")
# Each of these fields goes only with the effects that list it.
FIELDS_OF: dict[str, tuple[str, ...]] = {
    Effect.REQUIRE: (
        *("team", "min_approvals", "stages", "expires_in", "escalate_to", "escalate_after"),
        *("risk", "use_within", "forbid_self_approval"),
    ),
    Effect.ALLOW: ("limits", "spot_check"),
    Effect.ROUTE: ("team",),
    Effect.DENY: (),
}


@dataclass(frozen=True)
class RuleSpec:
    name: str
    effect: str
    agent: str = ""
    tool: str = ""
    condition: str = ""
    enabled: bool = True
    feedback: str = ""
    team: str = ""
    min_approvals: int = 1
    stages: list[dict[str, Any]] = field(default_factory=list)
    expires_in: timedelta | None = None
    escalate_to: str = ""
    escalate_after: timedelta | None = None
    risk: str = ""
    use_within: timedelta | None = None
    forbid_self_approval: bool = False
    limits: list[dict[str, Any]] = field(default_factory=list)
    spot_check: float = 0.0


BLANK = RuleSpec(name="", effect="")


def spec_of(rule: Rule | RuleSpec) -> RuleSpec:
    return RuleSpec(**{each.name: getattr(rule, each.name) for each in fields(RuleSpec)})


def described(spec: RuleSpec) -> dict[str, Any]:
    """As JSON, for the audit log."""
    return {
        name: value.total_seconds() if isinstance(value, timedelta) else value
        for name, value in asdict(spec).items()
    }


def stages_of(rule: Rule | RuleSpec) -> list[dict[str, Any]]:
    """A rule that lists no stages has one."""
    return rule.stages or [{"team": rule.team, "min_approvals": rule.min_approvals}]


def checked(spec: RuleSpec) -> RuleSpec:
    """As it is stored. The error names every field at fault, by a path such as `limits.0.max`."""
    clean, mistakes = _examine(spec, ())
    if mistakes:
        found = _by_path(mistakes)
        raise Invalid(mistakes[0].code, " ".join(found.values()), fields=found)
    return RuleSpec(**clean)


def mistakes_in(spec: RuleSpec, unread: Collection[str]) -> dict[str, str]:
    """For a caller that could not read the values at some paths, and has its own messages for those."""
    return {path: text for path, text in _by_path(_examine(spec, unread)[1]).items() if path not in unread}


def _by_path(mistakes: list[Invalid]) -> dict[str, str]:
    return {path: message for mistake in mistakes for path, message in mistake.fields.items()}


def _examine(spec: RuleSpec, unread: Collection[str]) -> tuple[dict[str, Any], list[Invalid]]:
    clean, mistakes = asdict(spec), []
    for name, check in _CHECKS.items():
        try:
            clean[name] = check(clean[name], name)
        except Invalid as mistake:
            mistakes += _in_each_row(clean[name], name) or [mistake]
    doubtful = {path.partition(".")[0] for path in (*unread, *_by_path(mistakes))}
    for names, message in _misfits(RuleSpec(**clean)):
        if doubtful.isdisjoint(names):
            mistakes.append(invalid_field(names[0], message))
    return clean, mistakes


def _in_each_row(rows: Any, name: str) -> list[Invalid]:
    """A list's check stops at its first mistake. So try each value alone, in a sound row."""
    sound, mistakes = {"max": None, "window": None} if name == "limits" else {}, []
    for place, row in enumerate(rows if name in ("stages", "limits") and isinstance(rows, list) else ()):
        for part, value in {**sound, **row}.items() if isinstance(row, Mapping) else ():
            try:
                _CHECKS[name]([dict.fromkeys(sound, 1) | {part: value}], name)
            except Invalid as mistake:
                mistakes.append(invalid_field(f"{name}.{place}.{part}", mistake.message, mistake.code))
    return mistakes


def _misfits(spec: RuleSpec) -> Iterator[tuple[tuple[str, ...], str]]:
    """Values that do not go together. Each message belongs to the first of its fields."""
    given = [name for name, value in vars(spec).items() if value != getattr(BLANK, name)]
    own = FIELDS_OF.get(spec.effect, ())
    for name in given:
        if name not in own and (effects := [each for each in FIELDS_OF if name in FIELDS_OF[each]]):
            whose = "an allow" if Effect.ALLOW in effects else "a require"
            also = " So does a route." if Effect.ROUTE in effects else ""
            yield (name, "effect"), f"Only {whose} rule takes {name}.{also}"
    if spec.effect == Effect.ROUTE and not spec.team:
        yield ("team",), "A route needs a team."
    if spec.effect == Effect.REQUIRE:
        if spec.stages and ("team" in given or "min_approvals" in given):
            yield ("stages",), "stages cannot go with team or min_approvals. Give those in each stage."
        if bool(spec.escalate_to) != bool(spec.escalate_after):
            yield ("escalate_to", "escalate_after"), "An escalation needs both a team and a time."


def _effect(given: str, name: str) -> str:
    if normalized(given) not in Effect.values:
        raise invalid_field(name, "The effect must be allow, require, deny or route.")
    return normalized(given)


def _matched_name(given: str, name: str) -> str:
    if "*" in given:
        raise invalid_field(name, f"Rules have no wildcards. Leave the {name} empty to match every {name}.")
    return clean_name(given, name)


def _condition(given: str, name: str) -> str:
    try:
        if text := clean_text(given, name, limit=conditions.CHARACTERS):
            conditions.check(text)
    except conditions.ConditionError as error:
        raise invalid_field(name, str(error), "invalid_condition") from None
    return text


def _team(given: str, name: str) -> str:
    return clean_name(normalized(given), name)


def _approvals(given: int, name: str) -> int:
    declared_terms(min_approvals=given)
    return given


def _duration(given: timedelta | None, name: str) -> timedelta | None:
    check_duration(given, name)
    return given


def _share(given: float, name: str) -> float:
    if not 0 <= given <= 1:
        raise invalid_field(name, "spot_check is a share from 0 to 1, such as 0.05 for one in twenty.")
    return given


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "name": partial(clean_name, required=True),
    "effect": _effect,
    "agent": _matched_name,
    "tool": _matched_name,
    "condition": _condition,
    "feedback": clean_text,
    "team": _team,
    "min_approvals": _approvals,
    "stages": lambda given, _: clean_stages(given),
    "escalate_to": _team,
    "risk": lambda given, _: given.strip() and declared_terms(risk=given).risk,
    **dict.fromkeys(DURATIONS, _duration),
    "limits": lambda given, _: limits.clean(given),
    "spot_check": _share,
}
