"""Gate the tools of a Pydantic AI agent."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from ._adapters import edits, rewrites
from ._adapters.base import Adapter, installed
from ._adapters.gates import FIELD, Asked, Reply, ToolCall, ids_of, record_of, saved_in, unsaved
from .connection import Json
from .shapes import Approval

with installed("pydantic-ai-slim>=2.82"):
    from pydantic_ai import ApprovalRequired, DeferredToolRequests, DeferredToolResults, RunContext
    from pydantic_ai.agent import AgentRunResult
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.exceptions import (
        ModelRetry,
        SkipToolExecution,
        ToolFailed,
        ToolFailedError,
        ToolRetryError,
    )
    from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, ToolReturn
    from pydantic_ai.tools import ToolDefinition
    from pydantic_ai.toolsets import AbstractToolset, WrapperToolset

__all__ = ["Approvals"]
_asked_in_run: ContextVar[list[Asked]] = ContextVar("asked_in_run")
_edit_on_trial: ContextVar[ToolCallPart | None] = ContextVar("edit_on_trial", default=None)
_being_validated: ContextVar[str] = ContextVar("being_validated", default="")
_executions: ContextVar[tuple["_Execution", ...]] = ContextVar("executions", default=())
_USED = "The call was not run again: its approval is used up."


class Approvals(Adapter[DeferredToolResults], AbstractCapability[Any]):
    """A capability. To pause, the agent needs `DeferredToolRequests` among its output types.

    A paused run is its result, or that result's `output`.
    """

    # The base is a dataclass with no fields of ours, so it would find any two equal.
    __eq__, __hash__ = object.__eq__, object.__hash__

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: Callable[[], Awaitable[AgentRunResult[Any]]]
    ) -> AgentRunResult[Any]:
        """Drop the requests that the run neither used nor paused for."""
        asked: list[Asked] = []
        resumed = _turn_in(ctx.messages)
        token = _asked_in_run.set(asked)
        try:
            result = await handler()
        except BaseException:
            await self._adrop(unsaved(asked))
            raise
        finally:
            _asked_in_run.reset(token)
        known = [*unsaved(asked), *ids_of(saved_in(resumed and resumed.metadata))]
        kept = ids_of(self._saved(result))
        await self._adrop(each for each in known if each not in kept)
        return result

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any
    ) -> Any:
        if call.tool_name in self._gates.tools:
            _validator_of(ctx, call)
            _being_validated.set(call.tool_call_id)
        return args

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Json
    ) -> Json:
        """The gate. No hook comes later, so people see the call as the other capabilities have left it."""
        if call.tool_name not in self._gates.tools or call is _edit_on_trial.get():
            return args
        execution = next(each for each in reversed(_executions.get()) if each.approvals is self)
        async with execution.asking:
            if execution.approval:
                raise SkipToolExecution(await execution.repeated())
            shown = _shown(ctx, call, tool_def, args)
            saved = saved_in(ctx.tool_call_metadata) if ctx.tool_call_approved else None
            asked = await self._arun(self._gates.ask(_call(ctx, call, tool_def, shown), saved))
            if asked is not None:
                _asked_in_run.get([]).append(asked)
                if asked.pending:
                    _note(_turn_in(ctx.messages), asked)
                    raise ApprovalRequired(metadata=record_of([asked]))
                approval = await self._arun(self._gates.use(asked))
                if isinstance(approval, Reply):
                    raise SkipToolExecution(approval.text)
                execution.approval = approval
                if approval.edited:
                    args = await _checked(ctx, call, tool_def, approval, shown, args)
                execution.expect(ctx.tool_manager.toolset, args)
        return args

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Json,
        handler: Callable[[Json], Awaitable[Any]],
    ) -> Any:
        self._gates.require_tools(ctx.tool_manager.tools)
        if call.tool_name not in self._gates.tools or call is _edit_on_trial.get():
            return await handler(args)
        execution = _Execution(self, (ctx.run_id, call.tool_call_id))
        token = _executions.set((*_executions.get(), execution))
        try:
            result = await execution.through(handler, args)
        except Exception as error:
            if not (approval := execution.approval):
                raise
            await self._areport(approval, error, True)
            # These are the failures that the model hears of, so it must hear of the edit too.
            if isinstance(error, ToolRetryError):
                error.tool_retry.content = approval._told_with(error.tool_retry.content)
            elif isinstance(error, ToolFailedError):
                error.tool_failed.content = approval._told_with(error.tool_failed.content)
            elif isinstance(error, ToolFailed):
                raise ToolFailed(approval._told_with(error.message)) from error
            raise
        finally:
            _executions.reset(token)
        if not (approval := execution.approval):
            return result
        outcome = result.return_value if isinstance(result, ToolReturn) else result
        await self._areport(approval, execution.refusal or outcome, bool(execution.refusal))
        return _told(result, approval)

    def _saved(self, paused: Any) -> list[Json]:
        return [request for record in _records(paused).values() for request in saved_in(record)]

    def _answer(self, paused: Any) -> DeferredToolResults | None:
        records = _records(paused)
        return (
            DeferredToolResults(approvals=dict.fromkeys(records, True), metadata=records) if records else None
        )


@dataclass
class _Execution:
    """A gated call on its way to the tool, past toolsets that wrap it and could change or repeat it."""

    approvals: Approvals
    call: tuple[str | None, str | None]
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    approval: Approval | None = None
    approved: Json | None = None  # a snapshot
    refusal: str = ""
    outcome: asyncio.Future[Any] | None = None

    async def through(self, handler: Callable[[Json], Awaitable[Any]], args: Json) -> Any:
        try:
            return await handler(args)
        except SkipToolExecution as skipped:
            if not self.outcome:
                raise
            return skipped.result  # Only a repeat was skipped.

    def expect(self, toolset: AbstractToolset[Any], args: Json) -> None:
        self.approved = rewrites.snapshot(args)
        toolset.apply(_guard)

    async def run(self, args: Json, tool: Callable[[], Awaitable[Any]]) -> Any:
        if self.outcome:
            return await self.repeated()
        if self.approved is not None and (names := rewrites.changed(self.approved, args)):
            self.refusal = f"The call was not run: {names[0]} was changed after its approval."
            raise ToolFailed(self.refusal)
        self.refusal, self.outcome = "", asyncio.get_running_loop().create_future()
        try:
            self.outcome.set_result((result := await tool(), None))
        except BaseException as error:
            self.outcome.set_result((None, error if isinstance(error, Exception) else ToolFailed(_USED)))
            raise
        return result

    async def repeated(self) -> Any:
        """One approval runs the tool once, so a repeat gets what came of that."""
        result, error = await asyncio.shield(self.outcome) if self.outcome else (None, ToolFailed(_USED))
        if error:
            raise error
        return result


def _guard(toolset: AbstractToolset[Any]) -> None:
    """Patches the class. Replacing the toolset would copy the wrappers around it, and lose their state."""
    owner: Any = next(each for each in type(toolset).__mro__ if "call_tool" in vars(each))
    if isinstance(toolset, WrapperToolset) or hasattr(call_tool := owner.call_tool, "_hitl_guards"):
        return

    async def guarded(self: Any, name: str, tool_args: Json, ctx: RunContext[Any], tool: Any) -> Any:
        run = partial(call_tool, self, name, tool_args, ctx, tool)
        for each in _executions.get():
            if each.approval and each.call == (ctx.run_id, ctx.tool_call_id):
                run = partial(each.run, tool_args, run)
        # What happens from here on is the tool's own doing.
        token = _executions.set(())
        try:
            return await run()
        finally:
            _executions.reset(token)

    owner.call_tool = wraps(call_tool)(guarded)
    owner.call_tool._hitl_guards = True


class _Validator:
    """Stands in for a tool's schema during one step, and notes what it made of each call."""

    def __init__(self, schema: Any) -> None:
        self._schema = schema
        self.calls: dict[str, rewrites.Validated] = {}

    def validate_json(self, text: str, **options: Any) -> Any:
        return self._noted(self._schema.validate_json(text, **options), from_json(text))

    def validate_python(self, given: Json, **options: Any) -> Any:
        shown = {name: rewrites.as_shown(value) for name, value in given.items()}
        return self._noted(self._schema.validate_python(given, **options), shown)

    def _noted(self, args: Json, given: Json) -> Json:
        self.calls[_being_validated.get()] = rewrites.Validated(given, rewrites.snapshot(args))
        return args


def _validator_of(ctx: RunContext[Any], call: ToolCallPart) -> _Validator:
    tool = ctx.tool_manager.tools[call.tool_name]
    if not isinstance(tool.args_validator, _Validator):
        tool.args_validator = _Validator(tool.args_validator)
    return tool.args_validator


def _shown(ctx: RunContext[Any], call: ToolCallPart, tool: ToolDefinition, args: Json) -> Json:
    validated = _validator_of(ctx, call).calls.get(call.tool_call_id, rewrites.Validated({}, {}))
    return validated.now(args, tool.parameters_json_schema)


def _records(paused: Any) -> dict[str, Json]:
    output = paused.output if isinstance(paused, AgentRunResult) else paused
    if not isinstance(output, DeferredToolRequests):
        if output is paused:
            raise TypeError("Pass the run's result, or its `DeferredToolRequests`.")
        return {}
    return {call_id: record for call_id, record in output.metadata.items() if saved_in(record)}


def _turn_in(messages: list[ModelMessage]) -> ModelResponse | None:
    return next((each for each in reversed(messages) if isinstance(each, ModelResponse)), None)


def _note(turn: ModelResponse | None, asked: Asked) -> None:
    """In the messages too, which are all that we see of a pause whose call the application denies."""
    if turn and asked.ticket.id not in ids_of(noted := saved_in(turn.metadata)):
        turn.metadata = {**(turn.metadata or {}), FIELD: [*noted, *saved_in(record_of([asked]))]}


def _call(ctx: RunContext[Any], call: ToolCallPart, tool: ToolDefinition, arguments: Json) -> ToolCall:
    turn = _turn_in(ctx.messages)
    return ToolCall(
        tool=call.tool_name,
        arguments=arguments,
        schema=tool.parameters_json_schema,
        transcript=_transcript(ctx.messages),
        call_id=call.tool_call_id,
        # The saved turn's own id, as a resume may be given another.
        conversation=(turn and turn.conversation_id) or ctx.conversation_id,
        turn=turn and str(turn.timestamp.timestamp()),
    )


def _transcript(messages: list[ModelMessage]) -> Iterator[tuple[str, str]]:
    for part in (part for message in messages for part in message.parts):
        if part.part_kind == "user-prompt":
            items = [part.content] if isinstance(part.content, str) else part.content
            yield "user", "\n".join(item for item in items if isinstance(item, str))
        elif part.part_kind == "text":
            yield "assistant", part.content
        elif part.part_kind == "tool-return":
            yield "tool", part.model_response_str()


async def _checked(
    ctx: RunContext[Any],
    call: ToolCallPart,
    tool: ToolDefinition,
    approval: Approval,
    asked: Json,
    args: Json,
) -> Json:
    """An edit passes the same checks as the model's own arguments, and arrives in the tool's types."""
    edited = replace(call, args=replace(call, args=approval.arguments).args_as_json_str())
    checked = await _tried(ctx, edited, tool)
    shown = _shown(ctx, edited, tool, checked)
    if refusal := edits.undoing(asked, approval, shown):
        raise ToolFailed(refusal)
    # A hook has now been over the unedited values twice, and people saw them after once.
    for name in edits.differences(approval.arguments, shown):
        if name not in args:
            raise ToolFailed(edits.refusal_to_change(name))
        checked[name] = args[name]
    return checked


async def _tried(ctx: RunContext[Any], edited: ToolCallPart, tool: ToolDefinition) -> Json:
    manager, token = ctx.tool_manager, _edit_on_trial.set(edited)
    hooks = manager.root_capability

    async def stop_short(args: Json) -> Any:
        raise edits.Passed(await hooks.before_tool_execute(ctx, call=edited, tool_def=tool, args=args))

    try:
        valid = await manager.validate_tool_call(edited, approved=True, wrap_validation_errors=False)
        answer = await hooks.wrap_tool_execute(
            ctx, call=edited, tool_def=tool, args=valid.validated_args, handler=stop_short
        )
    except edits.Passed as passed:
        return passed.arguments
    except (ValidationError, ModelRetry) as error:
        answer = error
    except SkipToolExecution as skipped:
        answer = skipped.result
    finally:
        _edit_on_trial.reset(token)
    raise ToolFailed(edits.refusal(answer))


def _told(result: Any, approval: Approval) -> Any:
    if isinstance(result, str) or not approval._remark:
        return approval._told_with(result)
    returned = result if isinstance(result, ToolReturn) else ToolReturn(result)
    content = [returned.content] if isinstance(returned.content, str) else returned.content or []
    return replace(returned, content=[*content, approval._remark])
