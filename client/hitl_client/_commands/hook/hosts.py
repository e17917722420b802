"""What each coding agent calls its events, and how it wants to be answered. An empty reply is not printed."""

import os
from typing import Any

Json = dict[str, Any]
# With the time to withdraw, this is under the 600 s after which a host gives up and runs the call.
DEFAULT_SECONDS = 570


class Host:
    """Claude Code's format, which Codex follows."""

    name, title = "claude-code", "Claude Code"
    asking_event = "PreToolUse"
    # The other events that the settings ask for.
    telling_events: tuple[str, ...] = (
        *("PostToolUse", "PostToolUseFailure", "PermissionRequest", "PermissionDenied"),
        *("Stop", "SubagentStop", "SessionEnd"),
    )
    session_field = "session_id"
    # These touch nothing beyond the conversation. A subagent's own calls come to the hook.
    _harmless: tuple[str, ...] = (
        *("Agent", "Task", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "ToolSearch", "TodoWrite"),
        *("TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskUpdate", "CronList"),
    )

    def is_harmless(self, tool: str, arguments: Any) -> bool:
        # An isolated subagent gets a worktree, or runs on another machine.
        return tool in self._harmless and isinstance(arguments, dict) and not arguments.get("isolation")

    def project_in(self, payload: Json) -> str:
        """The root, which stays where it is when the agent changes folder. Empty if it is not known."""
        return os.environ.get("CLAUDE_PROJECT_DIR", "")

    def allow(self, edited: Any, remark: str) -> Json:
        """`edited` is the tool's new input, or None. `remark` is for the model."""
        return self._reply(permissionDecision="allow", updatedInput=edited, additionalContext=remark or None)

    def deny(self, reason: str) -> Json:
        return self._reply(permissionDecision="deny", permissionDecisionReason=reason)

    def after_result(self, remark: str) -> Json:
        return {}

    def _reply(self, **fields: Any) -> Json:
        given = {name: value for name, value in fields.items() if value is not None}
        return {"hookSpecificOutput": {"hookEventName": self.asking_event, **given}} if given else {}


class Codex(Host):
    name, title = "codex", "Codex"
    telling_events = ("PostToolUse", "PermissionRequest", "Stop", "SubagentStop", "Interrupt", "SessionEnd")
    _harmless = ("update_plan", "request_user_input", "tool_search", "list_agent_models", "wait_agent")

    def project_in(self, payload: Json) -> str:
        # The event's cwd is the command's own. Hooks start in the session's.
        return os.getcwd()  # noqa: PTH109

    def allow(self, edited: Any, remark: str) -> Json:
        # Codex counts "allow" without an edit as a failed hook.
        return (
            self._reply(additionalContext=remark or None) if edited is None else super().allow(edited, remark)
        )


class Cursor(Host):
    name, title = "cursor", "Cursor"
    asking_event = "preToolUse"
    telling_events = ("postToolUse", "postToolUseFailure", "stop", "sessionEnd")
    session_field = "conversation_id"
    _harmless = ()

    def project_in(self, payload: Json) -> str:
        return next((root for root in payload.get("workspace_roots") or [] if isinstance(root, str)), "")

    def allow(self, edited: Any, remark: str) -> Json:
        return {"permission": "allow"} | ({} if edited is None else {"updated_input": edited})

    def deny(self, reason: str) -> Json:
        return {"permission": "deny", "user_message": reason, "agent_message": reason}

    def after_result(self, remark: str) -> Json:
        # Before a call, Cursor passes a message to the model only with a denial.
        return {"additional_context": remark} if remark else {}


HOSTS = {host.name: host for host in (Host(), Codex(), Cursor())}
