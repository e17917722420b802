"""Reading what a host sends."""

import json
import os
from contextlib import suppress
from typing import Any, NamedTuple

from ..contents import has_content, text_of
from .hosts import HOSTS, Host, Json

SUCCESS, FAILURE = "posttooluse", "posttoolusefailure"
_TELLING = {name.lower() for host in HOSTS.values() for name in host.telling_events}


class HookError(Exception):
    """The hook cannot do its work. The message says why, in a sentence."""


class Event(NamedTuple):
    session: str
    call_id: str
    tool: str
    input: Any
    cwd: str
    project: str
    # Empty for the main agent.
    subagent: str
    transcript: str
    # For a patch that Codex found in a command, that command's call.
    parent_id: str = ""


def read_payload() -> Json:
    # Not through sys.stdin: Python aborts if it exits while another thread waits there.
    content = b"".join(iter(lambda: os.read(0, 1 << 16), b""))
    with suppress(ValueError):
        # Given bytes, this skips the byte order mark that Cursor sends on Windows.
        if isinstance(payload := json.loads(content), dict):
            return payload
    raise HookError("Its input is not a JSON object.")


def kind_of(payload: Json) -> str:
    return str(payload.get("hook_event_name")).lower()


def only_tells(payload: Json) -> bool:
    """Whether there is no call to block."""
    return kind_of(payload) in _TELLING


def parse_call(host: Host, payload: Json) -> Event:
    if (name := required(payload, "hook_event_name")) != host.asking_event:
        raise HookError(f"It is set up for {host.name}'s {host.asking_event} event, but got {name[:50]}.")
    if payload.get("tool_input") is None:
        raise HookError("The event has no tool_input.")
    project = host.project_in(payload)
    return Event(
        session=required(payload, host.session_field),
        call_id=required(payload, "tool_use_id"),
        tool=required(payload, "tool_name"),
        input=payload["tool_input"],
        # Cursor sends no cwd with a file edit.
        cwd=optional(payload, "cwd") or project,
        project=project,
        subagent=optional(payload, "agent_id"),
        transcript=optional(payload, "transcript_path"),
        parent_id=optional(payload, "parent_tool_use_id"),
    )


def as_arguments(tool_input: Any) -> Json:
    return tool_input if isinstance(tool_input, dict) else {"input": tool_input}


def digest_of(tool: str, tool_input: Any) -> str:
    """The same for inputs that do the same. Hosts add defaults, and a description of a command."""
    from hashlib import sha256

    from ...api import canonical

    arguments = as_arguments(tool_input)
    if not tool.startswith(("mcp__", "MCP:")):
        arguments = {
            name: value
            for name, value in arguments.items()
            if value is not None
            and value is not False
            and not (name == "description" and "command" in arguments)
        }
    return sha256(canonical(arguments).encode()).hexdigest()


def result_in(payload: Json) -> tuple[str, bool]:
    """The result as text, and whether the event says that the call failed."""
    if kind_of(payload) == FAILURE:
        return _as_text(payload.get("error", payload.get("error_message"))), True
    result = payload.get("tool_response", payload.get("tool_output"))
    if isinstance(payload.get("tool_output"), str):
        with suppress(ValueError):
            result = json.loads(payload["tool_output"])
    if isinstance(result, list) and has_content({"content": result}):
        result = {"content": result}
    if not isinstance(result, dict):
        return _as_text(result), False
    failed = any(map(result.get, ("exitCode", "isError", "interrupted"))) or result.get("success") is False
    if has_content(result):
        return storable(text_of(result)), failed
    if "stdout" in result or result.get("stderr") or result.get("output"):
        streams = [result[name] for name in ("stdout", "stderr", "output") if result.get(name)]
        return "\n".join(map(_as_text, streams)), failed
    # After an edit, Claude Code sends the whole file as it was. The history has no use for that.
    return _as_text({name: value for name, value in result.items() if name != "originalFile"}), failed


def has_only_begun(payload: Json) -> bool:
    """Whether this result comes while the work goes on in the background."""
    result, tool = payload.get("tool_response"), optional(payload, "tool_name")
    if kind_of(payload) == FAILURE or tool.startswith(("mcp__", "MCP:")):
        return False
    if isinstance(result, dict) and (
        result.get("backgroundTaskId") or result.get("status") in ("async_launched", "remote_launched")
    ):
        return True
    return tool == "Monitor" or as_arguments(payload.get("tool_input")).get("run_in_background") is True


def storable(text: str) -> str:
    """Spell out the characters that the console refuses."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def required(payload: Json, name: str) -> str:
    if not (text := optional(payload, name)):
        raise HookError(f"The event has no {name}.")
    return text


def optional(payload: Json, name: str) -> str:
    return text if isinstance(text := payload.get(name), str) else ""


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return storable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
