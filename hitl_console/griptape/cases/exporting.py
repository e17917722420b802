"""Writing a case for each call that people have decided."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils.text import slugify

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base.values import changed_names
from hitl_console.core import masking, run_secrets
from hitl_console.core.models import Kind, Request, RequestStatus, Run, Source, Step
from hitl_console.griptape.cases import files
from hitl_console.griptape.cases.files import BrokenCase, Call, Case
from hitl_console.griptape.cases.records import CALL_KEY, Record

_APPROVALS = Q(kind=Kind.APPROVAL, source__in=[Source.GATE, Source.CONFIRM])
_DECIDED = (RequestStatus.APPROVED, RequestStatus.DENIED)
# A model words these anew each time, and they say why it acts, not what it does.
_EXPLANATIONS = ("reason", "reasoning", "explanation", "justification", "rationale", "thought", "why")


@dataclass
class Report:
    written: list[tuple[Path, Case]] = field(default_factory=list)
    already_there: int = 0
    # Files that had content which has since been erased or masked.
    removed: list[Path] = field(default_factory=list)
    cleaned: list[Path] = field(default_factory=list)
    broken: list[BrokenCase] = field(default_factory=list)
    # The number of decisions that give no case, for each reason.
    left_out: Counter[str] = field(default_factory=Counter)


def export(*, actor: Actor, folder: Path, agent: str = "", since: datetime | None = None) -> Report:
    """A case that the folder has already keeps its name and any changes made to it by hand."""
    actor.require(Role.AUDITOR, "Exporting cases")
    folder.mkdir(parents=True, exist_ok=True)
    report = Report()
    known = set(_clean(folder, report))
    decided = Request.objects.filter(_APPROVALS, status__in=_DECIDED, automatic=False, run__isnull=False)
    decided = decided.filter(
        Q(agent__iexact=agent) if agent else Q(), Q(decided_at__gte=since) if since else Q()
    )
    for run_id in list(Run.objects.filter(pk__in=decided.values("run")).values_list("pk", flat=True)):
        for case in _new_cases(actor, Run.objects.get(pk=run_id), decided, known, report):
            name = slugify(f"{case.agent[:40]} {case.call.tool[:60].replace('.', ' ')} {case.decision}")
            path = folder / f"{case.decided_at[:10]}-{name}-{case.request[:8]}.json"
            if path.exists():
                report.left_out["another file has its name"] += 1
            else:
                files.write(path, case)
                report.written.append((path, case))
    return report


def _new_cases(
    actor: Actor, run: Run, decided: QuerySet[Request], known: set[str], report: Report
) -> Iterator[Case]:
    wanted, record = set(decided.filter(run=run).values_list("pk", flat=True)), None
    for key, asked in (by_call := _by_call(run)).items():
        last = _deciding(asked)
        # An edit that no worker has checked may yet be refused.
        if last.pk not in wanted or (last.stale and last.status == RequestStatus.APPROVED):
            continue
        if run.erased_at:
            report.left_out["the run was erased"] += 1
        elif str(last.pk) in known:
            report.already_there += 1
        elif run.pruned_at:
            report.left_out["the run's journal was pruned"] += 1
        elif not CALL_KEY.fullmatch(key):
            report.left_out["code asked for it, and not a model's call"] += 1
        else:
            try:
                record = record or Record(actor, run)
                case = _case(record, key, by_call)
            except (TypeError, ValueError, LookupError):
                report.left_out["the run's journal holds a reply that only its agent's code can read"] += 1
            else:
                yield case


def _by_call(run: Run) -> dict[str, list[Request]]:
    asked = defaultdict(list)
    for request in run.requests.filter(_APPROVALS).order_by("created_at", "round"):
        place = CALL_KEY.fullmatch(request.step_key)
        asked[place["call"] if place else request.step_key].append(request)
    return asked


def _deciding(asked: list[Request]) -> Request:
    return next((each for each in asked if each.status == RequestStatus.DENIED), asked[-1])


def _case(record: Record, key: str, by_call: dict[str, list[Request]]) -> Case:
    asked, last = by_call[key], _deciding(by_call[key])
    if not (found := record.maker_of(key)):
        raise LookupError(key)
    run, (turn, call), fields = record.run, found, record.before(found[0])
    gates = [each for each in asked[: asked.index(last) + 1] if each.source == Source.GATE]
    edit = _edit(gates)
    is_hidden = not edit and any(each.version > 1 and masking.has_mask(each.arguments) for each in gates)
    if last.status == RequestStatus.DENIED:
        decision = "denied"
    else:
        decision = "edited" if edit or is_hidden else "approved"
        if is_hidden:
            fields["incomplete"] = "People changed a value that is masked, so the change cannot be seen."
    return Case(
        format=1,
        agent=run.agent,
        decision=decision,  # type: ignore[arg-type]
        call=Call(tool=call.tool, arguments=call.arguments),
        edit=edit,
        feedback=last.feedback,
        accepted=_approved_instead(record, turn, last),
        other_calls=list(_judged_beside(record, turn, key, by_call)),
        erased_turns=record.count_erased(turn),
        ignore=[name for name in call.arguments if name.lower() in _EXPLANATIONS and name not in edit],
        earlier_turns=record.earlier_turns(),
        input=run.input,
        context=run.context,
        on_behalf_of=run.on_behalf_of,
        at=turn.key,
        request=str(last.pk),
        run=str(run.pk),
        decided_at=f"{last.decided_at:%Y-%m-%dT%H:%M:%SZ}",
        **fields,
    )


def _approved_instead(record: Record, turn: Step, denied: Request) -> list[Call]:
    """After a denial, a model often tries again. What people then approved is the call that they wanted."""
    if denied.status != RequestStatus.DENIED:
        return []
    same = record.run.requests.filter(source=Source.GATE, tool=denied.tool, activity=denied.activity)
    later = same.filter(
        created_at__gt=denied.decided_at, step_key__startswith=turn.key.rpartition("/")[0] + "/a"
    )
    found = (
        later.filter(status=RequestStatus.APPROVED, automatic=False, stale=False)
        .order_by("created_at")
        .first()
    )
    # A call that differs in more is more likely the model's next job.
    if found is None or len(set(changed_names(denied.arguments, found.arguments)) - set(_EXPLANATIONS)) != 1:
        return []
    given = {name: value for name, value in found.arguments.items() if name not in found.left_out}
    return [Call(tool=found.call_name, arguments=given)]


def _judged_beside(record: Record, turn: Step, key: str, by_call: dict[str, list[Request]]) -> Iterator[Call]:
    """The turn's other calls that ran, or that have a case of their own."""
    for index, call in enumerate(record.calls_of(turn)):
        asked = by_call.get(other := f"{key.rpartition('.')[0]}.{index}", [])
        has_case = asked and _deciding(asked).status in _DECIDED and not _deciding(asked).automatic
        if other != key and (has_case or record.has_run(other)):
            yield Call(tool=call.tool, arguments=call.arguments)
            if has_case and (edit := _edit([each for each in asked if each.source == Source.GATE])):
                yield Call(tool=call.tool, arguments=call.arguments | edit)


def _edit(rounds: list[Request]) -> dict[str, Any]:
    """A call may be asked again, and edited each time."""
    if not any(each.original_arguments is not None for each in rounds):
        return {}
    first = rounds[0].arguments if rounds[0].original_arguments is None else rounds[0].original_arguments
    return {name: rounds[-1].arguments.get(name) for name in changed_names(first, rounds[-1].arguments)}


def _clean(folder: Path, report: Report) -> Iterator[str]:
    """Take what has been erased or masked since out of the folder's cases. Gives their requests' ids."""
    for path in files.find(folder):
        try:
            case = files.read(path)
        except BrokenCase as broken:
            report.broken.append(broken)
            continue
        runs = _runs([case.run, *(turn.run for turn in case.earlier_turns)])
        erased = {run_id for run_id, run in runs.items() if run.erased_at}
        if case.run in erased:
            path.unlink()
            report.removed.append(path)
            continue
        clean = case.model_dump(exclude={"run", "request"})
        clean["earlier_turns"] = [turn for turn in clean["earlier_turns"] if turn["run"] not in erased]
        clean["erased_turns"] += len(case.earlier_turns) - len(clean["earlier_turns"])
        if run := runs.get(case.run):
            clean = _masked_again(clean, run)
        if (cleaned := Case(**clean, run=case.run, request=case.request)) != case:
            files.write(path, cleaned)
            report.cleaned.append(path)
        yield case.request


def _masked_again(fields: dict[str, Any], run: Run) -> dict[str, Any]:
    """A later turn of the conversation may have shown a value to be a secret."""
    content = ("call", "edit", "feedback", "earlier_turns", "input", "context", "on_behalf_of")
    recorded = ("accepted", "other_calls", "model_turns", "code_results", "changes")
    secrets = run_secrets.of(run).for_arguments
    return fields | masking.scrub({name: fields[name] for name in (*content, *recorded)}, secrets)


def _runs(ids: list[str]) -> dict[str, Run]:
    """A case may come from another console, or be written by hand."""
    valid = []
    for each in ids:
        with suppress(ValueError):
            valid.append(UUID(each))
    found = Run.objects.filter(pk__in=valid).only("erased_at", "secrets", "secret_marks", "credentials")
    return {str(run.pk): run for run in found}
