"""Gate the tools of a Pydantic AI agent."""

from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from ._adapters import edits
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

__all__ = ["Approvals"]
_asked_in_run: ContextVar[list[Asked]] = ContextVar("asked_in_run")
_edit_on_trial: ContextVar[ToolCallPart | None] = ContextVar("edit_on_trial", default=None)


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

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: Json,
        handler: Callable[[Json], Awaitable[Any]],
    ) -> Any:
        if call is _edit_on_trial.get():
            raise edits.Passed(args)
        self._gates.require_tools(ctx.tool_manager.tools)
        if call.tool_name not in self._gates.tools:
            return await handler(args)
        saved = saved_in(ctx.tool_call_metadata) if ctx.tool_call_approved else None
        asked = await self._arun(self._gates.ask(_call(ctx, call, tool_def), saved))
        if asked is None:
            return await handler(args)
        _asked_in_run.get([]).append(asked)
        if asked.pending:
            _note(_turn_in(ctx.messages), asked)
            raise ApprovalRequired(metadata=record_of([asked]))
        approval = await self._arun(self._gates.use(asked))
        if isinstance(approval, Reply):
            return approval.text
        try:
            result = await handler(await _checked(ctx, call, tool_def, approval) if approval.edited else args)
        except Exception as error:
            await self._areport(approval, error, True)
            # These are the failures that the model hears of, so it must hear of the edit too.
            if isinstance(error, ToolRetryError):
                error.tool_retry.content = approval._told_with(error.tool_retry.content)
            elif isinstance(error, ToolFailedError):
                error.tool_failed.content = approval._told_with(error.tool_failed.content)
            elif isinstance(error, ToolFailed):
                raise ToolFailed(approval._told_with(error.message)) from error
            raise
        await self._areport(
            approval, result.return_value if isinstance(result, ToolReturn) else result, False
        )
        return _told(result, approval)

    def _saved(self, paused: Any) -> list[Json]:
        return [request for record in _records(paused).values() for request in saved_in(record)]

    def _answer(self, paused: Any) -> DeferredToolResults | None:
        records = _records(paused)
        return (
            DeferredToolResults(approvals=dict.fromkeys(records, True), metadata=records) if records else None
        )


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


def _call(ctx: RunContext[Any], call: ToolCallPart, tool: ToolDefinition) -> ToolCall:
    turn = _turn_in(ctx.messages)
    return ToolCall(
        tool=call.tool_name,
        arguments=call.args_as_dict(),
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
    ctx: RunContext[Any], call: ToolCallPart, tool: ToolDefinition, approval: Approval
) -> Json:
    """An edit passes the same checks as the model's own arguments, and arrives in the tool's types."""
    edited = replace(call, args=replace(call, args=approval.arguments).args_as_json_str())
    manager, token = ctx.tool_manager, _edit_on_trial.set(edited)
    try:
        valid = await manager.validate_tool_call(edited, approved=True, wrap_validation_errors=False)
        # The capabilities around ours wrapped the model's call. Ours ends this second pass.
        answer = await manager.root_capability.wrap_tool_execute(
            ctx, call=edited, tool_def=tool, args=valid.validated_args, handler=_pass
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


async def _pass(args: Json) -> Any:
    raise edits.Passed(args)


def _told(result: Any, approval: Approval) -> Any:
    if isinstance(result, str) or not approval._remark:
        return approval._told_with(result)
    returned = result if isinstance(result, ToolReturn) else ToolReturn(result)
    content = [returned.content] if isinstance(returned.content, str) else returned.content or []
    return replace(returned, content=[*content, approval._remark])
