"""How far a request has come, for people and programs to read."""

from hitl_console.core.models import Kind, Request, StageStatus, Vote
from hitl_console.core.requests import counting, stages
from hitl_console.core.terms import Demand, in_words, needs_of


def bring_up_to_date(request: Request, votes: list[Vote]) -> list[Vote]:
    """Give the stages, in memory only, what the votes come to now. Returns the votes that still stand."""
    votes = [vote for vote in votes if not vote.void]
    if not (request.is_pending and votes):
        for stage in request.stages:
            if stage.voters is None:
                stage.voters = [vote.user_id for vote in votes if vote.action != "deny"]
        return votes
    count = counting.leading(request, votes)
    counting.note_voters(request, count)
    stages.enter(request, count.statuses)
    if request.kind != Kind.RECOVERY:
        return count.votes
    sides = counting.sides(request, votes)
    return [vote for vote in votes if vote in (sides.get(vote.action, ()) if len(sides) > 1 else count.votes)]


def teams_counted_for(request: Request, vote: Vote) -> list[str]:
    theirs = (stage for stage in request.stages if vote.user_id in (stage.voters or ()))
    return list(dict.fromkeys(team for stage in theirs for team in request.deciding_teams(stage)))


def still_needed(request: Request, *, only_now: bool = False) -> str:
    """Such as "one person in leads, then 2 people in finance". Empty if every stage is complete."""
    unmet = [
        Demand(request.deciding_teams(stage), stage.min_approvals - len(stage.voters or ()), turn=stage.turn)
        for stage in request.stages
        if stage.status == StageStatus.OPEN or (stage.status == StageStatus.WAITING and not only_now)
    ]
    return in_words(needs_of(unmet)) if unmet else ""
