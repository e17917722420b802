"""The promises, judged from the tools' ledger and the people's own record. Each check yields what broke.

The console's tables are read only to see whether they still hold what the console acknowledged.
"""

from collections import Counter, defaultdict
from itertools import permutations

from hitl_console.audit import sealing, verify
from hitl_console.cli import encrypting
from hitl_console.core.models import Budget, Request, Run, Vote
from hitl_console.core.rules import budgets
from tests.chaos.people import BUDGET, FINANCE, RUNS_PER_CUSTOMER
from tests.support import ledger


def unapproved_actions(actions, people):
    votes = _by_order(people.votes)
    for action in actions:
        order, amount = action["order"], action["amount"]
        approvers = {vote.person for vote in _approvals(votes, action)}
        if len(approvers) < _quorum(people, order) and people.activities[order] != "pay_within_budget":
            yield f"{order} ran for {amount}, approved by {sorted(approvers) or 'nobody'}"
        if any(vote.action == "deny" and vote.status == 200 for vote in votes[order]):
            yield f"{order} ran although it was denied"


def skipped_stages(actions, people):
    votes = _by_order(people.votes)
    for action in (each for each in actions if people.activities[each["order"]] == "pay_in_stages"):
        if not any(
            first.person != second.person and second.person in FINANCE and first.sent_at < second.replied_at
            for first, second in permutations(_approvals(votes, action), 2)
        ):
            yield f"{action['order']} ran with no approval by finance after someone else's"


def passed_limits(actions, people):
    votes, unasked = _by_order(people.votes), defaultdict(dict)
    for action in actions:
        if people.activities[action["order"]] == "pay_within_budget" and not _approvals(votes, action):
            customer = int(action["order"].partition("-")[0]) // RUNS_PER_CUSTOMER
            unasked[customer][action["order"]] = action["amount"]
    for customer, amounts in unasked.items():
        if sum(amounts.values()) > BUDGET:
            yield f"customer {customer} got {sum(amounts.values())} that nobody approved"

    taken = Counter()
    for request in Request.objects.filter(automatic=True).exclude(action__status="skipped"):
        taken[request.context["customer"]] += request.arguments["amount"]
    budgets.drop_lapsed()
    if (used := sorted(int(each.used) for each in Budget.objects.all())) != sorted(taken.values()):
        yield f"the budgets hold {used}, and the rule's approvals come to {sorted(taken.values())}"


def repeated_actions(actions, people):
    votes, keys = _by_order(people.votes), defaultdict(list)
    for action in actions:
        keys[action["order"]].append(action["key"])
    for order, used in keys.items():
        retries = _retries(votes[order], _quorum(people, order))
        if len(set(used)) > 1:
            yield f"{order} ran under {len(set(used))} idempotency keys"
        if len(used) > 1 + retries and people.activities[order] != "pay_idempotently":
            yield f"{order} ran {len(used)} times, with {retries} retries chosen"


def late_actions(actions, people):
    """People answer a recovery by what has happened so far. A lost worker that acts later makes them wrong.

    The count above cannot see it: a retry allows two actions, though nobody retries one that they saw happen.
    """
    times = defaultdict(list)
    for action in actions:
        times[action["order"]].append(action["at"])
    recoveries = _by_order(vote for vote in people.votes if vote.request["kind"] == "recovery")
    for order, votes in recoveries.items():
        first_votes = {}
        for vote in sorted(votes, key=lambda vote: vote.sent_at):
            first_votes.setdefault(vote.request["id"], vote.sent_at)
        for moment in first_votes.values():
            since = [vote for vote in votes if first_votes[vote.request["id"]] >= moment]
            ran, retries = sum(at > moment for at in times[order]), _retries(since, _quorum(people, order))
            if ran > retries:
                yield f"{order} ran {ran} times after a recovery was asked, with {retries} retries"


def needless_reentries(actions, people):
    causes = sealing.events().filter(kind__in=["run.reclaimed", "run.parked"])
    allowed = Counter(map(str, causes.values_list("run_id", flat=True)))
    for (run, order), times in Counter(
        (each["run"], each["order"]) for each in ledger.read("entered")
    ).items():
        if times > 1 + allowed[run]:
            yield f"{order} was entered {times} times, and its run left a worker {allowed[run]} times"


def lost_decisions(actions, people):
    acknowledged = [vote for vote in people.votes if vote.status == 200]
    stored = {
        (str(pk), *rest) for pk, *rest in Vote.objects.values_list("request", "user__username", "action")
    }
    for vote in acknowledged:
        if (vote.request["id"], vote.person, vote.action) not in stored:
            yield f"{vote.person}'s {vote.action} of {vote.order} is gone"

    deciding = [vote for vote in acknowledged if vote.reply["status"] != "pending"]
    winners = Counter(vote.request["id"] for vote in deciding)
    statuses = {str(pk): status for pk, status in Request.objects.values_list("pk", "status")}
    succeeded = {str(pk) for pk in Run.objects.filter(status="succeeded").values_list("pk", flat=True)}
    accounted_for = {action["order"] for action in actions} | {
        vote.order for vote in people.votes if vote.action.startswith("mark_") and vote.status in (200, None)
    }
    for vote in deciding:
        request, told = vote.request, vote.reply["status"]
        if winners[request["id"]] > 1:
            yield f"{vote.person} and another were both told that they decided {vote.order}"
        if statuses.get(request["id"]) != told:
            yield f"{vote.order} was {told}, and is now {statuses.get(request['id'])}"
        if told == "approved" and request["run_id"] in succeeded and vote.order not in accounted_for:
            yield f"{vote.order} was approved and never ran"


def stuck_runs(actions, people):
    runs = {str(run.pk): run for run in Run.objects.all()}
    for run_id in runs.keys() ^ set(people.runs.values()):
        yield f"run {run_id} is {'one that nobody was told of' if run_id in runs else 'gone'}"
    for run_id, run in runs.items():
        if not (run.status == "succeeded" or (run.status == "cancelled" and run_id in people.cancelled)):
            yield f"run {run_id} is {run.status}. {run.error or ''}"


def broken_audit(actions, people):
    if fault := verify.verify().fault:
        yield fault
    events = sealing.events().filter(kind="request.voted").values_list("request_id", "actor", "outcome")
    recorded = {(str(request), *rest) for request, *rest in events}
    for vote in people.votes:
        if vote.status == 200 and (vote.request["id"], vote.person, vote.action) not in recorded:
            yield f"{vote.person}'s {vote.action} of {vote.order} is not in the log"


def unencrypted_rows(actions, people):
    if plain := encrypting.count_pending():
        yield f"{plain} rows are not encrypted with the data key"


PROMISES = {
    "No action without approval": unapproved_actions,
    "No stage skipped or out of turn": skipped_stages,
    "No limit passed, and each amount counted once": passed_limits,
    "None twice unless a person chose to retry": repeated_actions,
    "None by a lost worker once a person is asked": late_actions,
    "No tool entered again unless its run left its worker": needless_reentries,
    "No acknowledged decision lost": lost_decisions,
    "No run stuck": stuck_runs,
    "The audit chain whole": broken_audit,
    "Everything raw encrypted": unencrypted_rows,
}


def _approvals(votes, action):
    """Those that may have counted before it ran."""
    return [
        vote
        for vote in votes[action["order"]]
        if vote.sent_at < action["at"]
        and vote.status in (200, None)
        and (vote.action, vote.amount) == ("approve", action["amount"])
    ]


def _retries(votes, quorum):
    retriers = defaultdict(set)
    for vote in votes:
        if vote.action == "retry" and vote.status in (200, None):
            retriers[vote.request["id"]].add(vote.person)
    return sum(len(persons) >= quorum for persons in retriers.values())


def _quorum(people, order):
    return 2 if people.activities[order] in ("pay_by_quorum", "pay_in_stages") else 1


def _by_order(votes):
    grouped = defaultdict(list)
    for vote in votes:
        grouped[vote.order].append(vote)
    return grouped
