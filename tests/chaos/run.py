"""Keep runs in flight while faults are played, let everything settle, then judge."""

import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from unittest import mock

from hitl_console.accounts.actors import SHELL
from hitl_console.audit import sealing
from hitl_console.core import rules
from hitl_console.core.models import Request, Run
from tests.chaos.crowd import Crowd
from tests.chaos.faults import SKEWS, Faults
from tests.chaos.people import BUDGET, People
from tests.chaos.verdict import PROMISES
from tests.support import databases, ledger
from tests.support.cast import Cast
from tests.support.link import Link
from tests.support.servers import Postgres
from tests.support.stack import ROOT, Stack

RUNS_PER_FAULT = 15
HELD = 12
STUCK_AFTER_SECONDS = 90


@dataclass
class Report:
    happened: dict[str, int]
    broken: dict[str, list[str]]


def run_chaos(seed, runs, folder, runs_per_fault=RUNS_PER_FAULT, *, on_sqlite=False, held=HELD):
    with ExitStack() as cleanup:
        variables = {ledger.VARIABLE: str(folder / "ledger.jsonl"), "PYTHONPATH": str(ROOT)}
        cleanup.enter_context(mock.patch.dict(os.environ, variables))
        postgres = None if on_sqlite else cleanup.enter_context(Postgres(durable=True))
        url = postgres.create_database("chaos") if postgres else f"sqlite:///{folder}/db.sqlite3"
        cleanup.enter_context(databases.migrated(url))
        _add_rules()
        links = [cleanup.enter_context(Link(url)) for _ in SKEWS if postgres]
        faults = Faults(seed, cleanup.enter_context(Stack(url, folder)), postgres, links)
        with People(seed, Cast(), faults.urls) as people, ThreadPoolExecutor() as background:
            faults.people, faults.crowd = people, Crowd(seed, people, held)
            # Each fault gets its own fresh runs, so it meets some on a machine of any speed.
            for first in range(0, runs, runs_per_fault):
                starting = background.submit(people.start_runs, range(runs)[first : first + runs_per_fault])
                faults.play_next()
                starting.result()
            faults.wait_for_thaws()
            people.inbox_filter = ""
            _wait_while_runs_end()
        return _judge(people, faults)


def _add_rules():
    """By condition, as the tool's name changes with each deploy."""
    limit = {"sum": "args.amount", "per": "context.customer", "max": BUDGET, "window": 86400}
    for name, effect, terms in (
        ("pay_in_stages", "require", {"stages": [{}, {"team": "finance"}]}),
        ("pay_within_budget", "allow", {"limits": [limit]}),
    ):
        condition = f'context.order_kinds[args.order] == "{name}"'
        spec = rules.RuleSpec(name, effect, agent="bank", condition=condition, **terms)
        rules.create_rule(actor=SHELL, spec=spec)


def _wait_while_runs_end():
    fewest, progressed_at = math.inf, time.monotonic()
    while fewest and time.monotonic() - progressed_at < STUCK_AFTER_SECONDS:
        time.sleep(0.2)
        if (active := Run.objects.filter(finished_at=None).count()) < fewest:
            fewest, progressed_at = active, time.monotonic()


def _judge(people, faults):
    actions = ledger.read("action")
    broken = {promise: list(check(actions, people)) for promise, check in PROMISES.items()}
    broken["No process died by itself"] = [f"process {process.pid}" for process in faults.died_unasked()]
    if faults.done["postgres outage"]:
        broken["No lease lost to an outage of the database"] = faults.leases_lost
    broken["No agent starved by another"] = faults.starved
    expired = Request.objects.filter(status="expired")
    broken["No deadline moved by a worker's clock"] = [f"request {each.pk} expired" for each in expired]
    happened = {
        "runs": len(people.runs),
        "actions": len(actions),
        "votes acknowledged": sum(vote.status == 200 for vote in people.votes),
        "votes that lost a race": sum(vote.status == 409 for vote in people.votes),
        "votes with no reply": sum(vote.status is None for vote in people.votes),
        "runs taken from a worker": sealing.events().filter(kind="run.reclaimed").count(),
        "approved within a budget": Request.objects.filter(automatic=True).count(),
        "held by a budget": Request.objects.filter(rules__contains="would pass the limit").count(),
        "later stages opened": sealing.events().filter(kind="request.stage_opened").count(),
        "runs held at once, inside a tool": faults.crowd.most_held,
        "tools entered again": sealing.events().filter(kind="run.tool_reentered").count(),
        "recovery requests": Request.objects.filter(kind="recovery").count(),
        "actions run again": len(actions) - len({action["order"] for action in actions}),
        **faults.done,
        "stalls that began at their message": faults.stalls_on_target,
    }
    return Report(happened, broken)
