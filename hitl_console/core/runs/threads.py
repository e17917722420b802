"""A chat's thread: one conversation of one user, agent and customer. Its input comes from a browser."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.base import sql
from hitl_console.base.db import transaction
from hitl_console.base.errors import Conflict, NotFound
from hitl_console.base.values import digest, same_json
from hitl_console.core.locks import lock_conversation, lock_request
from hitl_console.core.models import Kind, Request, RequestStatus, Run
from hitl_console.core.requests import closing, deadlines, deciding, proposals
from hitl_console.core.runs import catalogue, customers, lifecycle

PASSED_OVER = "The requester chose not to answer."


@dataclass(frozen=True)
class Thread:
    actor: Actor
    agent: str
    customer: str
    keys: list[str]
    lock: str


@dataclass(frozen=True)
class Reply:
    """To a question."""

    request_id: UUID
    answer: Any = None
    is_passed_over: bool = False


def named(actor: Actor, agent: str, customer: str, thread_id: str) -> Thread:
    actor.require(Role.REQUESTER, "Chatting with an agent")
    agent = catalogue.known_agent(actor.acting_as(agent))
    # Whatever else the token may do, its customers may not.
    requester = replace(actor, roles=frozenset([Role.REQUESTER]), teams=frozenset())
    keys = customers.keys_of(actor.user_id, customer, agent, thread_id)
    return Thread(requester, agent, customer, keys, digest(["thread", actor.user_id, customer, thread_id]))


def send(
    thread: Thread,
    message_id: str,
    text: str,
    context: dict[str, Any] | None,
    *,
    if_new: Callable[[], None],
    trace_headers: Mapping[str, str] | None = None,
) -> Run:
    """Gives the message's run. A repeat has the same id and text. `if_new` may raise to refuse it."""
    with transaction():
        # The same message on another process waits here, until this one commits or fails.
        sql.lock_digest(thread.lock)
        turns = Run.objects.filter(thread_key__in=thread.keys).order_by("-created_at")
        if conversation_id := turns.values_list("conversation_id", flat=True).first():
            lock_conversation(conversation_id)
        # Read after the lock. If it has just been erased, a new turn there would say whose it was.
        known = list(turns.only("conversation_id", "message_id"))
        for turn in known:
            if turn.message_id == message_id and (run := Run.objects.get(pk=turn.pk)).raw_input == text:
                return run
        if_new()
        return lifecycle.start_run(
            actor=thread.actor,
            agent=thread.agent,
            input=text,
            context=context,
            on_behalf_of=thread.customer,
            conversation_id=known[0].conversation_id if known else None,
            while_waiting=True,
            trace_headers=trace_headers,
            thread_key=thread.keys[0],
            message_id=message_id,
        )


def reply(thread: Thread, replies: Sequence[Reply], *, if_new: Callable[[], None]) -> Request:
    """Take all of these or none. Gives the newest question of the newest turn among them."""
    asked = Request.objects.filter(
        pk__in=[each.request_id for each in replies],
        run__thread_key__in=thread.keys,
        kind=Kind.QUESTION,
        for_requester=True,
    )
    in_order_of_locks = list(asked.order_by("run__created_at", "created_at").values_list("pk", flat=True))
    by_id = {each.request_id: each for each in replies}
    if len(in_order_of_locks) < len(by_id):
        raise NotFound("question")
    deadlines.apply_due_of(in_order_of_locks)
    with transaction():
        for request_id in in_order_of_locks:
            request = lock_request(request_id)
            deadlines.apply(request)
            _take(thread.actor, request, by_id[request_id], if_new)
    return request


def _take(actor: Actor, request: Request, given: Reply, if_new: Callable[[], None]) -> None:
    if request.erased_at or request.status in (RequestStatus.EXPIRED, RequestStatus.CANCELLED):
        # A client can go on only by a reply that is taken. The run's stream says what happened instead.
        return
    if request.is_being_checked or not request.is_pending:
        earlier = proposals.value_of(request) if request.is_pending else request.raw_answer
        if not (given.is_passed_over or same_json(deciding.clean_answer(request, given.answer), earlier)):
            raise Conflict("already_decided", "This question already has another answer.")
    elif given.is_passed_over:
        request.closed_because = PASSED_OVER
        closing.close(request, RequestStatus.EXPIRED, actor, {"because": PASSED_OVER})
    else:
        if_new()
        decision = deciding.Decision("answer", request.version, answer=given.answer)
        proposals.submit(actor=actor, request_id=request.pk, decision=decision, typed={})
