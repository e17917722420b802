"""API tokens: shown once, stored hashed."""

import hashlib
import secrets
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import timedelta

from hitl_console import hints
from hitl_console.accounts import policy
from hitl_console.accounts.actors import Actor, actor_for, implied_roles, teams_of
from hitl_console.accounts.models import Role, Token, User
from hitl_console.accounts.users import clean_roles
from hitl_console.audit import log
from hitl_console.base import clock, sql
from hitl_console.base.db import transaction
from hitl_console.base.errors import Forbidden, NotFound, Problem, invalid_field
from hitl_console.base.values import check_duration, clean_name, normalized, storable

# `last_used_at` is updated at most this often, or every API call would be a write.
_LAST_USE_PRECISION = timedelta(minutes=1)


class Stopped(Problem):
    """The token is good, and works again once its owner has done what the message says."""

    status = 401


def create_token(
    *,
    actor: Actor,
    user: User,
    label: str = "",
    roles: Iterable[str] = (),
    agents: Collection[str] = (),
    expires_in: timedelta | None = None,
) -> str:
    # An admin who could make tokens for others could fill a quorum alone.
    if actor.user_id != user.pk and actor.via != "command":
        raise Forbidden("own_tokens_only", "You can make tokens only for yourself.")
    if not user.is_active:
        raise invalid_field("user", f"{user.username} is deactivated.")
    narrowed = clean_roles(roles)
    if agents:
        if set(narrowed) - {Role.REQUESTER}:
            raise invalid_field("agents", "A token for an agent has only the requester role.")
        narrowed = [Role.REQUESTER.value]
    if lacking := set(narrowed) - implied_roles(user.roles):
        raise invalid_field(
            "roles", f"{user.username} lacks the {min(lacking)} role; a token only narrows roles."
        )
    check_duration(expires_in, "expires_in")
    secret = f"hitl_{secrets.token_urlsafe(32)}"
    with transaction():
        token = Token.objects.create(
            user=user,
            label=clean_name(label, "label"),
            secret_hash=_hash(secret),
            roles=narrowed,
            agents=_clean_agents(agents) if agents else None,
            expires_at=clock.now() + expires_in if expires_in else None,
        )
        _record("token.created", actor, token)
    return secret


def revoke_token(*, actor: Actor, token_id: int) -> None:
    with transaction():
        token = Token.objects.select_for_update().filter(pk=token_id).first()
        if token is None or not (token.user_id == actor.user_id or actor.has(Role.ADMIN)):
            raise NotFound("token")
        if token.revoked_at is None:
            token.revoked_at = clock.now()
            token.save(update_fields=["revoked_at"])
            _record("token.revoked", actor, token)
            hints.user_changed(token.user_id)


def authenticate(secret: str) -> Actor | None:
    which = {"secret_hash": _hash(secret.strip())}
    found, teams = sql.read(
        sql.query(Token, secret_hash=which["secret_hash"], join="user"),
        teams_of(sql.ValuesOf(Token, "user_id", which)),
    )
    token = found[0] if found else None
    if token is None or not token.is_live or not token.user.is_active:
        return None
    if reason := why_stopped(token):
        raise Stopped(reason.code, f"This token is stopped: {reason.message}")
    now = clock.now()
    if token.last_used_at is None or now - token.last_used_at > _LAST_USE_PRECISION:
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    actor = actor_for(token.user, "token", narrowed_to=token.roles, with_teams=False)
    return replace(
        actor,
        teams=frozenset(team.name for team in teams),
        token_id=token.pk,
        agents=tuple(token.agents or ()),
    )


def why_stopped(token: Token) -> Forbidden | None:
    actor = actor_for(token.user, "token", narrowed_to=token.roles, with_teams=False)
    return policy.why_stopped(token.user, actor.roles)


def _clean_agents(agents: Collection[str]) -> list[str]:
    names: dict[str, str] = {}
    for name in filter(None, (clean_name(each, "agents") for each in agents)):
        names.setdefault(normalized(name), name)
    # Such as from a shell variable that is not set. It must not make a token for every agent.
    if not names:
        raise invalid_field("agents", "The agent's name is empty.")
    return list(names.values())


def _hash(secret: str) -> str:
    return hashlib.sha256(storable(secret).encode()).hexdigest()


def _record(kind: str, actor: Actor, token: Token) -> None:
    data = {
        "token": token.pk,
        "user": token.user.username,
        "label": token.label,
        "roles": token.roles,
        **({"agents": token.agents} if token.agents else {}),
        "expires_at": token.expires_at and token.expires_at.isoformat(),
    }
    log.record(kind, actor, data)
