import json
from typing import Any

from django.db import models

from hitl_console.base import encryption
from hitl_console.base.values import dump_json, storable


class SafeText(models.TextField):
    """Text from a model or a tool, which may hold characters that a database refuses."""

    def get_prep_value(self, value: Any) -> Any:
        return None if value is None else storable(str(value))


class ExactJson(models.Field):
    """JSON kept as text: PostgreSQL's jsonb reorders keys, rewrites numbers and refuses NUL."""

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else dump_json(value)

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        # Most are empty, and a request has over a dozen.
        if value in ("{}", "[]"):
            return {} if value == "{}" else []
        return None if value is None else json.loads(value)


class Encrypted(models.Field):
    """Encrypted when it is saved. So no query can match it, unless it is empty."""

    def get_db_prep_save(self, value: Any, connection: Any) -> Any:
        stored = super().get_db_prep_save(value, connection)
        return encryption.encrypt(stored) if isinstance(stored, str) else stored


class EncryptedText(Encrypted, SafeText):
    def from_db_value(self, value: str | None, *_: Any) -> str | None:
        return value and encryption.decrypt(value)


class EncryptedJson(Encrypted, ExactJson):
    def from_db_value(self, value: str | None, *_: Any) -> Any:
        return super().from_db_value(value and encryption.decrypt(value))
