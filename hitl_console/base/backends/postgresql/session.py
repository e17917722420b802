"""Writing statements out for one connection, and preparing those that it sends again and again.

PostgreSQL takes longer to parse and plan our short statements than to run them. psycopg's own prepared
statements need a message each, so these are SQL's, which share one.
"""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import count
from typing import Any
from uuid import UUID

from psycopg.adapt import Transformer

from hitl_console.base.backends.isolation import Reusable, Statement

_MOST_PREPARED = 150
_MOST_COUNTED = 1000
# A value of any other type might not fit the type that PostgreSQL infers for its place.
_FITTING = (str, type(None), bool, UUID, datetime, timedelta)
_TABLE = re.compile(r'(?:FROM|INTO|UPDATE) "?(\w+)')


class Session:
    def __init__(self, connection: Any, *, may_prepare: bool) -> None:
        # Kept, as it remembers how to write each type.
        self._transformer, self._may_prepare = Transformer(connection), may_prepare
        self._names: dict[str, str] = {}
        self._uses: Counter[str] = Counter()
        self._numbers = count(1)

    def compose(self, batch: Sequence[Statement]) -> tuple[str, dict[str, str]]:
        """The message, and what it prepares. Pass that to `note_prepared` if the message succeeds."""
        parts, new = [], dict[str, str]()
        for text, values in batch:
            name = None
            if self._may_prepare and type(text) is Reusable and all(map(_fits, values)):
                name = self._names.get(text) or new.get(text)
                if not name and self._is_worth_preparing(text):
                    name = new[text] = self._name_for(text)
                    parts.append(f"PREPARE {name} AS {text % tuple(f'${n + 1}' for n in range(len(values)))}")
            literals = tuple(map(self._quote, values))
            arguments = f"({', '.join(literals)})" if name and literals else ""
            parts.append(f"EXECUTE {name}{arguments}" if name else text % literals)
        return "; ".join(parts), new

    def note_prepared(self, new: dict[str, str]) -> None:
        self._names |= new

    def _is_worth_preparing(self, text: str) -> bool:
        if len(self._uses) > _MOST_COUNTED:
            self._uses.clear()
        self._uses[text] += 1
        return self._uses[text] > 1 and len(self._names) < _MOST_PREPARED

    def _name_for(self, text: str) -> str:
        """Readable in PostgreSQL's logs. Always new, as a message that failed may have used the last."""
        return f'"{next(self._numbers)} {text.split()[0]} {_TABLE.findall(text)[0]}"'

    def _quote(self, value: Any) -> str:
        if value is None:
            return "NULL"
        return (
            f"'{value.hex}'::uuid"
            if type(value) is UUID
            else str(self._transformer.as_literal(value), "utf-8")
        )


def _fits(value: Any) -> bool:
    return isinstance(value, _FITTING) or (type(value) is int and abs(value) < 2**31)
