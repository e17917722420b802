"""Which teams decide a request that names none: its route rules' teams, or else its agent's."""

from dataclasses import dataclass, field

from hitl_console._shared.options import ADMINS_ONLY
from hitl_console.base import sql
from hitl_console.core.models import Agent, Effect, Request, Rule
from hitl_console.core.rules import policy


@dataclass(frozen=True)
class Route:
    verdict: policy.Verdict = field(default_factory=policy.Verdict)
    agents_team: str = ""

    @property
    def teams(self) -> tuple[str, ...]:
        if self.verdict.matched:
            return tuple(dict.fromkeys(rule.team for rule in self.verdict.matched))
        return (ADMINS_ONLY,) if self.verdict.broken else tuple(filter(None, [self.agents_team]))


def agent_of(request: Request) -> sql.Query[Agent]:
    return sql.query(Agent, name__lower=request.agent.lower(), only="team")


def routes_among(rules: list[Rule], request: Request) -> list[Rule]:
    names = (request.agent, request.tool, request.activity)
    return [rule for rule in rules if rule.effect == Effect.ROUTE and policy.covers(rule, *names)]


def route_of(
    request: Request, in_force: list[Rule] | None = None, agents: list[Agent] | None = None
) -> Route:
    """`in_force` and `agents` are for a caller that has read them along with other rows."""
    if request.for_requester or request.is_change:
        return Route()
    if in_force is None or agents is None:
        in_force, agents = sql.read(policy.rules_in_force(None), agent_of(request))
    routes = routes_among(in_force, request)
    parsed = None if request.stale else request.raw_parsed
    verdict = policy.judge(routes, request.raw_arguments, policy.facts_of(request, routes), parsed)
    return Route(verdict, agents[0].team if agents else "")
