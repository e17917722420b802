"""Who is acting, with what rights, and through what."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from hitl_console.accounts.models import Role, Team, User
from hitl_console.base import sql
from hitl_console.base.errors import Forbidden
from hitl_console.base.values import normalized


@dataclass(frozen=True)
class Actor:
    name: str
    via: str  # page, token, command, slack, rule or system
    user_id: int | None = None
    email: str = ""
    roles: frozenset[str] = frozenset()
    teams: frozenset[str] = frozenset()
    # True only in a browser, for one request at a time, soon after signing in.
    may_approve_high_risk: bool = False
    # The second admin, while a change that they approved is being made.
    approved_by: str = ""
    token_id: int | None = field(default=None, compare=False)
    # For an agent's token: it is only a requester, and only as these agents. Empty means no such limit.
    agents: tuple[str, ...] = ()

    def has(self, role: str) -> bool:
        return role in self.roles

    def require(self, role: str, doing: str) -> None:
        if not self.has(role):
            raise self.lacks(role, doing)

    def lacks(self, role: str, doing: str) -> Forbidden:
        if self.agents and role != Role.REQUESTER:
            return self.beyond_agents(f"{doing} takes the {role} role")
        return Forbidden("role_required", f"{doing} takes the {role} role.")

    def has_agent(self, agent: str) -> bool:
        return normalized(agent) in map(normalized, self.agents)

    def acting_as(self, agent: str, default: str = "") -> str:
        """The agent that a call is for, given the name that it sent, if any."""
        if not self.agents:
            return agent or default
        if not agent and len(self.agents) == 1:
            return self.agents[0]
        for own in self.agents:
            if normalized(own) == normalized(agent):
                return own
        raise self.beyond_agents(f"This call is for {agent[:100]!r}" if agent else "This call names no agent")

    def beyond_agents(self, because: str) -> Forbidden:
        names = " or ".join(map(repr, self.agents))
        return Forbidden("agent_not_allowed", f"{because}, and this token acts only as the agent {names}.")

    def require_recent_sign_in(self, doing: str) -> None:
        if not (self.may_approve_high_risk or self.via == SHELL.via):
            raise Forbidden("recent_sign_in_required", f"{doing} takes a recent sign-in.")


def implied_roles(roles: Iterable[str]) -> frozenset[str]:
    held = frozenset(roles)
    return frozenset(Role.values) if Role.ADMIN in held else held


def actor_for(
    user: User,
    via: str,
    *,
    may_approve_high_risk: bool = False,
    narrowed_to: Iterable[str] = (),
    with_teams: bool = True,
) -> Actor:
    roles = implied_roles(user.roles if user.is_active else ())
    return Actor(
        name=user.username,
        via=via,
        user_id=user.pk,
        email=user.email,
        roles=roles & (implied_roles(narrowed_to) or roles),
        teams=frozenset(team.name for team in _teams_of(user)) if with_teams else frozenset(),
        may_approve_high_risk=may_approve_high_risk,
    )


def _teams_of(user: User) -> Iterable[Team]:
    if "teams" in getattr(user, "_prefetched_objects_cache", ()):
        return user.teams.all()
    return sql.read(teams_of(user.pk))[0]


def teams_of(user_id: int | sql.ValuesOf) -> sql.Query[Team]:
    return sql.query(Team, id=sql.ValuesOf(User.teams.through, "team_id", {"user_id": user_id}))


SYSTEM = Actor("system", "system")
# Whoever can run commands can read the database and its keys, so is an admin.
SHELL = Actor("shell", "command", roles=frozenset(Role.values))
# Makes the changes that the provider's groups call for. No user's name can hold a space.
PROVIDER = Actor("single sign-on", SYSTEM.via, roles=frozenset(Role.values))
