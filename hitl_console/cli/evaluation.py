"""Running a folder of cases side by side, for `eval`."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path

from hitl_console.core import masking
from hitl_console.griptape.agents.loading import Loaded
from hitl_console.griptape.cases import files, verdicts
from hitl_console.griptape.cases.files import BrokenCase, Case
from hitl_console.griptape.cases.verdicts import Verdict

STATUSES = ("passed", "failed", "changed", "could not run", "skipped")
PASSED, FAILED, CHANGED, CANNOT_RUN, SKIPPED = STATUSES
_BY_OUTCOME = {"repeats": FAILED, "cannot_run": CANNOT_RUN, "skipped": SKIPPED}

Cases = dict[str, Case | BrokenCase]


@dataclass(frozen=True)
class Result:
    name: str
    case: Case | None
    verdict: Verdict
    seconds: float = 0

    @property
    def agent(self) -> str:
        return self.case.agent if self.case else ""

    @property
    def status(self) -> str:
        return PASSED if self.verdict.passed else _BY_OUTCOME.get(self.verdict.outcome, CHANGED)

    @property
    def details(self) -> list[str]:
        case, verdict = self.case, self.verdict
        if case is None or self.status in (CANNOT_RUN, SKIPPED):
            return []
        lines = [
            ("Then", str(case.call)),
            ("Edit", files.spelled(case.edit)),
            ("Feedback", case.feedback),
            ("Ignored", ", ".join(case.ignore)),
            *(("Now", str(call)) for call in verdict.calls),
            ("Now", not verdict.calls and f"no call. It says: {verdict.text}"),
        ]
        return [f"{label + ':':<10}{text}" for label, text in lines if text]


def accept(result: Result) -> Result:
    """Have the case pass with today's new calls, now and from now on."""
    if not (result.case and (new := result.verdict.new_calls)):
        return result
    files.write(Path(result.name), result.case.model_copy(update={"accepted": [*result.case.accepted, *new]}))
    told = "Its new calls are now in the file's `accepted`."
    return replace(result, verdict=replace(result.verdict, message=told, passed=True, new_calls=[]))


def read_cases(place: Path, agent: str) -> Cases:
    """By name. A broken file is always among them, as nobody knows its agent."""
    found: Cases = {}
    for path in files.find(place):
        try:
            case = files.read(path)
        except BrokenCase as broken:
            found[str(path)] = broken
        else:
            if not agent or case.agent.lower() == agent.lower():
                found[str(path)] = case
    return found


def run(cases: Cases, loaded: Loaded, jobs: int) -> Iterator[Result]:
    """Gives each result as it comes."""
    pool = ThreadPoolExecutor(jobs)
    try:
        started = [pool.submit(_result, name, case, loaded) for name, case in cases.items()]
        yield from (job.result() for job in as_completed(started))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _result(name: str, case: Case | BrokenCase, loaded: Loaded) -> Result:
    if isinstance(case, BrokenCase):
        return Result(name, None, Verdict("cannot_run", f"The file is broken: {case.cause}"))
    began = time.monotonic()
    if agent := next(
        (each for each in loaded.agents.values() if each.name.lower() == case.agent.lower()), None
    ):
        verdict = verdicts.judge(case, agent)
    elif case.skip:
        verdict = Verdict("skipped", case.skip)
    else:
        known = f"These are: {', '.join(loaded.agents)}." if loaded.agents else ""
        why = " ".join(filter(None, [f"No agent {case.agent!r} is registered.", known, *loaded.errors]))
        verdict = Verdict("cannot_run", masking.scrub_output(why))
    return Result(name, case, verdict, time.monotonic() - began)
