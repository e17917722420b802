"""What stands in for an agent's tools while a case is put to it: see cases/trials.py."""

from contextvars import ContextVar
from typing import Protocol

from griptape.artifacts import BaseArtifact
from griptape.common import ToolAction

from hitl_console.engine.attempts.scopes import Scope


class Recording(Protocol):
    def result_of(self, scope: Scope, action: ToolAction) -> BaseArtifact: ...
    def restore_changes(self, scope: Scope) -> None:
        """Call as a structure starts. Makes the changes to its tasks that the skipped code once made."""


playing: ContextVar[Recording | None] = ContextVar("hitl_recording", default=None)
