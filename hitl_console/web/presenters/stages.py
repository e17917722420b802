"""A request's stages and votes, as its page lists them."""

from dataclasses import dataclass

from hitl_console.core.models import Kind, Request, RequestStatus, StageStatus, Vote
from hitl_console.core.requests import progress
from hitl_console.core.terms import Need


@dataclass(frozen=True)
class StageLine:
    need: Need
    voters: list[str]
    # The word that picks its badge's colour, and the badge's text. Empty if it has no badge.
    tone: str
    label: str


@dataclass(frozen=True)
class VoteLine:
    vote: Vote
    counts: bool
    teams: list[str]

    @property
    def label(self) -> str:
        return self.vote.action.replace("_", " ").capitalize()


def lines_of(request: Request, votes: list[Vote]) -> tuple[list[StageLine], list[VoteLine]]:
    standing = progress.bring_up_to_date(request, votes)
    needs, names = request.needs, {vote.user_id: vote.user.username for vote in votes}
    counted = {voter for stage in request.stages for voter in stage.voters or ()}
    stages = [
        StageLine(need, [names[each] for each in need.voters if each in names], *_badge(request, need))
        for need in needs
    ]

    def line(vote: Vote) -> VoteLine:
        is_dissent = request.is_pending and request.kind == Kind.RECOVERY
        counts = vote in standing and (vote.user_id in counted or vote.action == "deny" or is_dissent)
        return VoteLine(
            vote, counts, progress.teams_counted_for(request, vote) if counts and needs[1:] else []
        )

    return stages, list(map(line, votes))


def _badge(request: Request, need: Need) -> tuple[str, str]:
    if request.automatic:
        return "", ""
    if need.is_met:
        return "approved", "Done"
    if all(stage.status != StageStatus.OPEN for stage in need.demands):
        return "", "Later" if request.status == RequestStatus.PENDING else "Not reached"
    return ("pending", "Now") if request.is_pending else ("", "Not done")
