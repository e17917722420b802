"""A case, and the JSON file that holds it."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, JsonValue, ValidationError, model_validator

from hitl_console.base.values import storable

Arguments = dict[str, JsonValue]
_Name = Annotated[str, BeforeValidator(lambda name: name.strip() if isinstance(name, str) else name)]
_Decision = Annotated[
    Literal["denied", "edited", "approved"], BeforeValidator(lambda word: str(word).strip().lower())
]


class BrokenCase(ValueError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} is not a usable case: {cause}")
        self.cause = cause


class _Part(BaseModel):
    # A misspelt name would otherwise change the verdict unseen.
    model_config = ConfigDict(extra="forbid")


class Call(_Part):
    tool: _Name
    arguments: Arguments

    def __str__(self) -> str:
        return f"{self.tool}({spelled(self.arguments)})"


class EarlierCall(Call):
    result: str | None = None  # as the model was told it
    failed: bool = False


class Exchange(_Part):
    run: str = ""
    input: str
    output: str


class ModelTurn(_Part):
    at: str
    text: str = ""
    calls: list[EarlierCall] = []


class CodeResult(_Part):
    """Of a code task, or of `step()` outside any tool."""

    at: str
    name: str
    result: JsonValue
    failed: bool = False


class Change(_Part):
    """What earlier code did to the input or the context of a task, or to the run's context."""

    of: str
    path: list[str | int]
    value: JsonValue = None
    removed: bool = False


class Case(_Part):
    """Fields are in the order in which they are best read."""

    format: Literal[1]
    agent: _Name
    decision: _Decision
    call: Call
    # The arguments that people changed. Null stands for one that they removed.
    edit: Arguments = {}
    feedback: str = ""
    # Calls that are right in its place, and those that ran or were decided beside it.
    accepted: list[Call] = []
    other_calls: list[Call] = []
    # Arguments that do not count when calls are compared.
    ignore: list[_Name] = []
    # Why the developer has set the case aside.
    skip: str = ""
    # What the file lacks, so that it cannot be put to an agent.
    incomplete: str = ""
    erased_turns: int = 0
    earlier_turns: list[Exchange] = []
    input: str
    context: Arguments = {}
    on_behalf_of: str = ""
    model_turns: list[ModelTurn] = []
    code_results: list[CodeResult] = []
    changes: list[Change] = []
    at: str  # the position of the model turn that made the call
    request: str = ""
    run: str = ""
    decided_at: str = ""

    @model_validator(mode="after")
    def _check(self) -> "Case":
        if self.decision == "edited" and not (self.edit or self.incomplete):
            raise ValueError("the decision is `edited`, but there is no `edit`")
        if unknown := [name for name in self.ignore if name in self.edit]:
            raise ValueError(f"{unknown[0]!r} is in both `edit` and `ignore`")
        return self


def spelled(arguments: Arguments) -> str:
    return ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items())


def find(place: Path) -> list[Path]:
    """The file itself, or the JSON files in and below the folder, other than hidden ones."""
    if not place.is_dir():
        return [place]
    found = (path for path in place.rglob("*") if path.suffix.lower() == ".json" and not path.is_dir())
    return sorted(path for path in found if not any(p.startswith(".") for p in path.relative_to(place).parts))


def read(path: Path) -> Case:
    try:
        return Case.model_validate(json.loads(path.read_bytes(), object_pairs_hook=_without_repeats))
    except ValidationError as error:
        faults = (": ".join(filter(None, [".".join(map(str, e["loc"])), e["msg"]])) for e in error.errors())
        raise BrokenCase(path, "; ".join(faults)) from None
    except OSError as error:
        raise BrokenCase(path, error.strerror or str(error)) from None
    except UnicodeError:
        raise BrokenCase(path, "it is not UTF-8 text. Save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise BrokenCase(path, f"it is not valid JSON: {error}") from None


def write(path: Path, case: Case) -> None:
    text = json.dumps(case.model_dump(exclude_defaults=True), indent=2, ensure_ascii=False)
    # A full disk must not leave half a file, which a later export would keep.
    draft = path.with_name(f".{path.name}")
    draft.write_text(storable(text) + "\n", encoding="utf-8")
    draft.replace(path)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"{next(name for name in names if names.count(name) > 1)!r} appears twice")
    return members
