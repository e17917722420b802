"""Encryption at rest. A text is stored as `$hitl-encrypted$<key id>$<Fernet token>`. Old ones are plain."""

from base64 import urlsafe_b64encode
from functools import cache

from cryptography.fernet import Fernet, InvalidToken
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.conf import settings
from django.db import DatabaseError

from hitl_console.base import environment

_MARK = "$hitl-encrypted$"
# These hide nothing. They are the commonest values, and queries compare columns with them.
EMPTY = ("", "{}", "[]")
# Up to version 0.4 a console could have no key. It listed this id, and put it on text that began with _MARK.
NO_KEY = ""
NEEDS_KEY = (
    "There is no data key, and the console stores nothing unencrypted. Make one with `openssl rand -hex 32`, "
    "set it as HITL_DATA_KEY for every web process, worker and command, and keep a copy away from the "
    "database. Then `hitl-console encrypt` encrypts what is stored already."
)
# For users, who should not learn of the server's files.
UNREADABLE = "The console cannot decrypt stored data. An admin must check HITL_DATA_KEY, and the log."


class Unreadable(DatabaseError):
    """This process lacks a data key that it needs. As a fault of the database, it never fails a run."""


def encrypt(text: str) -> str:
    if text in EMPTY:
        return text
    if not settings.HITL_DATA_KEYS:
        raise Unreadable(NEEDS_KEY)
    key_id, fernet = _key(settings.HITL_DATA_KEYS[0])
    return start_for(key_id) + fernet.encrypt(text.encode()).decode()


def decrypt(stored: str) -> str:
    if not stored.startswith(_MARK):
        return stored
    key_id, _, token = stored[len(_MARK) :].partition("$")
    if key_id == NO_KEY:
        return token
    if key_id not in (keys := _keys(*settings.HITL_DATA_KEYS)):
        reload_keys()
        keys = _keys(*settings.HITL_DATA_KEYS)
    if key_id not in keys:
        raise Unreadable(why_key_is_missing(key_id))
    try:
        return keys[key_id].decrypt(token).decode()
    except InvalidToken:
        raise Unreadable("An encrypted value in the database is damaged. Restore it from a backup.") from None


def start_for(key_id: str) -> str:
    """How each text that this key encrypted starts."""
    return f"{_MARK}{key_id}$"


def key_ids() -> list[str]:
    """The first encrypts."""
    return list(_keys(*settings.HITL_DATA_KEYS))


def current_key_id() -> str:
    return key_ids()[0]


def reload_keys() -> None:
    """The key file may gain a key while the console runs."""
    if file := settings.HITL_DATA_KEY_FILE:
        settings.HITL_DATA_KEYS = environment.saved_data_keys(file) or settings.HITL_DATA_KEYS


def why_key_is_missing(key_id: str) -> str:
    file, needed = settings.HITL_DATA_KEY_FILE, f"The database needs the data key {key_id}"
    if not file:
        return (
            f"{needed}, which HITL_DATA_KEY does not list. To change keys, list both: HITL_DATA_KEY=new,old. "
            "If a process was given that key by mistake and stored nothing, `hitl-console encrypt` drops it."
        )
    state = "does not hold it" if file.exists() else "is missing"
    return f"{needed}, but HITL_DATA_KEY is not set and {file} {state}. Set the one or restore the other."


@cache
def _keys(*secrets: str) -> dict[str, Fernet]:
    return dict(map(_key, secrets))


@cache
def _key(secret: str) -> tuple[str, Fernet]:
    def derived(purpose: bytes, length: int) -> bytes:
        return HKDF(SHA256(), length, salt=None, info=purpose).derive(secret.encode())

    fernet = Fernet(urlsafe_b64encode(derived(b"hitl data key", 32)))
    return derived(b"hitl data key id", 4).hex(), fernet
