"""The prompts of a run's model turns.

A prompt repeats nearly all of the one before it, so only the difference is stored. A task's first prompt is
compared with the conversation's earlier turns, which their runs hold already.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base.errors import NotFound
from hitl_console.core import masking, run_secrets
from hitl_console.core.models import Detail, DetailKind, Run
from hitl_console.core.runs import journal

# A line that starts with this continues the text of the block before it. Any other line is a block as JSON.
_MORE = "+"
# Made once, as every turn encodes all the calls before it.
_as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


@dataclass(frozen=True)
class Block:
    """One part of a prompt."""

    role: str  # system, user or assistant
    kind: str = "text"  # or tool, call, result or attachment
    name: str = ""  # Tool.activity
    text: str = ""
    data: Any = None  # a call's arguments, or a tool's schema


@dataclass(frozen=True)
class Base:
    """What the next prompt is compared with: a turn's prompt, or with no key the earlier turns."""

    key: str
    lines: list[str]


def first_base(history: journal.History) -> Base:
    turns = ((Block("user", text=asked), Block("assistant", text=said)) for asked, said in history.values())
    return Base("", [line for turn in turns for block in turn for line in _lines_of(block)])


def latest_base(run: Run, keys: list[str], first: Base) -> Base:
    """The prompt of the last of these turns that has one."""
    stored = _stored(run, keys[0])
    key = next((key for key in reversed(keys) if key in stored), "")
    return Base(key, _rebuild(stored, key, first))


def difference(key: str, blocks: list[Block], base: Base) -> tuple[Detail, Base]:
    """The row to store, and the base for the next turn."""
    lines = [line for block in blocks for line in _lines_of(block)]
    first_place = {line: at for at, line in reversed(list(enumerate(base.lines)))}
    # A new line, or the start and the end of a stretch of the base.
    changes: list[Any] = []
    for line in lines:
        last = changes[-1] if changes else None
        if isinstance(last, list) and base.lines[last[1] : last[1] + 1] == [line]:
            last[1] += 1
        else:
            changes.append([first_place[line], first_place[line] + 1] if line in first_place else line)
    content = {"base": base.key, "changes": changes}
    return Detail(key=key, kind=DetailKind.PROMPT, content=content), Base(key, lines)


def unanswered(actor: Actor, run: Run) -> list[str]:
    """The keys of the turns at which the model failed the run."""
    if not (run.error and actor.has(Role.AUDITOR)):
        return []
    failed = run.details.filter(kind=DetailKind.PROMPT).exclude(key__in=run.steps.values("key"))
    return list(failed.values_list("key", flat=True))


def read(actor: Actor, run: Run, key: str) -> list[Block]:
    """The masked prompt of one turn."""
    actor.require(Role.AUDITOR, "Reading a prompt")
    if key not in (stored := _stored(run, key)):
        raise NotFound("prompt")
    lines, secrets = _rebuild(stored, key, first_base(journal.history_of(run)[0])), run_secrets.of(run)
    return [
        replace(
            block,
            name=masking.scrub(block.name, secrets),
            text=masking.scrub_output(block.text, secrets),
            data=masking.mask_schema(block.data, secrets)
            if block.kind == "tool"
            else masking.scrub(block.data, secrets.for_arguments, named_levels=1),
        )
        for block in _blocks_of(lines)
    ]


def _stored(run: Run, key: str) -> dict[str, Any]:
    """The prompts of the task that this turn belongs to."""
    rows = run.details.filter(kind=DetailKind.PROMPT, key__startswith=key[: key.rfind("/") + 1] + "m")
    return dict(rows.values_list("key", "content"))


def _rebuild(stored: dict[str, Any], key: str, first: Base) -> list[str]:
    chain = []
    while key:
        chain.append(stored[key]["changes"])
        key = stored[key]["base"]
    lines = first.lines
    for changes in reversed(chain):
        base, lines = lines, []
        for change in changes:
            lines += [change] if isinstance(change, str) else base[change[0] : change[1]]
    return lines


def _lines_of(block: Block) -> list[str]:
    """Plain text goes line by line, as a system prompt may grow with each turn."""
    if block.kind != "text":
        return [_as_json([block.role, block.kind, block.name, block.text, block.data])]
    return [f'["{block.role}"]', *(_MORE + line for line in block.text.split("\n"))]


def _blocks_of(lines: list[str]) -> Iterator[Block]:
    starts = [at for at, line in enumerate(lines) if not line.startswith(_MORE)]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        block = Block(*json.loads(lines[start]))
        yield replace(block, text=block.text + "\n".join(line[1:] for line in lines[start + 1 : end]))
