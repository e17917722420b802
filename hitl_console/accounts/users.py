"""Adding and changing users and teams."""

import re
from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.contrib.auth.password_validation import validate_password
from django.contrib.auth.tokens import default_token_generator
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from hitl_console import hints
from hitl_console.accounts.actors import SHELL, SYSTEM, Actor
from hitl_console.accounts.models import Role, Team, User
from hitl_console.audit import log
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, Invalid, NotFound, invalid_field
from hitl_console.base.values import folded, storable, typed_name


def find_user(name: str) -> User:
    user = User.objects.filter(username=storable(folded(name))).first()
    if user is None:
        raise Invalid("unknown_user", f"There is no user {name!r}. Add one with `hitl-console user add`.")
    return user


def add_user(
    *,
    actor: Actor,
    name: str,
    roles: Iterable[str],
    teams: Iterable[str] = (),
    email: str = "",
    password: str | None = None,
) -> User:
    actor.require(Role.ADMIN, "Adding a user")
    user = User(username=_clean_username(name), email=_clean_email(email), roles=clean_roles(roles))
    if password is None:
        user.set_unusable_password()
    else:
        _check_password(password)
        user.set_password(password)
    with transaction():
        if User.objects.filter(username=user.username).exists():
            message = f"The user {user.username} already exists."
            raise Conflict("user_exists", message, fields={"name": message})
        user.save()
        user.teams.set([ensure_team(actor=actor, name=team) for team in teams])
        log.record("user.added", actor, {"user": user.username, **_access_of(user)})
    return user


def change_user(
    *, actor: Actor, user_id: int, roles: Iterable[str], teams: Iterable[str], is_active: bool, email: str
) -> User:
    actor.require(Role.ADMIN, "Changing a user")
    with transaction():
        # Every user is locked, or two admins could each remove the other.
        everyone = {user.pk: user for user in User.objects.select_for_update(no_key=True).order_by("pk")}
        if user_id not in everyone:
            raise NotFound("user")
        user = everyone[user_id]
        before, was_admin = _access_of(user), _is_admin(user)
        user.roles, user.is_active, user.email = clean_roles(roles), is_active, _clean_email(email)
        if was_admin and not any(map(_is_admin, everyone.values())):
            raise Conflict("last_admin", f"{user.username} is the last admin. Make another admin first.")
        user.save(update_fields=["roles", "is_active", "email"])
        user.teams.set([ensure_team(actor=actor, name=team) for team in teams])
        if (after := _access_of(user)) != before:
            log.record("user.changed", actor, {"user": user.username, "before": before, "after": after})
            hints.user_changed(user.pk)
    return user


def set_password(*, actor: Actor, user: User, password: str) -> None:
    if actor.user_id != user.pk:
        actor.require(Role.ADMIN, "Setting another person's password")
    _check_password(password)
    user.set_password(password)
    with transaction():
        user.save(update_fields=["password"])
        log.record("user.password_set", actor, {"user": user.username})
        hints.user_changed(user.pk)


def password_link(user: User) -> str:
    """Works until the password is set or the user signs in, and for three days at most."""
    return f"{settings.HITL_BASE_URL}/welcome/{user.pk}/{default_token_generator.make_token(user)}/"


def ensure_team(*, actor: Actor, name: str) -> Team:
    actor.require(Role.ADMIN, "Adding a team")
    with transaction():
        team, created = Team.objects.get_or_create(name=typed_name(folded(name), "team", required=True))
        if created:
            log.record("team.added", actor, {"team": team.name})
    return team


def clean_roles(roles: Iterable[str]) -> list[str]:
    wanted = {folded(role) for role in roles}
    if unknown := wanted - set(Role.values):
        raise invalid_field(
            "roles", f"There is no role {min(unknown)!r}. Choose from {', '.join(Role.values)}."
        )
    return [role for role in Role.values if role in wanted]


def _is_admin(user: User) -> bool:
    return user.is_active and Role.ADMIN in user.roles


def _access_of(user: User) -> dict[str, Any]:
    teams = [team.name for team in user.teams.all()]
    return {"roles": user.roles, "teams": teams, "active": user.is_active, "email": user.email}


def _clean_username(name: str) -> str:
    name = typed_name(folded(name), "name", required=True)
    if not name.isprintable() or re.search(r"[\s:/]", name):
        raise invalid_field(
            "name", "A user's name cannot hold spaces, colons, slashes or invisible characters."
        )
    if name in (SYSTEM.name, SHELL.name):
        raise invalid_field(
            "name", f"The history uses the name {name!r} for the console itself. Pick another."
        )
    return name


def _clean_email(email: str) -> str:
    email = typed_name(email, "email").lower()
    try:
        if email:
            validate_email(email)
    except ValidationError:
        raise invalid_field("email", f"{email!r} is not an email address.") from None
    return email


def _check_password(password: str) -> None:
    try:
        validate_password(password)
    except ValidationError as error:
        raise invalid_field("password", " ".join(error.messages)) from None
