"""Lists in a form, whose rows people add and remove. Render one with admin/parts/rows.html.

A row's inputs have names such as `limits-0-max`, and its errors have paths such as `limits.0.max`.
"""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django import forms
from django.http import QueryDict

from hitl_console.web.forms.base import Form
from hitl_console.web.forms.changes import ChangeForm


class RowsField(forms.Field):
    """Its value is what was typed in every row, as JSON, so a `ChangeForm` compares whole lists."""

    def __init__(self, row: type[Form], *, label: str, most: int, first: int = 0) -> None:
        super().__init__(label=label, required=False)
        self.row, self.most, self.first = row, most, first

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        fields = self.row.base_fields.items()
        rows = [{name: str(field.prepare_value(row[name])) for name, field in fields} for row in value]
        return json.dumps(rows) if rows else ""

    def typed_in(self, data: QueryDict, name: str) -> str:
        """In the page's order. A row that was left empty is dropped."""
        rows: dict[str, dict[str, str]] = defaultdict(dict)
        for key, text in data.dict().items():
            if (found := re.fullmatch(rf"{name}-([0-9]+)-(\w+)", key)) and found[2] in self.row.base_fields:
                rows[found[1]][found[2]] = str(text)
        return json.dumps([row for row in rows.values() if "".join(row.values()).strip()])

    def forms_for(self, name: str, typed: str | None) -> dict[str, Form]:
        """By their paths."""
        return {
            f"{name}.{place}": self.row(
                {f"{name}-{place}-{part}": text for part, text in row.items()}, prefix=f"{name}-{place}"
            )
            for place, row in enumerate(json.loads(typed or "[]"), self.first)
        }


@dataclass
class Rows:
    field: forms.BoundField
    forms: list[Form]
    blank: Form
    error: str


class RowsForm(ChangeForm):
    def __init__(self, data: QueryDict | None, initial: dict[str, Any]) -> None:
        self._lists = {name: each for name, each in self.base_fields.items() if isinstance(each, RowsField)}
        self._row_errors: dict[str, str] = {}
        if data is not None:
            data = data.copy()
            for name, field in self._lists.items():
                data[name] = field.typed_in(data, name)
        super().__init__(data, initial=initial)

    def clean_rows(self) -> list[str]:
        """For `clean`: parse the lists that are still in `cleaned_data`. Gives the paths of the errors."""
        for name in self._lists.keys() & self.cleaned_data.keys():
            rows = self._lists[name].forms_for(name, self.cleaned_data[name])
            for path, row in rows.items():
                for part, errors in row.errors.items():
                    self.add_error_at(f"{path}.{part}", str(errors[0]))
            self.cleaned_data[name] = [
                {part: value for part, value in row.cleaned_data.items() if value is not None}
                for row in rows.values()
            ]
        return list(self._row_errors)

    def add_error_at(self, path: str, message: str) -> None:
        name = path.partition(".")[0]
        if name in self._lists:
            self._row_errors[path] = message
        if name in self._lists or name not in self.errors:
            self.add_error(name, message)

    def inputs(self) -> dict[str, Any]:
        """What a browser would send if nothing were changed."""
        typed = self._as_typed(self.initial)
        for name, field in self._lists.items():
            for row in field.forms_for(name, typed.pop(name)).values():
                typed |= row.data
        return typed

    def prepare_row(self, row: Form) -> None:
        """Called for each row before it is shown."""

    @cached_property
    def rows(self) -> dict[str, Rows]:
        return {name: self._rows_of(name, field) for name, field in self._lists.items()}

    def _rows_of(self, name: str, field: RowsField) -> Rows:
        shown, blank = field.forms_for(name, self[name].value()), field.row(prefix=f"{name}-NEW")
        for path, row in shown.items():
            row.errors.clear()
            for place, part in enumerate(row.fields):
                row.warnings[part] = self.warnings.get(f"{path}.{part}", "")
                # An error about a whole row goes beside its first field.
                if error := self._row_errors.get(f"{path}.{part}", not place and self._row_errors.get(path)):
                    row.add_error(part, error)
        for row in (*shown.values(), blank):
            self.prepare_row(row)
        return Rows(self[name], list(shown.values()), blank, self._row_errors.get(name, ""))

    def _in_words(self, name: str, value: Any) -> str:
        if name in self._lists and value:
            labels = {part: field.label for part, field in self._lists[name].row.base_fields.items()}
            rows = (
                [f"{labels[part]} {text}" for part, text in row.items() if text] for row in json.loads(value)
            )
            value = "; ".join(" ".join(row) for row in rows)
        return super()._in_words(name, value)
