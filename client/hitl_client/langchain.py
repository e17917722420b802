"""Gate the tools of a LangChain agent, or of any LangGraph graph."""

import copy
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from inspect import getclosurevars, isfunction
from typing import Any, NoReturn, Unpack

from ._adapters import edits
from ._adapters.base import Adapter, installed
from ._adapters.gates import Asked, Reply, ToolCall, record_of, saved_in, unsaved
from .blocking import Client
from .connection import Exchange, Json
from .exchanges import GIVING_UP
from .shapes import AdapterOptions, Approval

with installed("langchain>=1.7"):
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool
    from langchain_core.utils.function_calling import convert_to_openai_function
    from langgraph.config import get_config
    from langgraph.errors import GraphBubbleUp
    from langgraph.prebuilt import ToolNode
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.types import Command, interrupt

    from ._adapters import threads

__all__ = ["Approvals"]
_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "tool": "tool"}
# Where a tool node leaves its requests for its calls. Two underscores keep it out of traces and checkpoints.
_ASKED = "__hitl_asked"


class Approvals(Adapter[Command], AgentMiddleware):
    """Middleware for `create_agent`. For a graph of your own, use `tool_node`.

    A paused run is what `invoke` returned, or the graph's `get_state(config)`.
    """

    def __init__(
        self,
        tools: Mapping[str, AdapterOptions] | Iterable[str],
        *,
        client: Client | None = None,
        wait: bool = False,
        **options: Unpack[AdapterOptions],
    ) -> None:
        super().__init__(tools, client=client, wait=wait, **options)
        threads.watch(self)

    def tool_node(self, tools: Sequence[Any], **options: Any) -> ToolNode:
        """A `ToolNode` that pauses once for a turn's gated calls, before any tool of that turn runs."""
        node = _ToolNode(self, tools, **options)
        self._gates.require_tools(node.tools_by_name)
        return node

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        later, execute = _split(handler)
        return handler(request) if execute is _pass else later(request, partial(self._execute, execute))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        later, execute = _split(handler)
        return await (
            handler(request) if execute is _pass else later(request, partial(self._aexecute, execute))
        )

    def _execute(self, handler: Callable[[ToolCallRequest], Any], request: ToolCallRequest) -> Any:
        approval = self._run(self._admit(request))
        if not isinstance(approval, Approval):
            return handler(request) if approval is None else _message(request, approval)
        try:
            result = _refusal_of_edit(handler, request, approval) or handler(_approved(request, approval))
        except Exception as error:
            self._report(approval, error, True)
            raise
        self._report(approval, *_outcome(request, result))
        return _told(request, result, approval._remark)

    async def _aexecute(
        self, handler: Callable[[ToolCallRequest], Awaitable[Any]], request: ToolCallRequest
    ) -> Any:
        approval = await self._arun(self._admit(request))
        if not isinstance(approval, Approval):
            return await handler(request) if approval is None else _message(request, approval)
        try:
            refusal = await _arefusal_of_edit(handler, request, approval)
            result = refusal or await handler(_approved(request, approval))
        except Exception as error:
            await self._areport(approval, error, True)
            raise
        await self._areport(approval, *_outcome(request, result))
        return _told(request, result, approval._remark)

    def _admit(self, request: ToolCallRequest) -> Exchange[Approval | Reply | None]:
        call = request.tool_call
        requests = request.runtime.config["configurable"].get(_ASKED, ())
        if not any(each is call for each, _ in requests):
            tools = [*request.runtime.tools, *filter(None, [request.tool])]
            self._gates.require_tools(tool.name for tool in tools)
            if request.tool and request.tool.name in self._gates.tools:
                # Other middleware may have sent the call on to a gated tool.
                call = {**call, "name": request.tool.name}
            requests = yield from self._ask([(call, request.tool)], _messages_in(request.state, "messages"))
        asked = next(asked for each, asked in requests if each is call)
        return None if asked is None else (yield from self._gates.use(asked))

    def _ask(
        self, calls: list[tuple[Any, BaseTool | None]], messages: list[BaseMessage]
    ) -> Exchange[list[tuple[Any, Asked | None]]]:
        """Each call with its request, if it needs one. Pauses the graph while any is undecided."""
        gated = [(call, tool) for call, tool in calls if call["name"] in self._gates.tools]
        if not gated:
            return [(call, None) for call, _ in calls]
        config = get_config()["configurable"]
        can_pause = config.get("thread_id") is not None and config.get("__pregel_checkpointer")
        if not (self._gates.wait or can_pause):
            raise ValueError(
                "To pause, the graph needs a checkpointer and a `thread_id`. Or pass `wait=True`."
            )
        # Only LangGraph's scratchpad can say whether a task is being resumed without pausing it.
        answers = config["__pregel_scratchpad"].resume
        saved = [request for answer in answers for request in saved_in(answer)] if answers else None
        found: dict[int, Asked] = {}
        turn = {id(call): _call(call, tool, messages, config) for call, tool in gated}
        paused_for = {request["call"] for request in saved or ()}
        # If all that we paused for is here, the turn's other calls needed no request.
        is_whole = paused_for and paused_for <= {each.digest for each in turn.values()}
        try:
            for place, each in turn.items():
                own = None if is_whole and each.digest not in paused_for else saved
                if asked := (yield from self._gates.ask(each, own)):
                    found[place] = asked
        except (Exception, *GIVING_UP):
            yield from self._gates.drop(unsaved(found.values()))
            raise
        record = record_of(found.values())
        # Take our own answers, or a tool that calls `interrupt` would get them.
        for _ in filter(saved_in, list(answers)):
            interrupt(record)
        while any(asked.pending for asked in found.values()):
            config.get(threads.PAUSED_FOR, []).extend(saved_in(record))
            interrupt(record)  # No answer can stand in for the console's, so this ends by pausing.
        return [(call, found.get(id(call))) for call, _ in calls]

    def _saved(self, paused: Any) -> list[Json]:
        return [request for each in _interrupts(paused) for request in saved_in(each.value)]

    def _answer(self, paused: Any) -> Command | None:
        answers = {each.id: each.value for each in _interrupts(paused) if saved_in(each.value)}
        return Command(resume=answers) if answers else None


class _ApprovedCall(dict[str, Any]):
    """So that a second `Approvals` for the same tool can tell."""


class _ToolNode(ToolNode):
    """LangGraph runs a paused node again from its start, so no tool may run before the pause."""

    def __init__(self, approvals: Approvals, tools: Sequence[Any], **options: Any) -> None:
        wrappers: Json = {
            "wrap_tool_call": approvals.wrap_tool_call,
            "awrap_tool_call": approvals.awrap_tool_call,
        }
        super().__init__(tools, **wrappers, **options)
        self._approvals = approvals

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        config = self._approvals._run(self._ask(input, config))
        try:
            return super().invoke(input, config, **kwargs)
        except BaseException as error:
            self._approvals._run(self._approvals._gates.drop(_left_by(error, config)))
            raise

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        config = await self._approvals._arun(self._ask(input, config))
        try:
            return await super().ainvoke(input, config, **kwargs)
        except BaseException as error:
            await self._approvals._adrop(_left_by(error, config))
            raise

    def _ask(self, input: Any, config: RunnableConfig | None) -> Exchange[RunnableConfig]:
        config = config or get_config()
        calls = [(call, self.tools_by_name.get(call["name"])) for call in self._parse_input(input)[0]]
        messages = _messages_in(self._extract_state(input, config), self._messages_key)
        requests = yield from self._approvals._ask(calls, messages)
        return {**config, "configurable": {**config.get("configurable", {}), _ASKED: requests}}


def _left_by(error: BaseException, config: RunnableConfig) -> list[str]:
    """A failure leaves the turn's other approvals unused. A tool's own pause comes back to them."""
    requests = () if isinstance(error, GraphBubbleUp) else config["configurable"][_ASKED]
    return unsaved(asked for _, asked in requests)


def _split(handler: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The middleware that is listed after ours, and what runs the tool.

    The gate goes between them, or that middleware could change or repeat a call after its approval.
    """
    chained = getclosurevars(handler).nonlocals if isfunction(handler) else {}
    if chained.keys() == {"inner", "execute"}:
        return chained["inner"], chained["execute"]
    return lambda request, execute: execute(request), handler


def _pass(request: ToolCallRequest) -> NoReturn:
    raise edits.Passed(request.tool_call["args"])


def _refusal_of_edit(execute: Any, request: ToolCallRequest, approval: Approval) -> ToolMessage | None:
    """Send an edit through the other middleware, which saw only the model's call."""
    if not approval.edited:
        return None
    try:
        outcome = _node_of(execute)._wrap_tool_call(_on_trial(request, approval), _pass)
    except edits.Passed as passed:
        outcome = passed
    return _verdict(request, approval, outcome)


async def _arefusal_of_edit(execute: Any, request: ToolCallRequest, approval: Approval) -> ToolMessage | None:
    if not approval.edited:
        return None
    try:
        outcome = await _node_of(execute)._awrap_tool_call(_on_trial(request, approval), _pass)
    except edits.Passed as passed:
        outcome = passed
    return _verdict(request, approval, outcome)


def _node_of(execute: Any) -> Any:
    while isinstance(execute, partial):  # the gate of another `Approvals`
        execute = execute.args[0]
    return getclosurevars(execute).nonlocals["self"]


def _on_trial(request: ToolCallRequest, approval: Approval) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": copy.deepcopy(approval.arguments)})


def _verdict(request: ToolCallRequest, approval: Approval, outcome: Any) -> ToolMessage | None:
    if isinstance(request.tool_call, _ApprovedCall):
        refusal = edits.refusal("another approval is for the call as it was.")
    elif isinstance(outcome, edits.Passed):
        refusal = edits.undoing(request.tool_call["args"], approval, outcome.arguments)
    else:
        refusal = edits.refusal(_outcome(request, outcome)[0])
    return _message(request, Reply(refusal)) if refusal else None


def _turn_in(messages: list[BaseMessage]) -> AIMessage | None:
    return next((message for message in reversed(messages) if isinstance(message, AIMessage)), None)


def _interrupts(paused: Any) -> Sequence[Any]:
    if isinstance(paused, Mapping):
        return paused.get("__interrupt__", ())
    if not hasattr(paused, "interrupts"):
        raise TypeError("Pass what `invoke` returned, or the graph's `get_state(config)`.")
    return paused.interrupts


def _messages_in(state: Any, key: str) -> list[BaseMessage]:
    if not isinstance(state, list):
        state = state.get(key, ()) if isinstance(state, Mapping) else getattr(state, key, ())
    return [message for message in state if isinstance(message, BaseMessage)]


def _call(call: Json, tool: BaseTool | None, messages: list[BaseMessage], config: Json) -> ToolCall:
    turn = _turn_in(messages)
    thread = config.get("thread_id")
    return ToolCall(
        tool=call["name"],
        arguments=call["args"],
        schema=convert_to_openai_function(tool).get("parameters") if tool else None,
        transcript=((_ROLES[each.type], str(each.text)) for each in messages if each.type in _ROLES),
        call_id=call["id"],
        conversation=None if thread is None else str(thread),
        turn=(turn and turn.id) or config["checkpoint_ns"],
    )


def _approved(request: ToolCallRequest, approval: Approval) -> ToolCallRequest:
    arguments = approval.arguments if approval.edited else request.tool_call["args"]
    call: Any = _ApprovedCall(request.tool_call, args=arguments)
    return request.override(tool_call=call)


def _message(request: ToolCallRequest, reply: Reply) -> ToolMessage:
    call, status = request.tool_call, "error" if reply.failed else "success"
    return ToolMessage(reply.text, name=call["name"], tool_call_id=call["id"], status=status)


def _reply_in(request: ToolCallRequest, result: Any) -> ToolMessage | None:
    """The message that answers this call. A tool may put it inside a command."""
    if isinstance(result, ToolMessage):
        return result if result.tool_call_id == request.tool_call["id"] else None
    if isinstance(result, Command):
        return _reply_in(request, result.update)
    parts = result.values() if isinstance(result, dict) else result if isinstance(result, list) else ()
    return next(filter(None, (_reply_in(request, part) for part in parts)), None)


def _outcome(request: ToolCallRequest, result: Any) -> tuple[Any, bool]:
    message = _reply_in(request, result)
    return (result, False) if message is None else (message.content, message.status == "error")


def _told(request: ToolCallRequest, result: Any, remark: str) -> Any:
    if remark and (message := _reply_in(request, result)):
        if isinstance(message.content, str):
            message.content = f"{message.content}\n\n{remark}"
        else:
            message.content = [*message.content, {"type": "text", "text": remark}]
    return result
