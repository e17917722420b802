"""Gate the tools of an agent of Google's Agent Development Kit."""

import asyncio
import copy
import json
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any, TypeVar

from ._adapters import edits
from ._adapters.base import Adapter, installed
from ._adapters.gates import Reply, ToolCall, ids_of, record_of, saved_in, unsaved
from .connection import Json
from .errors import NotApproved
from .shapes import Approval

with installed("google-adk>=2.17"):
    from google.adk.agents import BaseAgent, InvocationContext, LlmAgent, SequentialAgent
    from google.adk.events import Event
    from google.adk.plugins import BasePlugin
    from google.adk.tools import BaseTool, FunctionTool, ToolContext
    from google.adk.tools._forwarding_artifact_service import ForwardingArtifactService
    from google.adk.tools.base_toolset import BaseToolset
    from google.adk.utils._callback_pipeline import _run_callbacks, _stop_on_non_none
    from google.genai import types

__all__ = ["Approvals"]
_Agent = TypeVar("_Agent", bound=BaseAgent)
_CONFIRMATION = "adk_request_confirmation"
_WAITING = {"error": "The call was not run: it is waiting for a person's approval."}


class Approvals(Adapter[types.Content]):
    """Pass the agent through `gate`. A paused run is its session, or the list of its events."""

    def gate(self, agent: _Agent) -> _Agent:
        """Gate the named tools of this agent and of those under it, toolsets included. Returns it."""
        team = [each for each in _team(agent) if hasattr(each, "tools")]
        tools = [tool for each in team for tool in each.tools]
        toolsets = [tool for tool in tools if isinstance(tool, BaseToolset)]
        names = {_name_of(tool) for tool in tools if not isinstance(tool, BaseToolset)}

        async def check_names(tool: BaseTool, args: Json, tool_context: ToolContext) -> None:
            """A toolset's names are known only in a run."""
            for toolset in toolsets:
                if not self._gates.required <= names:
                    names.update(each.name for each in await toolset.get_tools_with_prefix(tool_context))
            self._gates.require_tools(names)

        if not toolsets:
            self._gates.require_tools(names)
        for each in team:
            each.tools = [self._gated(tool) for tool in each.tools]
            if self._watch not in each.canonical_before_agent_callbacks:
                each.before_agent_callback = [self._watch, *each.canonical_before_agent_callbacks]
            if not self._gates.required <= names:
                each.before_tool_callback = [check_names, *each.canonical_before_tool_callbacks]
        return agent

    def _watch(self, callback_context: ToolContext) -> None:
        self._requests_of(callback_context).extend(ids_of(self._saved(callback_context.session)))
        _share_answers(callback_context.session.events)

    def _requests_of(self, context: ToolContext) -> list[str]:
        """Only a plugin learns that a run has ended, so the runner gets one."""
        plugins, name = context.get_invocation_context().plugin_manager, f"hitl_approvals_{id(self)}"
        if plugins.get_plugin(name) is None:
            plugins.register_plugin(_Tidier(name, self))
        return plugins.get_plugin(name).requests.setdefault((context.invocation_id, context.agent_name), [])

    def _gated(self, tool: Any) -> Any:
        if isinstance(tool, BaseToolset):
            gated = copy.copy(tool)
            gated.get_tools_with_prefix = partial(self._tools_of, tool)
            gated.close = tool.close
            return gated
        if _name_of(tool) not in self._gates.tools:
            return tool
        if isinstance(tool, BaseAgent):
            raise TypeError(f"To gate the agent {tool.name!r} as a tool, wrap it in `AgentTool`.")
        tool = tool if isinstance(tool, BaseTool) else FunctionTool(tool)
        if owner := getattr(tool, "_hitl_approvals", None):
            if owner is not self:
                raise ValueError(f"The tool {tool.name!r} is already gated by another `Approvals`.")
            return tool
        gated = copy.copy(tool)
        gated.run_async, gated._hitl_approvals = partial(self._call, tool), self
        return gated

    async def _tools_of(self, toolset: BaseToolset, readonly_context: Any = None) -> list[BaseTool]:
        return [self._gated(tool) for tool in await toolset.get_tools_with_prefix(readonly_context)]

    async def _call(self, tool: BaseTool, *, args: Json, tool_context: ToolContext) -> Any:
        confirmation = tool_context.tool_confirmation
        if confirmation and not confirmation.confirmed:
            return {"error": "The call was rejected and not run."}
        if not (confirmation or self._gates.wait):
            _require_resumable(tool_context.get_invocation_context())
        saved = saved_in(confirmation.payload) if confirmation else None
        asked = await self._arun(self._gates.ask(_tool_call(tool, args, tool_context), saved))
        if asked is None:
            return await tool.run_async(args=args, tool_context=tool_context)
        self._requests_of(tool_context).extend(unsaved([asked]))
        if asked.pending and confirmation:
            # ADK cannot pause one call twice, and any reply would close its confirmation for good.
            message = f"The run was resumed before anyone decided {asked.ticket.url}"
            raise NotApproved(message, "request_pending", asked.ticket.id)
        if asked.pending:
            hint = f"A person decides this at {asked.ticket.url}"
            tool_context.request_confirmation(hint=hint, payload=record_of([asked]))
            tool_context.actions.skip_summarization = True
            return dict(_WAITING)
        approval = await self._arun(self._gates.use(asked))
        if isinstance(approval, Reply):
            return {"error" if approval.failed else "result": approval.text}
        try:
            if approval.edited and (refusal := await _refusal_of_edit(tool, args, approval, tool_context)):
                result = {"error": refusal}
            else:
                result = await tool.run_async(
                    args=approval.arguments if approval.edited else args, tool_context=tool_context
                )
        except Exception as error:
            await self._areport(approval, error, True)
            raise
        # ADK's tools, and its own checks of arguments, return a failure rather than raise it.
        failed = isinstance(result, dict) and bool(result.get("error") or result.get("isError"))
        await self._areport(approval, result, failed)
        if isinstance(result, str) or not approval._remark:
            return approval._told_with(result)
        return {**(result if isinstance(result, dict) else {"result": result}), "approval": approval._remark}

    def _saved(self, paused: Any) -> list[Json]:
        return [request for record in _records(paused).values() for request in saved_in(record)]

    def _answer(self, paused: Any) -> types.Content | None:
        answers = [
            types.FunctionResponse(
                id=asking, name=_CONFIRMATION, response={"confirmed": True, "payload": record}
            )
            for asking, record in _records(paused).items()
        ]
        parts = [types.Part(function_response=answer) for answer in answers]
        return types.Content(role="user", parts=parts) if parts else None


class _Tidier(BasePlugin):
    """When a run ends, drops its requests that no open confirmation in the session leads back to."""

    def __init__(self, name: str, approvals: Approvals) -> None:
        super().__init__(name)
        self._approvals = approvals
        self.requests: dict[tuple[str, str], list[str]] = {}  # by invocation and agent

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        for key in [key for key in list(self.requests) if key[0] == invocation_context.invocation_id]:
            await self._drop(key, invocation_context.session)

    async def on_run_error_callback(self, *, invocation_context: InvocationContext, error: Exception) -> None:
        await self.after_run_callback(invocation_context=invocation_context)

    async def after_agent_callback(self, *, agent: BaseAgent, callback_context: ToolContext) -> None:
        """The only callback that a cancelled run gets."""
        if isinstance(sys.exception(), asyncio.CancelledError):
            await self._drop((callback_context.invocation_id, agent.name), callback_context.session)

    async def _drop(self, key: tuple[str, str], session: Any) -> None:
        approvals = self._approvals
        kept = ids_of(approvals._saved(session))
        left = [each for each in self.requests.pop(key, ()) if each not in kept]
        await approvals._adrop(left)


def _share_answers(events: list[Event]) -> None:
    """ADK files a message under its first answer's branch, so parallel branches would skip their calls."""
    if (records := _records(events)) and (
        message := next((e for e in reversed(events) if e.author == "user"), None)
    ):
        answered = records.keys() & {response.id for response in message.get_function_responses()}
        branches = {e.branch for e in events for call in e.get_function_calls() if call.id in answered}
        if branches - {message.branch}:
            message.branch = None


def _require_resumable(run: InvocationContext) -> None:
    """Nobody should be asked about a call after which the run could not go on."""
    agent = run.agent
    if isinstance(run.artifact_service, ForwardingArtifactService):
        raise ValueError(f"ADK cannot pause {agent.name!r} inside an `AgentTool`. Pass `wait=True`.")
    while not run.is_resumable and (parent := agent.parent_agent):
        # ADK then resumes only the agent that paused, which is enough if nothing comes after it.
        is_last = isinstance(parent, SequentialAgent) and parent.sub_agents[-1].name == agent.name
        if not (is_last or isinstance(parent, LlmAgent)):
            raise ValueError(
                f"After a pause, ADK would not go on with {parent.name!r}. Give the runner an `App` with "
                "`resumability_config=ResumabilityConfig(is_resumable=True)`, or pass `wait=True`."
            )
        agent = parent


async def _refusal_of_edit(tool: BaseTool, args: Json, approval: Approval, context: ToolContext) -> str:
    """The plugins' and the agent's `before_tool_callback` saw only the model's arguments."""
    run, checked = context.get_invocation_context(), copy.deepcopy(approval.arguments)
    answer = await run.plugin_manager.run_before_tool_callback(
        tool=tool, tool_args=checked, tool_context=context
    )
    if answer is None:
        callbacks = run.agent.canonical_before_tool_callbacks
        answer = await _run_callbacks(
            callbacks, _stop_on_non_none, tool=tool, args=checked, tool_context=context
        )
    return edits.undoing(args, approval, checked) if answer is None else edits.refusal(answer)


def _team(agent: BaseAgent) -> Iterator[BaseAgent]:
    yield agent
    tools = [getattr(tool, "agent", tool) for tool in getattr(agent, "tools", ())]
    for other in (*getattr(agent, "sub_agents", ()), *tools):
        if isinstance(other, BaseAgent):
            yield from _team(other)


def _name_of(tool: Any) -> str:
    return getattr(tool, "name", None) or getattr(tool, "__name__", type(tool).__name__)


def _records(paused: Any) -> dict[str, Json]:
    """Our records in the confirmations that are still open, by the confirmation's id."""
    events = getattr(paused, "events", paused)
    if not isinstance(events, list):
        raise TypeError("Pass the session, or a list of its events.")
    records: dict[str, Json] = {}
    # An answer does not close a confirmation, as the run may have failed before the tool was reached.
    open_for: dict[str, str] = {}
    for event in events:
        for response in event.get_function_responses():
            if response.id not in event.actions.requested_tool_confirmations:
                records.pop(open_for.pop(response.id, ""), None)
        for call in event.get_function_calls():
            if call.name == _CONFIRMATION and saved_in(
                record := call.args["toolConfirmation"].get("payload")
            ):
                records[call.id] = record
                open_for[call.args["originalFunctionCall"]["id"]] = call.id
    return records


def _tool_call(tool: BaseTool, arguments: Json, context: ToolContext) -> ToolCall:
    session, call_id = context.session, context.function_call_id
    turns = (
        each.id for each in reversed(session.events) if call_id in [c.id for c in each.get_function_calls()]
    )
    return ToolCall(
        tool=tool.name,
        arguments=arguments,
        schema=_schema_of(tool),
        transcript=_transcript(session.events),
        call_id=call_id,
        conversation=session.id,
        turn=next(turns, context.invocation_id),
    )


def _schema_of(tool: BaseTool) -> Json | None:
    declared = tool._get_declaration()
    if declared is None or declared.parameters is None:
        return declared and declared.parameters_json_schema
    return declared.parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)


def _transcript(events: list[Event]) -> Iterator[tuple[str, str]]:
    for event in events:
        for part in (event.content and event.content.parts) or ():
            if part.text and not part.thought:
                yield "user" if event.author == "user" else "assistant", part.text
            elif (
                (reply := part.function_response)
                and reply.name != _CONFIRMATION
                and reply.response != _WAITING
            ):
                yield "tool", json.dumps(reply.response, ensure_ascii=False, default=str)
