"""What is to be asked, before masking and rules."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from hitl_console.core.evidence import Item
from hitl_console.core.models import Kind, Source
from hitl_console.core.terms import Terms


@dataclass(frozen=True)
class Draft:
    source: str
    summary: str
    terms: Terms
    tool: str = ""
    activity: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    # What the tool's own validators make of the arguments, where that differs. Rules judge both.
    parsed: dict[str, Any] | None = None
    # The arguments that hold a default, as the call left them out.
    left_out: Collection[str] = ()
    schema: dict[str, Any] | None = None
    summary_template: str = ""
    preview: str = ""
    evidence: Sequence[Item] = ()  # from `evidence.clean`
    reason: str = ""
    explanation: str = ""
    editable: bool | Collection[str] = False
    redact: Collection[str] = ()
    for_requester: bool = False
    code_digest: str = ""
    # If False, no allow rule may approve it: a person must look, for example because an option raised.
    allowable: bool = True
    # Its code did not ask. So its terms hold only if the rules send it to a person.
    is_only_for_rules: bool = False

    @property
    def kind(self) -> str:
        if self.source == Source.CRASH:
            return Kind.RECOVERY
        return Kind.QUESTION if self.source in (Source.ASK, Source.EVENT) else Kind.APPROVAL
