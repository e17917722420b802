"""Gate the function tools of an agent of the OpenAI Agents SDK."""

import asyncio
import copy
import json
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextvars import Context, ContextVar, copy_context
from functools import partial, wraps
from typing import Any
from weakref import WeakKeyDictionary

from ._adapters import edits
from ._adapters.base import Adapter, installed
from ._adapters.gates import FIELD, Asked, Reply, ToolCall, ids_of, record_of, saved_in, unsaved
from .connection import Json
from .shapes import Approval

with installed("openai-agents>=0.28"):
    from agents.items import ToolApprovalItem
    from agents.run_internal.tool_execution import _execute_tool_input_guardrails
    from agents.tool import (
        _DEFAULT_FAILURE_HANDLED_ATTR,
        ToolOutputText,
        invoke_function_tool,
        maybe_invoke_function_tool_failure_error_function,
        set_function_tool_failure_error_function,
    )
    from agents.tool_context import ToolContext
    from agents.util._approvals import parse_function_tool_arguments

    from agents import (
        Agent,
        AgentHooks,
        Computer,
        ComputerProvider,
        ComputerTool,
        FunctionTool,
        ItemHelpers,
        RunContextWrapper,
        RunState,
        resolve_computer,
    )

__all__ = ["Approvals"]
# A run has no id, and no place for data of ours. But its state keeps the message of a rejected call. So each
# request is recorded as the rejection of a call to this tool, which does not exist and which no model sees.
_RECORDS = "hitl_console_request"
_conversations: WeakKeyDictionary[RunContextWrapper[Any], list[Any]] = WeakKeyDictionary()
# Each with the context variables by which the SDK knows it.
_Runs = tuple[tuple[RunContextWrapper[Any], Context], ...]
# Of the present tool call: its run, the runs that use that as a tool, and those around a run that it starts.
_calling: ContextVar[tuple[Any, _Runs, _Runs]] = ContextVar("calling", default=(None, (), ()))
_tool_context = vars(ToolContext)["from_agent_context"].__func__


class Approvals(Adapter[RunState]):
    """Pass the agent through `gate`. A paused run is its result, or its `RunState`."""

    def gate(self, agent: Agent[Any]) -> Agent[Any]:
        """Gate the named tools of this agent, its handoffs and the agents it uses as tools. Returns it."""
        ToolContext.from_agent_context = classmethod(_noting_the_run)
        team = _team(agent)
        self._gates.require_tools(
            tool.name for each in team for tool in each.tools if isinstance(tool, FunctionTool)
        )
        for each in team:
            if any(map(self._wants, each.tools)):
                each.tools = [
                    _Gated(self, each, tool).tool if self._wants(tool) else tool for tool in each.tools
                ]
                each.hooks = _Listener(each.hooks)
        return agent

    def _wants(self, tool: Any) -> bool:
        if not (isinstance(tool, FunctionTool) and tool.name in self._gates.tools):
            return False
        if (gated := _gate_of(tool)) and gated.approvals is not self:
            raise ValueError(f"The tool {tool.name!r} is already gated by another `Approvals`.")
        return gated is None

    def _saved(self, paused: Any) -> list[Json]:
        state, found = _state(paused), []
        for item in filter(_is_gated, state.get_interruptions()):
            owner = state
            while nested := owner._find_nested_approval_state(item):
                owner, item = nested
            found += _recorded(owner._context, item.call_id) or []
        return found

    def _answer(self, paused: Any) -> RunState | None:
        state = _state(paused)
        items = list(filter(_is_gated, state.get_interruptions()))
        for item in items:
            state.approve(item)
        return state if items else None


class _Gated:
    def __init__(self, approvals: Approvals, agent: Agent[Any], tool: FunctionTool) -> None:
        if tool.needs_approval is not False:
            # Ours takes its place, so a call that `when` or a rule lets through would skip it.
            raise ValueError(f"The tool {tool.name!r} has `needs_approval`. Remove it, and use `when`.")
        self.approvals, self.agent = approvals, agent
        # Beside the record of each call, there is one of all this tool's requests in the current turn.
        self._turn = f"turn of {tool.name}"
        # This copy raises, where the tool itself would hide a failure in a text for the model.
        self.bare = set_function_tool_failure_error_function(copy.copy(tool), None)
        self.bare.timeout_seconds = None
        self.tool = copy.copy(tool)
        self.tool.needs_approval, self.tool.on_invoke_tool = self.needs_approval, self.invoke

    async def needs_approval(self, context: RunContextWrapper[Any], arguments: Json, call_id: str) -> bool:
        made: list[str] = []
        drop = partial(self.approvals._adrop, made)
        await _if_run_fails(context, drop)
        # This run may pause, and one around it then fail before that pause is saved.
        for outer, variables in _runs_around(context):
            await asyncio.create_task(_if_run_fails(outer, drop), context=variables.copy())
        asked = await self._ask(context, arguments, call_id)
        made += unsaved([asked])
        return asked is not None and asked.pending

    async def invoke(self, context: ToolContext[Any], text: str) -> Any:
        if (arguments := parse_function_tool_arguments(text)) is None:
            return _as_text(context, "The call was not run: its arguments are not a JSON object.")
        asked = await self._ask(context, arguments, context.tool_call_id)
        if asked is None:
            return await self._call(context, text, None)
        approval = await self.approvals._arun(self.approvals._gates.use(asked))
        if isinstance(approval, Reply):
            return _as_text(context, approval.text)
        if approval.edited:
            text = context.tool_arguments = json.dumps(approval.arguments)
            if refusal := await self._refusal_of_edit(context, approval):
                return _as_text(context, approval._told_with(refusal))
        result = await self._call(context, text, approval)
        return _told(context, result, approval._remark) if approval._remark else result

    async def _ask(self, context: RunContextWrapper[Any], arguments: Json, call_id: str) -> Asked | None:
        transcript = _transcript(_conversations.get(context, context.turn_input))
        call = ToolCall(self.tool.name, arguments, self.tool.params_json_schema, transcript, call_id)
        asked = await self.approvals._arun(self.approvals._gates.ask(call, _recorded(context, call_id)))
        if asked is not None:
            own = saved_in(record_of([asked]))
            self._record(context, call_id, own)
            self._record(context, self._turn, [*(_recorded(context, self._turn) or ()), *own])
        return asked

    async def end_turn(self, context: RunContextWrapper[Any]) -> None:
        """The run has gone past its calls. A guardrail or the application may have rejected some."""
        if requests := _recorded(context, self._turn):
            await self.approvals._adrop(ids_of(requests))
            self._record(context, self._turn, [])

    def _record(self, context: RunContextWrapper[Any], name: str, requests: list[Json]) -> None:
        raw = {"type": "function_call", "name": _RECORDS, "call_id": f"{_RECORDS} {name}", "arguments": "{}"}
        item = ToolApprovalItem(self.agent, raw, _RECORDS)
        context.reject_tool(item, rejection_message=json.dumps({FIELD: requests}))

    async def _refusal_of_edit(self, context: ToolContext[Any], approval: Approval) -> str:
        """The SDK gave the tool's input guardrails only the model's arguments."""
        edited = copy.copy(context)
        edited.tool_call = context.tool_call.model_copy(update={"arguments": context.tool_arguments})
        try:
            message = await _execute_tool_input_guardrails(
                func_tool=self.tool, tool_context=edited, agent=context.agent, tool_input_guardrail_results=[]
            )
        except Exception as error:
            await self.approvals._areport(approval, edits.refusal(error), True)
            raise
        if message is None:
            return ""
        await self.approvals._areport(approval, edits.refusal(message), True)
        return edits.refusal(message)

    async def _call(self, context: ToolContext[Any], text: str, approval: Approval | None) -> Any:
        try:
            result = await invoke_function_tool(function_tool=self.bare, context=context, arguments=text)
        except Exception as error:
            if approval:
                await self.approvals._areport(approval, error, True)
            result = await maybe_invoke_function_tool_failure_error_function(
                function_tool=self.tool, context=context, error=error
            )
            if result is None:
                raise
            return result
        if approval:
            await self.approvals._areport(approval, result, False)
        return result


class _Listener(AgentHooks):
    """Keeps the conversation, which a tool cannot see, and ends turns. The agent's own hooks still run."""

    def __init__(self, hooks: AgentHooks | None) -> None:
        self.hooks = hooks or AgentHooks()
        for name in dir(AgentHooks):
            if name.startswith("on_") and name not in vars(_Listener):
                setattr(self, name, getattr(self.hooks, name))

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: Any, input_items: Any) -> None:
        _conversations[context] = list(input_items)
        await _end_turn(context, agent)
        await self.hooks.on_llm_start(context, agent, system_prompt, input_items)

    async def on_handoff(self, context: Any, agent: Any, source: Any) -> None:
        await _end_turn(context, source)
        await self.hooks.on_handoff(context, agent=agent, source=source)

    async def on_end(self, context: Any, agent: Any, output: Any) -> None:
        await _end_turn(context, agent)
        await self.hooks.on_end(context, agent, output)

    async def on_llm_end(self, context: Any, agent: Any, response: Any) -> None:
        gated = {tool.name for tool in agent.tools if _gate_of(tool)}
        for item in response.output:
            # Some models send nothing for no arguments, and the SDK would pause without letting us ask.
            if getattr(item, "type", "") == "function_call" and item.name in gated:
                item.arguments = item.arguments if item.arguments.strip() else "{}"
        _conversations.setdefault(context, []).extend(response.to_input_items())
        await self.hooks.on_llm_end(context, agent, response)


class _NoComputer(Computer):
    pass


_NoComputer.__abstractmethods__ = frozenset()


async def _if_run_fails(context: RunContextWrapper[Any], clean_up: Callable[[], Awaitable[None]]) -> None:
    """The SDK has no hook for a failure. But however a run ends, it disposes of that run's computers."""

    async def dispose(**_: Any) -> None:
        if error := sys.exception():
            # An error that the application was handling when it started the run is not the run's.
            handler = error.__traceback__ and error.__traceback__.tb_frame.f_globals["__name__"]
            if not handler or handler.startswith("agents."):
                await clean_up()

    provider = ComputerProvider(create=lambda **_: _NoComputer(), dispose=dispose)
    await resolve_computer(tool=ComputerTool(provider), run_context=context)


@wraps(_tool_context)
def _noting_the_run(cls: type, context: RunContextWrapper[Any], *args: Any, **options: Any) -> Any:
    """An agent that is a tool gets no link to the run that calls it, whose agent may never have met `gate`.

    The SDK calls this in the task of each tool call.
    """
    made = _tool_context(cls, context, *args, **options)
    tools = (tool for tool in getattr(made.agent, "tools", ()) if getattr(tool, "_is_agent_tool", False))
    is_agent = any(tool.name == made.tool_name for tool in tools)
    # If a function runs an agent itself, it gets the pause, and may save it.
    around = _runs_around(context)
    _calling.set((context, around, (*around, (context, copy_context())) if is_agent else ()))
    return made


def _runs_around(context: RunContextWrapper[Any]) -> _Runs:
    caller, around_caller, around_callee = _calling.get()
    return around_caller if caller is context else around_callee


async def _end_turn(context: RunContextWrapper[Any], agent: Agent[Any]) -> None:
    for gated in filter(None, map(_gate_of, agent.tools)):
        await gated.end_turn(context)


def _team(agent: Agent[Any]) -> list[Agent[Any]]:
    team = [agent]
    for member in team:
        handoffs = [ref() if (ref := getattr(each, "_agent_ref", None)) else each for each in member.handoffs]
        for other in (*handoffs, *(getattr(tool, "_agent_instance", None) for tool in member.tools)):
            if isinstance(other, Agent) and not any(other is known for known in team):
                team.append(other)
    return team


def _gate_of(tool: Any) -> _Gated | None:
    owner = getattr(getattr(tool, "on_invoke_tool", None), "__self__", None)
    return owner if isinstance(owner, _Gated) else None


def _is_gated(item: ToolApprovalItem) -> bool:
    """Only a call that will meet our gate may be let through the SDK's."""
    named = [tool for tool in item.agent.tools if getattr(tool, "name", None) == item.name]
    is_function = _field(item.raw_item, "type") == "function_call"
    return is_function and bool(named) and all(map(_gate_of, named))


def _field(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, dict) else getattr(item, name, None)


def _state(paused: Any) -> RunState:
    if not (isinstance(paused, RunState) or hasattr(paused, "to_state")):
        raise TypeError("Pass the run's result, or its `RunState`.")
    return paused if isinstance(paused, RunState) else paused.to_state()


def _recorded(context: RunContextWrapper[Any], call_id: str) -> list[Json] | None:
    record = context.get_rejection_message(_RECORDS, f"{_RECORDS} {call_id}")
    return saved_in(json.loads(record)) if record else None


def _transcript(items: list[Any]) -> Iterator[tuple[str, str]]:
    for item in items:
        is_result = _field(item, "type") == "function_call_output"
        role = "tool" if is_result else _field(item, "role")
        if role in ("user", "assistant", "tool"):
            content = _field(item, "output" if is_result else "content") or ""
            texts = [content] if isinstance(content, str) else [_field(part, "text") for part in content]
            yield role, "\n".join(filter(None, texts))


def _as_text(context: ToolContext[Any], text: str) -> str:
    """Marked like the SDK's own error texts, which need not fit the tool's output schema."""
    setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)
    return text


def _told(context: ToolContext[Any], result: Any, remark: str) -> Any:
    if isinstance(ItemHelpers.tool_call_output_item(context.tool_call, result)["output"], str):
        return _as_text(context, f"{result}\n\n{remark}")
    return [*(result if isinstance(result, list | tuple) else [result]), ToolOutputText(text=remark)]
