"""An edit is its author's vote on new arguments. It can tighten a request and never loosens it."""

from typing import Any

from hitl_console.accounts.actors import Actor
from hitl_console.base.errors import invalid_field
from hitl_console.base.values import check_json, digest
from hitl_console.core import masking, policy, requests, schemas
from hitl_console.core.models import Request
from hitl_console.core.terms import bind_terms, terms_of


def apply_edit(request: Request, actor: Actor, submitted: dict[str, Any]) -> bool:
    """Put the submitted arguments on the locked request. False if they change nothing."""
    check_json(submitted, "arguments")
    arguments = _merge(request, submitted)
    changed = changed_names(request.raw_arguments, arguments)
    if not changed:
        return False
    check_json(arguments, "arguments")
    secrets = requests.secrets_of(request)
    for name in changed if request.run_id is None else ():
        # A caller elsewhere learns the approved arguments from the masked copy.
        if masking.scrub(arguments.get(name), secrets) != arguments.get(name):
            message = f"{name} would hold a redacted value, which the agent could not be told. Leave it out."
            raise invalid_field(name, message, "not_editable")
    if request.schema:
        untouched = [name for name in arguments if name not in changed]
        schemas.validate(arguments, request.schema, "arguments", skip=untouched, secrets=secrets)
    verdict = policy.judge_request(request, arguments)
    if rule := verdict.denied_by:
        raise invalid_field("arguments", f"The rule {rule.name!r} forbids these arguments.", "denied_by_rule")

    before = request.arguments
    if request.original_arguments is None:
        request.original_arguments = before
    request.raw_arguments, request.arguments = arguments, masking.mask(arguments, request.redact, secrets)
    request.version += 1
    request.stale = request.run_id is not None
    bind_terms(request, verdict.tighten(terms_of(request)))
    request.rules += [rule for rule in masking.scrub(verdict.applied(), secrets) if rule not in request.rules]
    request.save()
    request.votes.update(void=True)
    data = {"before": before, "after": request.arguments, "version": request.version, "rules": request.rules}
    requests.record("request.edited", actor, request, data)
    return True


def changed_names(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return [
        name
        for name in {**before, **after}
        if name not in before or name not in after or not _same(before[name], after[name])
    ]


def _same(one: Any, other: Any) -> bool:
    # Python holds that True == 1; a browser, that 1.0 is 1.
    return one == other and digest(_whole_numbers(one)) == digest(_whole_numbers(other))


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _merge(request: Request, submitted: dict[str, Any]) -> dict[str, Any]:
    """The editor saw masked values, so whatever they left alone keeps its raw value."""
    arguments = dict(request.raw_arguments)
    properties = (request.schema or {}).get("properties", {})
    for name in changed_names(request.arguments, submitted):
        if name not in request.editable:
            if name in submitted:
                raise invalid_field(name, f"{name} cannot be edited.", "not_editable")
        elif name not in submitted:
            del arguments[name]
        elif masking.MASK in str(submitted[name]) and request.arguments.get(name) != arguments.get(name):
            message = f"{name} holds a redacted value. Replace it whole, or leave it as it is."
            raise invalid_field(name, message, "not_editable")
        else:
            arguments[name] = schemas.with_declared_numbers(submitted[name], properties.get(name))
    return arguments
