"""The rules that a file states, or all of its mistakes."""

import re
from collections.abc import Callable, Collection
from datetime import timedelta
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

import yaml

from hitl_console.base.errors import Invalid
from hitl_console.base.values import duration_in, normalized
from hitl_console.core.rules import specs
from hitl_console.core.rules.files.syntax import Mistake, is_blank, is_null, line_of, root_of, text_of
from hitl_console.core.rules.specs import RuleSpec

# Not `010` or `10:30`, which YAML has read as 8 and 630.
_NUMBER = re.compile(r"[-+]?(?=\.?[0-9])(0|[1-9][0-9]*(_[0-9]{3})*)?(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")
_LEAST_BARE_SECONDS = 3600
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NO_RULES = "The file must have a list under rules. For none at all, write rules: []"

# Each field's reader, or for a list, the fields of its items.
_Shape = dict[str, "Callable[[str], Any] | _Shape"]


def _number(text: str) -> Decimal:
    if not _NUMBER.fullmatch(text.strip()):
        raise ValueError(f"{text[:50]!r} is not a plain number, such as 2, 1000 or 49.99.")
    return Decimal(text)


def _whole_number(text: str) -> int:
    if (number := _number(text)) != number.to_integral_value() or number.adjusted() > 100:
        raise ValueError(f"{text[:50]!r} is not a whole number, such as 2.")
    return int(number)


def _share(text: str) -> float:
    if found := re.fullmatch("1 in ([1-9][0-9]{0,14})", normalized(text)):
        return 1 / int(found[1])
    return float(_number(text[:-1]) / 100 if text.endswith("%") else _number(text))


def _duration(text: str) -> timedelta | None:
    """The API's 86400 is seconds here too. A small number, such as 24, could mean any unit."""
    is_seconds = re.fullmatch("[1-9][0-9]{3,8}", text) and int(text) >= _LEAST_BARE_SECONDS
    return duration_in(f"{text}s" if is_seconds else text)


def _truth(text: str) -> bool:
    if normalized(text) not in _TRUTH:
        raise ValueError(f"{text[:50]!r} is neither true nor false.")
    return _TRUTH[normalized(text)]


_RULE: _Shape = {
    **dict.fromkeys(vars(specs.BLANK), str),
    **dict.fromkeys(specs.DURATIONS, _duration),
    "enabled": _truth,
    "forbid_self_approval": _truth,
    "min_approvals": _whole_number,
    "spot_check": _share,
    "stages": {"team": str, "min_approvals": _whole_number},
    "limits": {"sum": str, "per": str, "max": _number, "window": _duration},
}


def read(data: bytes, source: str) -> list[RuleSpec]:
    """`source` is what the messages call the file."""
    reader, rules = _Reader(), []
    try:
        rules = reader.rules_in(root_of(data))
    except Mistake as mistake:
        reader.mistakes.append(mistake)
    if not reader.mistakes:
        return rules
    lines = dict.fromkeys(
        f"{source}, line {each.line}: {each.message}"
        for each in sorted(reader.mistakes, key=lambda each: each.line)
    )
    count = f"{len(lines)} mistakes" if len(lines) > 1 else "a mistake"
    raise Invalid("invalid_file", "\n".join([f"Nothing was changed, as the file has {count}.", *lines]))


class _Reader:
    def __init__(self) -> None:
        self.mistakes: list[Mistake] = []
        # For the rule that is being read, by paths such as `limits.0.max`.
        self._lines: dict[str, int] = {}
        self._unread: set[str] = set()

    def rules_in(self, root: yaml.Node | None) -> list[RuleSpec]:
        if not isinstance(root, yaml.MappingNode):
            raise Mistake(line_of(root) if root else 1, _NO_RULES)
        listed = self._fields(root, "", ["rules"]).get("rules")
        if not isinstance(listed, yaml.SequenceNode):
            raise Mistake(self._lines.get("rules", line_of(root)), _NO_RULES)
        rules = []
        named: dict[str, int] = {}
        for node in listed.value:
            self._lines, self._unread = {"": line_of(node)}, set()
            if (values := self._mapping(node, "", _RULE)) is None:
                continue
            spec = RuleSpec(**{"name": "", "effect": "", **values})
            for path, message in specs.mistakes_in(spec, self._unread).items():
                self._note(path, message)
            if (key := normalized(spec.name)) in named:
                self._note("name", f"The rule on line {named[key]} has this name too.")
            elif key:
                named[key] = line_of(node)
            rules.append(spec)
        return rules

    def _mapping(self, node: yaml.Node, path: str, shape: _Shape) -> dict[str, Any] | None:
        if not isinstance(node, yaml.MappingNode):
            self._note(path, f"Each item is a mapping, with fields such as {' and '.join(list(shape)[:2])}.")
            return None
        values = {}
        for name, value in self._fields(node, path, shape).items():
            try:
                if not is_null(value):
                    values[name] = self._value(value, _within(path, name), shape[name])
            except ValueError as error:
                self._note(_within(path, name), str(error))
        return values

    def _value(self, node: yaml.Node, path: str, kind: "Callable[[str], Any] | _Shape") -> Any:
        if callable(kind):
            return kind(text_of(node, could_have_hash=kind is str))
        if not isinstance(node, yaml.SequenceNode):
            fix = "Add its items, or remove the line." if is_blank(node) else "Start each item with a dash."
            raise ValueError(f"This takes a list. {fix}")
        items = []
        for place, item in enumerate(node.value):
            self._lines[f"{path}.{place}"] = line_of(item)
            items.append(self._mapping(item, f"{path}.{place}", kind))
            if items[-1] is None:
                self._unread.update(f"{path}.{place}.{name}" for name in kind)
        return [each or {} for each in items]

    def _fields(
        self, node: yaml.Node, path: str, known: Collection[str], merging: tuple[yaml.Node, ...] = ()
    ) -> dict[str, yaml.Node]:
        """With those that `<<` merges in, which a mapping's own replace."""
        keys: dict[str, yaml.Node] = {}
        found: dict[str, yaml.Node] = {}
        for key, value in node.value:
            name = key.value if isinstance(key, yaml.ScalarNode) else "?"
            if name in keys:
                self._note(_within(path, name), f"Line {line_of(keys[name])} gives this already.", key)
            elif name[:1].isdigit() and is_blank(value):
                self._note(path, "Between braces a comma ends the value. Write 5000 for 5,000.", key)
            elif name not in (*known, "<<"):
                close = get_close_matches(name.lower(), known, 1)
                fix = f"Did you mean {close[0]}?" if close else f"Use {', '.join(known)}."
                self._note(_within(path, name[:50]), f"There is no such field. {fix}", key)
                self._unread.update(_within(path, each) for each in close)
            else:
                keys[name], found[name] = key, value
        merged = found.pop("<<", None)
        for other in merged.value if isinstance(merged, yaml.SequenceNode) else filter(None, [merged]):
            if isinstance(other, yaml.MappingNode) and other not in (*merging, node):
                found = self._fields(other, path, known, (*merging, node)) | found
            else:
                self._note(_within(path, "<<"), "This takes another mapping, such as *first.", keys["<<"])
        self._lines |= {_within(path, name): line_of(key) for name, key in keys.items()}
        return found

    def _note(self, path: str, message: str, node: yaml.Node | None = None) -> None:
        """A field that is missing is reported at the start of its item."""
        self._unread.add(path)
        line = line_of(node) if node else self._lines.get(path) or self._lines[path.rpartition(".")[0]]
        field = re.sub(r"^(stages|limits)\.[0-9]+", r"\1", path) or "rules"
        self.mistakes.append(Mistake(line, f"{field}: {message}"))


def _within(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
