"""Counting votes. Each count starts afresh, as a voter may have lost access, or the terms have changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from hitl_console import hints
from hitl_console.accounts.actors import Actor, actor_for
from hitl_console.accounts.models import User
from hitl_console.base import sql
from hitl_console.base.errors import Conflict, Forbidden, Problem
from hitl_console.core import access
from hitl_console.core.locks import lock_request
from hitl_console.core.models import Kind, Request, RequestStatus, Stage, StageStatus, Vote
from hitl_console.core.requests import stages
from hitl_console.core.terms import Demand, in_words, needs_of

Ballot = tuple[Vote, Actor]


@dataclass(frozen=True)
class Count:
    votes: list[Vote]  # those that count for a stage
    statuses: list[str]  # of each stage
    lacking: list[int]  # the votes that each still takes
    by_stage: list[list[Vote]]  # the votes that count for each

    @property
    def is_complete(self) -> bool:
        return set(self.statuses) == {StageStatus.COMPLETE}


def count(request: Request, action: str, votes: list[Vote] | None = None) -> Count:
    """`votes` is the result of `votes_on`, for a caller that has read it along with other rows."""
    return tally(request, ballots_for(request, action, cast_votes(request) if votes is None else votes))


def leading(request: Request, votes: list[Vote]) -> Count:
    """The count that has come furthest. Only on a recovery can the votes be for different actions."""
    actions = dict.fromkeys(vote.action for vote in votes) or [""]
    return max((count(request, action, votes) for action in actions), key=lambda each: len(each.votes))


def sides(request: Request, votes: list[Vote]) -> dict[str, list[Vote]]:
    """By action, the votes of those who may still decide. More than one side is a conflict."""
    found: dict[str, list[Vote]] = {}
    for action in dict.fromkeys(vote.action for vote in votes):
        for vote, voter in ballots_for(request, action, votes):
            if access.refusal(voter, request, action) is None:
                found.setdefault(action, []).append(vote)
    return found


def conflict_in(request: Request) -> dict[str, list[Vote]]:
    """The sides, if people disagree on a pending recovery."""
    if request.kind == Kind.RECOVERY and request.is_pending and request.takes_several:
        found = sides(request, cast_votes(request))
        return found if len(found) > 1 else {}
    return {}


def tally(request: Request, ballots: Sequence[Ballot]) -> Count:
    """In the order of voting, each vote counts for every open stage that its voter may decide."""
    lacking = [stage.min_approvals for stage in request.stages]
    counted: list[Vote] = []
    by_stage: list[list[Vote]] = [[] for _ in lacking]
    for vote, voter in ballots:
        theirs = stages_for(
            request, Count(counted, _statuses(request, lacking), lacking, by_stage), voter, vote.action
        )
        for stage in theirs:
            lacking[stage.position] -= 1
            by_stage[stage.position].append(vote)
        counted += [vote] * bool(theirs)
    return Count(counted, _statuses(request, lacking), lacking, by_stage)


def still_needed(request: Request, count: Count) -> str:
    """Such as "one person in finance and 2 people in legal"."""
    unmet = [
        Demand(request.deciding_teams(stage), lacking, turn=stage.turn)
        for stage, lacking in zip(request.stages, count.lacking, strict=True)
        if lacking
    ]
    return in_words(needs_of(unmet))


def why_useless(request: Request, count: Count, actor: Actor, action: str) -> Problem | None:
    """Why a vote by this actor, who may decide the request, would add nothing to the count."""
    # After a reassignment the earlier votes may be enough. Someone must still press the button.
    if count.is_complete:
        return None
    if any(vote.user_id == actor.user_id for vote in count.votes):
        return Conflict("already_voted", "You have already voted. This request needs another person's vote.")
    if not stages_for(request, count, actor, action):
        needs = still_needed(request, count)
        return Forbidden("team_required", f"It is not your team's turn. This request now needs {needs}.")
    return None


def stages_for(request: Request, count: Count, voter: Actor, action: str) -> list[Stage]:
    """The open stages that this vote would count for."""
    opened = [stage for stage in request.stages if count.statuses[stage.position] != StageStatus.WAITING]
    return [
        stage
        for stage in opened
        if count.lacking[stage.position]
        and access.refusal(voter, request, action, stage.deciding_teams(opened)) is None
    ]


def count_again(request: Request) -> None:
    """After a change of terms, store the stages with the states that the votes now give them."""
    store(request, leading(request, cast_votes(request)))


def store(request: Request, count: Count) -> None:
    note_voters(request, count)
    stages.set_statuses(request, count.statuses)


def note_voters(request: Request, count: Count) -> None:
    """Saves nothing."""
    for stage, votes in zip(request.stages, count.by_stage, strict=True):
        stage.voters = [vote.user_id for vote in votes]


def count_again_for(user: User) -> list[Request]:
    """In the transaction that changes their access, so that a stage which loses a vote opens at once."""
    voted_on = Request.objects.filter(status=RequestStatus.PENDING, votes__user=user, votes__void=False)
    locked = map(lock_request, list(voted_on.order_by("created_at").values_list("pk", flat=True)))
    pending = [request for request in locked if request.is_pending]
    for request in pending:
        count_again(request)
        hints.request_changed(request.pk)
    return pending


def ballots_for(request: Request, action: str, votes: list[Vote]) -> list[Ballot]:
    """Each vote for `action`, with its voter's rights as they are now."""

    def voter(vote: Vote) -> Actor:
        high_risk, with_teams = vote.may_approve_high_risk, bool(request.teams)
        return actor_for(vote.user, vote.via, may_approve_high_risk=high_risk, with_teams=with_teams)

    return [(vote, voter(vote)) for vote in votes if vote.action == action]


def votes_on(request_id: UUID) -> sql.Query[Vote]:
    """The request's votes that no edit has voided, each with its user loaded."""
    return sql.query(Vote, request_id=request_id, void=False, order_by="id", join="user")


def cast_votes(request: Request) -> list[Vote]:
    return sql.read(votes_on(request.pk))[0]


def _statuses(request: Request, lacking: list[int]) -> list[str]:
    unmet = [stage for stage in request.stages if lacking[stage.position]]
    return [
        StageStatus.WAITING
        if any(stages.is_before(other, stage) for other in unmet)
        else (StageStatus.OPEN if lacking[stage.position] else StageStatus.COMPLETE)
        for stage in request.stages
    ]
