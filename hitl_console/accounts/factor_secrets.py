"""Moving the secrets of authenticator apps and recovery codes to a new data key."""

from allauth.mfa.models import Authenticator

from hitl_console.base import encryption
from hitl_console.base.db import transaction

# Where allauth keeps each type's secret. Of a passkey, only the public key is stored.
_SECRETS = {Authenticator.Type.TOTP: "secret", Authenticator.Type.RECOVERY_CODES: "seed"}


def reencrypt_secrets() -> int:
    """Encrypt with the first key each secret that is plain or under another. Returns how many changed."""
    return sum(_encrypt_again(each.pk) for each in Authenticator.objects.filter(type__in=_SECRETS))


def are_under(key_id: str) -> list[bool]:
    """For each secret, whether this key encrypts it."""
    holders = Authenticator.objects.filter(type__in=_SECRETS)
    return [each.data[_SECRETS[each.type]].startswith(encryption.start_for(key_id)) for each in holders]


def _encrypt_again(authenticator_id: int) -> bool:
    with transaction():
        # Locked, or this could write back a recovery code that was used meanwhile.
        stored = Authenticator.objects.select_for_update().filter(pk=authenticator_id).first()
        if stored is None:
            return False
        name = _SECRETS[stored.type]
        if stored.data[name].startswith(encryption.start_for(encryption.current_key_id())):
            return False
        stored.data[name] = encryption.encrypt(encryption.decrypt(stored.data[name]))
        stored.save(update_fields=["data"])
    return True
