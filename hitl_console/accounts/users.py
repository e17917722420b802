"""Adding and changing users and teams."""

import logging
import re
from collections.abc import Iterable
from typing import Any

from django.conf import settings
from django.contrib.auth.password_validation import validate_password
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.dispatch import Signal

from hitl_console import hints
from hitl_console._shared.options import ADMINS_ONLY
from hitl_console.accounts import consent, policy, sessions
from hitl_console.accounts.actors import PROVIDER, SHELL, SYSTEM, Actor, actor_for, implied_roles
from hitl_console.accounts.consent import Proposed, subject_of
from hitl_console.accounts.models import Role, Team, User
from hitl_console.audit import log
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, Forbidden, Invalid, NotFound, invalid_field
from hitl_console.base.values import clean_name, normalized, storable

logger = logging.getLogger(__name__)

_LINK = "password link"
RESERVED_NAMES = (SYSTEM.name, SHELL.name)
# Sent with `user`, inside the transaction. It lets `core`, which this package cannot import, end assignments.
access_changed = Signal()
# `core` answers whether a rule goes by people's teams. Leaving one could then free someone from that rule.
teams_consulted = Signal()


class _LinkTokens(PasswordResetTokenGenerator):
    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        return f"{super()._make_hash_value(user, timestamp)}{user.link_number or ''}"


def find_user(name: str) -> User:
    user = User.objects.filter(username=storable(normalized(name))).first()
    if user is None:
        raise Invalid("unknown_user", f"There is no user {name!r}. Add one with `hitl-console user add`.")
    return user


def get_user(user_id: int) -> User:
    if user := User.objects.filter(pk=user_id).first():
        return user
    raise NotFound("user")


def active_admins() -> list[User]:
    return list(filter(is_admin, User.objects.all()))


def lock_user(user_id: int) -> User:
    """Inside a transaction. Take this before reading a user in order to change them."""
    if user := lock_everyone().get(user_id):
        return user
    raise NotFound("user")


def _first_link(author: Actor, user: User) -> str:
    return "" if user.has_usable_password() else issue_password_link(actor=author, user_id=user.pk)


@consent.guarded("add_user", consent.Secret(_LINK, _first_link))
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
        _check_password(password, user)
        user.set_password(password)
    with transaction():
        _require_unique(user, lock_everyone().values())
        user.save()
        user.teams.set([ensure_team(actor=actor, name=team) for team in teams])
        log.record("user.added", actor, {"user": user.username, **_access_of(user)})
        subject, remark = subject_of("people", "new", user.username), _who_gets_link(actor, user)
        proposed = Proposed(
            f"Add the person {user.username}", subject, {}, _described(user), remark, password
        )
        consent.review(actor, proposed)
    return user


@consent.guarded("change_user")
def change_user(
    *, actor: Actor, user_id: int, roles: Iterable[str], teams: Iterable[str], is_active: bool, email: str
) -> User:
    actor.require(Role.ADMIN, "Changing a user")
    with transaction():
        everyone = lock_everyone()
        if user_id not in everyone:
            raise NotFound("user")
        user = everyone[user_id]
        before, was_admin = _access_of(user), is_admin(user)
        user.roles, user.is_active, user.email = clean_roles(roles), is_active, _clean_email(email)
        if was_admin and not any(map(is_admin, everyone.values())):
            if actor != PROVIDER:
                raise Conflict("last_admin", f"{user.username} is the last admin. Make another admin first.")
            # Refusing would let someone who was removed at the provider stay an admin.
            logger.warning(
                "The provider's groups took the role from %s, the last admin. "
                "Restore the group, or run `hitl-console user add NAME --role admin`.",
                user.username,
            )
        _require_unique(user, everyone.values())
        user.save(update_fields=["roles", "is_active", "email"])
        user.teams.set([ensure_team(actor=actor, name=team) for team in teams])
        if (after := _access_of(user)) != before:
            if actor != PROVIDER:
                _require_unmanaged(user, before, after)
            subject, name = subject_of("people", user.pk), {"name": user.username}
            proposed = Proposed(f"Change the person {user.username}", subject, name | before, name | after)
            consent.review(actor, proposed, loosens=_loosens(before, after))
            log.record("user.changed", actor, {"user": user.username, "before": before, "after": after})
            access_changed.send(User, user=user)
            hints.user_changed(user.pk)
        if before["active"] and not is_active:
            # Their sessions and links would otherwise work again once they are reactivated.
            sessions.end_all(user)
            _void_links(user)
    return user


def follow_provider(*, actor: Actor, user: User, roles: list[str], teams: list[str]) -> User:
    """Set whichever of the two the provider's groups decide. The user must be locked."""
    wanted = {"roles": roles, "teams": teams}
    access: dict[str, Any] = _access_of(user) | {name: wanted[name] for name in policy.mapped_fields()}
    return change_user(actor=actor, user_id=user.pk, is_active=access.pop("active"), **access)


def set_password(*, actor: Actor, user: User, password: str) -> None:
    if actor.user_id != user.pk:
        actor.require(Role.ADMIN, "Setting another person's password")
        if consent.is_needed_by(actor):
            raise Forbidden("second_admin_required", "Ask for a password link instead.")
    _check_password(password, user)
    user.set_password(password)
    with transaction():
        user.save(update_fields=["password"])
        log.record("user.password_set", actor, {"user": user.username})
        hints.user_changed(user.pk)


def password_link(user: User) -> str:
    """Works until the password is set, the user signs in or a new link is issued: three days at most."""
    return f"{settings.HITL_BASE_URL}/welcome/{user.pk}/{_LinkTokens().make_token(user)}/"


@consent.guarded("issue_password_link", consent.Secret(_LINK, lambda _, link: link))
def issue_password_link(*, actor: Actor, user_id: int) -> str:
    """Whoever holds the link can become the user, so making one is on the record."""
    actor.require(Role.ADMIN, "Making a password link")
    # A link is a fresh sign-in, so a browser that was left open could otherwise approve at high risk.
    actor.require_recent_sign_in("Making a password link")
    user = get_user(user_id)
    if not user.is_active:
        raise Conflict("user_deactivated", f"{user.username} is deactivated.")
    if policy.is_managed(user):
        raise Conflict("user_managed", f"{user.username} signs in only with {settings.HITL_OIDC_NAME}.")
    with transaction():
        user = lock_user(user_id)
        summary, remark = f"Make a password link for {user.username}", _who_gets_link(actor, user)
        consent.review(
            actor, signing_in_change(user, summary, _LINK, "", "a new one", remark, user.link_number)
        )
        _void_links(user)
        log.record("user.password_link_made", actor, {"user": user.username})
    return password_link(user)


def user_of_link(user_id: int, token: str) -> User:
    user = User.objects.filter(pk=user_id, is_active=True).first()
    if user is None or not _LinkTokens().check_token(user, token):
        raise Forbidden("link_expired", "This link was used or has expired. Ask an admin for a new one.")
    if policy.is_managed(user):
        raise Forbidden("user_managed", f"This account signs in only with {settings.HITL_OIDC_NAME}.")
    return user


def use_password_link(*, user_id: int, token: str, password: str) -> User:
    with transaction():
        User.objects.select_for_update(no_key=True).filter(pk=user_id).first()
        user = user_of_link(user_id, token)
        set_password(actor=actor_for(user, "page"), user=user, password=password)
    return user


@consent.guarded("unlink_provider")
def unlink_provider(*, actor: Actor, user_id: int) -> None:
    """The next OIDC sign-in with the user's email address links them anew."""
    actor.require(Role.ADMIN, "Unlinking a user")
    with transaction():
        user = lock_user(user_id)
        if User.objects.filter(pk=user_id).exclude(oidc_subject=None).update(oidc_subject=None):
            summary = f"Unlink {user.username} from single sign-on"
            remark = "Whoever next signs in at the provider with their email address becomes them."
            consent.review(
                actor, signing_in_change(user, summary, "single sign-on", "linked", "unlinked", remark)
            )
            log.record("user.unlinked", actor, {"user": user.username, "subject": user.oidc_subject})
            if policy.is_managed(user):
                # The provider can no longer take back what its groups gave.
                follow_provider(actor=actor, user=user, roles=[], teams=[])
                sessions.end_all(user)


@consent.guarded("ensure_team")
def ensure_team(*, actor: Actor, name: str) -> Team:
    actor.require(Role.ADMIN, "Adding a team")
    if normalized(name) == ADMINS_ONLY:
        raise invalid_field("team", f"{ADMINS_ONLY} stands for admins alone. Give the team another name.")
    with transaction():
        team, created = Team.objects.get_or_create(name=clean_name(normalized(name), "team", required=True))
        if created:
            subject = subject_of("people", "teams", team.name)
            consent.review(actor, Proposed(f"Add the team {team.name}", subject, {}, {"team": team.name}))
            log.record("team.added", actor, {"team": team.name})
    return team


def delete_team(*, actor: Actor, team_id: int) -> Team:
    """Only an empty team can be deleted, so nobody's access changes.

    Rules and requests that name it are left for admins to change.
    """
    actor.require(Role.ADMIN, "Removing a team")
    with transaction():
        team = Team.objects.select_for_update().filter(pk=team_id).first()
        if team is None:
            raise NotFound("team")
        if team.members.exists():
            raise Conflict("team_in_use", f"The team {team.name} still has members. Take them out first.")
        team.delete()
        log.record("team.deleted", actor, {"team": team.name})
    return team


def clean_roles(roles: Iterable[str]) -> list[str]:
    wanted = {normalized(role) for role in roles}
    if unknown := wanted - set(Role.values):
        raise invalid_field(
            "roles", f"There is no role {min(unknown)!r}. Choose from {', '.join(Role.values)}."
        )
    return [role for role in Role.values if role in wanted]


def lock_everyone() -> dict[int, User]:
    """Without this, two admins could each remove the other, or both add one name."""
    locked = User.objects.select_for_update(no_key=True).order_by("pk")
    # A query that waited for its locks does not see rows that were added meanwhile.
    list(locked.values_list("pk"))
    return {user.pk: user for user in locked}


def signing_in_change(
    locked: User, summary: str, what: str, before: str, after: str, remark: str = "", unseen: Any = None
) -> Proposed:
    """A change to one way in which someone signs in, shown beside the rights that are at stake."""
    person, subject = _described(locked), subject_of("people", locked.pk, what)
    unseen = [locked.oidc_subject, unseen]
    return Proposed(summary, subject, person | {what: before}, person | {what: after}, remark, unseen)


def _who_gets_link(author: Actor, user: User) -> str:
    return f"{author.name} gets a password link, and whoever uses it sets the password of {user.username}."


def _loosens(before: dict[str, Any], after: dict[str, Any]) -> bool:
    """An email address decides who signs in as this person, and whose requests they may not approve."""
    teams_before, teams = set(before["teams"]), set(after["teams"])
    return (
        (after["active"] and not before["active"])
        or after["email"] != before["email"]
        or not implied_roles(after["roles"]) <= implied_roles(before["roles"])
        or not teams <= teams_before
        or (teams != teams_before and any(answer for _, answer in teams_consulted.send(User)))
    )


def _described(user: User) -> dict[str, Any]:
    return {"name": user.username, **_access_of(user)}


def _void_links(locked: User) -> None:
    locked.link_number += 1
    locked.save(update_fields=["link_number"])


def _require_unmanaged(user: User, before: dict[str, Any], after: dict[str, Any]) -> None:
    for name in policy.managed_fields(user):
        if before[name] != after[name]:
            message = f"The {name} of {user.username} follow their groups at the provider. Change them there."
            raise Conflict("user_managed", message, fields={name: message})


def _require_unique(user: User, everyone: Iterable[User]) -> None:
    others = [other for other in everyone if other is not user]
    if any(other.username == user.username for other in others):
        message = f"The user {user.username} already exists."
        raise Conflict("user_exists", message, fields={"name": message})
    for other in others:
        if user.email and other.email == user.email:
            message = f"{other.username} already has the address {user.email}."
            raise Conflict("email_taken", message, fields={"email": message})


def is_admin(user: User) -> bool:
    return user.is_active and Role.ADMIN in user.roles


def _access_of(user: User) -> dict[str, Any]:
    teams = [team.name for team in user.teams.all()]
    return {"roles": user.roles, "teams": teams, "active": user.is_active, "email": user.email}


def _clean_username(name: str) -> str:
    name = clean_name(normalized(name), "name", required=True)
    if not name.isprintable() or re.search(r"[\s:/]", name):
        raise invalid_field(
            "name", "A user's name cannot hold spaces, colons, slashes or invisible characters."
        )
    if name in RESERVED_NAMES:
        raise invalid_field(
            "name", f"The history uses the name {name!r} for the console itself. Pick another."
        )
    return name


def _clean_email(email: str) -> str:
    email = clean_name(email, "email").lower()
    try:
        if email:
            validate_email(email)
    except ValidationError:
        raise invalid_field("email", f"{email!r} is not an email address.") from None
    return email


def _check_password(password: str, user: User) -> None:
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise invalid_field("password", " ".join(error.messages)) from None
