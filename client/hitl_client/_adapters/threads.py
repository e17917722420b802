"""Withdrawing the requests of a pause that a LangGraph thread has gone past.

New input or `update_state` discards a pause, and LangGraph tells neither its node nor any callback. So this
wraps the two methods that every invocation goes through, and compares the thread's pause before and after.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, suppress
from functools import wraps
from typing import Any
from weakref import WeakSet

from langgraph._internal._config import ensure_config, patch_configurable
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel

from ..connection import Json
from .base import Adapter
from .gates import ids_of, saved_in

# Where an invocation lists the requests that it pauses for. A subgraph's pause may never reach its thread.
PAUSED_FOR = "__hitl_paused_for"
adapters: WeakSet[Adapter[Any]] = WeakSet()
_stream, _astream = Pregel.stream, Pregel.astream


@wraps(_stream)
def _watched_stream(self: Pregel, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
    if not (thread := _thread_of(self, config)):
        return (yield from _stream(self, input, config, **options))
    saver, latest = thread
    checkpoint = saver.get_tuple(latest)
    while _is_update(checkpoint):
        checkpoint = saver.get_tuple(checkpoint.parent_config)
    requests = _pause_in(checkpoint)
    try:
        yield from _stream(self, input, patch_configurable(config, {PAUSED_FOR: requests}), **options)
    finally:
        # A checkpointer that fails now must not hide how the run ended.
        with suppress(Exception):
            for adapter, ids in _left(requests, saver.get_tuple(latest)) if requests else ():
                adapter._run(adapter._gates.drop(ids))


@wraps(_astream)
async def _watched_astream(
    self: Pregel, input: Any, config: Any = None, **options: Any
) -> AsyncIterator[Any]:
    requests: list[Json] = []
    if thread := _thread_of(self, config):
        saver, latest = thread
        checkpoint = await saver.aget_tuple(latest)
        while _is_update(checkpoint):
            checkpoint = await saver.aget_tuple(checkpoint.parent_config)
        requests = _pause_in(checkpoint)
        config = patch_configurable(config, {PAUSED_FOR: requests})
    try:
        chunks: Any = _astream(self, input, config, **options)
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk
    finally:
        with suppress(Exception):
            for adapter, ids in _left(requests, await saver.aget_tuple(latest)) if requests else ():
                await adapter._adrop(ids)


def watch(adapter: Adapter[Any]) -> None:
    adapters.add(adapter)
    graphs: Any = Pregel
    graphs.stream, graphs.astream = _watched_stream, _watched_astream


def _thread_of(graph: Pregel, config: Any) -> tuple[Any, Any] | None:
    """The checkpointer and the thread. None for a subgraph, whose pause its root graph saves too."""
    own = ensure_config(graph.config, config)["configurable"]
    saver = graph.checkpointer is not False and own.get("__pregel_checkpointer", graph.checkpointer)
    if (
        "__pregel_task_id" in own
        or own.get("thread_id") is None
        or not isinstance(saver, BaseCheckpointSaver)
    ):
        return None
    # A checkpointer may go by other keys too, such as a tenant's.
    keys = {name: value for name, value in own.items() if name != "checkpoint_id"}
    return saver, {"configurable": keys | {"thread_id": str(own["thread_id"]), "checkpoint_ns": ""}}


def _is_update(checkpoint: Any) -> bool:
    """Whether a pause may lie behind it, from which nothing has run yet."""
    is_edit = checkpoint and checkpoint.metadata.get("source") in ("update", "fork")
    return bool(is_edit and checkpoint.parent_config and not _pause_in(checkpoint))


def _pause_in(checkpoint: Any) -> list[Json]:
    writes = (checkpoint and checkpoint.pending_writes) or ()
    pauses = [each for _, channel, value in writes if channel == "__interrupt__" for each in value]
    return [request for each in pauses for request in saved_in(getattr(each, "value", None))]


def _left(requests: list[Json], checkpoint: Any) -> Iterator[tuple[Adapter[Any], list[str]]]:
    """Those that the checkpoint does not wait for, once for each token that might withdraw them."""
    kept = ids_of(_pause_in(checkpoint))
    left = [each for each in requests if each["id"] not in kept]
    usable = (each for each in list(adapters) if not each._client._http.is_closed)
    for adapter in {each._gates.exchanges.api._own: each for each in usable}.values():
        page_of = adapter._gates.exchanges.api.page_of
        yield adapter, [each["id"] for each in left if each["url"] == page_of(each["id"])]
