"""Adding, removing, requiring and resetting second factors. allauth stores and checks them.

A worker beside a Django project has no allauth, so it must not import this. It reads `policy` instead.
"""

from typing import Any

from allauth.mfa.models import Authenticator
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP
from allauth.mfa.webauthn.internal.auth import WebAuthn
from django.db.models import QuerySet
from django.http import HttpRequest

from hitl_console import hints
from hitl_console.accounts import attempts, consent, policy, sessions, sign_in, users
from hitl_console.accounts.actors import Actor, actor_for
from hitl_console.accounts.models import Role, User
from hitl_console.audit import log
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, Forbidden, NotFound
from hitl_console.base.values import clean_name

PASSKEY, APP, CODES = Authenticator.Type.WEBAUTHN, Authenticator.Type.TOTP, Authenticator.Type.RECOVERY_CODES
NAMES = {PASSKEY: "passkey", APP: "authenticator app", CODES: "recovery code"}


def factors_of(user: User) -> QuerySet[Authenticator]:
    """Passkeys and the authenticator app. Recovery codes only stand in for these."""
    return Authenticator.objects.filter(user=user).exclude(type=CODES).order_by("pk")


def codes_left(user: User) -> int:
    stored = Authenticator.objects.filter(user=user, type=CODES).first()
    return len(stored.wrap().get_unused_codes()) if stored else 0


def add_passkey(request: HttpRequest, *, name: str, credential: dict[str, Any]) -> list[str]:
    """Returns the recovery codes, if this is the first factor."""
    name = clean_name(name, "name")
    with transaction():
        user = _lock_own_user(request)
        return _added(request, user, WebAuthn.add(user, name, credential).instance)


def add_app(request: HttpRequest, *, secret: str, code: str) -> list[str]:
    """Returns the recovery codes, if this is the first factor."""
    with transaction():
        user = _lock_own_user(request)
        if factors_of(user).filter(type=APP).exists():
            raise Conflict("app_exists", "You already have an authenticator app. Remove it first.")
        app = TOTP.activate(user, secret)
        # This uses the code up, so that whoever watched it being typed cannot sign in with it.
        app.validate_code(code)
        return _added(request, user, app.instance)


def remove(request: HttpRequest, *, factor_id: int) -> None:
    with transaction():
        user = _lock_own_user(request)
        held = {factor.pk: factor for factor in factors_of(user)}
        if factor_id not in held:
            raise NotFound("second factor")
        if len(held) == 1 and policy.needs_second_factor(user):
            message = "You must have a second factor. Add another before you remove this one."
            raise Conflict("last_factor", message)
        _record("user.second_factor_removed", user, held[factor_id])
        if len(held) == 1:
            _remove_all(user)
        else:
            held[factor_id].delete()


def renew_codes(request: HttpRequest) -> list[str]:
    with transaction():
        user = _lock_own_user(request)
        if not user.has_second_factor:
            raise Conflict("no_factor", "Recovery codes come with a passkey or an authenticator app.")
        return _new_codes(user)


@consent.guarded("require_second_factor")
def set_required(*, actor: Actor, user_id: int, required: bool) -> User:
    actor.require(Role.ADMIN, "Requiring a second factor")
    if not required:
        actor.require_recent_sign_in("Making a second factor optional")
    with transaction():
        user = users.lock_user(user_id)
        if user.second_factor_required != required:
            before, after = ("optional", "required") if required else ("required", "optional")
            summary = f"Make a second factor {after} for {user.username}"
            proposed = users.signing_in_change(user, summary, "second factor", before, after)
            consent.review(actor, proposed, loosens=not required)
            user.second_factor_required = required
            user.save(update_fields=["second_factor_required"])
            kind = "user.second_factor_required" if required else "user.second_factor_optional"
            log.record(kind, actor, {"user": user.username})
            hints.user_changed(user.pk)
    return user


@consent.guarded("reset_second_factor")
def reset(*, actor: Actor, user_id: int) -> User:
    actor.require(Role.ADMIN, "Resetting a second factor")
    actor.require_recent_sign_in("Resetting a second factor")
    with transaction():
        user = users.lock_user(user_id)
        if not user.has_second_factor:
            raise Conflict("no_factor", f"{user.username} has no second factor.")
        held = {factor.pk: NAMES[factor.type] for factor in factors_of(user)}
        removed, summary = list(held.values()), f"Reset the second factor of {user.username}"
        remark = "Their password alone then signs them in, and whoever does so first can add a factor."
        consent.review(
            actor, users.signing_in_change(user, summary, "factors", ", ".join(removed), "none", remark, held)
        )
        _remove_all(user)
        sessions.end_all(user)
        log.record("user.second_factor_reset", actor, {"user": user.username, "removed": removed})
    attempts.forget_wrong_codes(user)
    return user


def _lock_own_user(request: Any) -> User:
    user = users.lock_user(request.user.pk)
    # Under the lock: another browser may have added the first factor since this request began.
    if sessions.is_over(request.session, user) or not sign_in.may_change_factors(request, user):
        raise Forbidden("recent_sign_in_required", "Changing your second factor takes a recent sign-in.")
    return user


def _added(request: Any, user: User, factor: Authenticator) -> list[str]:
    _record("user.second_factor_added", user, factor)
    if user.has_second_factor:
        return []
    user.has_second_factor = request.user.has_second_factor = True
    user.save(update_fields=["has_second_factor"])
    request.session[sessions.GAVE_SECOND_FACTOR] = True
    sessions.end_all(user, keep=request.session.session_key)
    return _new_codes(user)


def _new_codes(user: User) -> list[str]:
    Authenticator.objects.filter(user=user, type=CODES).delete()
    log.record("user.recovery_codes_made", actor_for(user, "page"), {"user": user.username})
    return RecoveryCodes.activate(user).get_unused_codes()


def _remove_all(user: User) -> None:
    Authenticator.objects.filter(user=user).delete()
    user.has_second_factor = False
    user.save(update_fields=["has_second_factor"])


def _record(kind: str, user: User, factor: Authenticator) -> None:
    data = {"user": user.username, "factor": NAMES[factor.type], "called": factor.data.get("name", "")}
    log.record(kind, actor_for(user, "page"), data)
