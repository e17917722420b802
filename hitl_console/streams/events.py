"""The AG-UI events that take a client from what it has been told to what is true now.

No event is stored. Replays and retries therefore cannot repeat any: they only change what is true.
"""

from collections.abc import Iterator
from dataclasses import replace

from ag_ui import core as ag_ui
from ag_ui.encoder import EventEncoder

from hitl_console.core.runs.partials import Partial
from hitl_console.core.runs.public import Question, State
from hitl_console.streams.positions import Position, digest_of

_WAITING = "waiting_for_person"
_WITHDRAWN = "withdrawn"
_encoder = EventEncoder()


class Events:
    """Those of one connection, each as the text of a server-sent event."""

    def __init__(self, position: Position, *, thread_id: str, run_id: str) -> None:
        self._at, self._thread_id, self._run_id = position, thread_id, run_id
        # A client checks each connection by itself, so one that joins a message has to start it again.
        self._is_in_message = False
        self.are_over = False

    def start(self) -> str:
        ours = {"hitlRunId": str(self._at.run_id)}
        return self._say(ag_ui.RunStartedEvent(thread_id=self._thread_id, run_id=self._run_id, metadata=ours))

    def catch_up(self, state: State, partial: Partial | None = None) -> Iterator[str]:
        if not state.waits_for_staff:
            yield from self._tell_waiting(state)
        if not self._at.has_reply:
            yield from self._messages(state, partial)
        yield from self._tell_waiting(state)
        questions = digest_of(str([(each.id, each.errors) for each in state.questions]))
        if state.reply is not None:
            yield self._finish(ag_ui.RunFinishedSuccessOutcome(), is_cut_short=state.is_cut_short)
        elif state.has_ended:
            yield self.fail("no_reply", "Sorry, this message could not be answered.")
        elif state.questions and questions != self._at.questions:
            yield from self._leave_message()
            self._at = replace(self._at, questions=questions)
            interrupts = list(map(_interrupt, state.questions))
            yield self._finish(ag_ui.RunFinishedInterruptOutcome(interrupts=interrupts))

    def fail(self, code: str, message: str) -> str:
        self.are_over = True
        return self._say(ag_ui.RunErrorEvent(code=code, message=message))

    def _messages(self, state: State, partial: Partial | None) -> Iterator[str]:
        for remark in state.remarks[self._at.number :]:
            yield from self._write_whole(remark)
        if state.reply is not None:
            yield from self._write_whole(state.reply, is_reply=True)
        elif state.has_ended:
            yield from self._withdraw()
        elif partial and partial.number == self._at.number and partial.attempt >= state.attempt:
            # A shorter one is late, or from a new try that may yet come to the same words.
            yield from self._write(partial.text) if len(partial.text) >= self._at.length else ()

    def _write(self, text: str) -> Iterator[str]:
        if not self._at.leads_to(text):
            yield from self._withdraw(has_successor=bool(text))
        if delta := text[self._at.length :]:
            yield from self._enter_message(self._at)
            self._at = self._at.having(text)
            yield self._say(ag_ui.TextMessageContentEvent(message_id=self._at.message_id, delta=delta))

    def _write_whole(self, text: str, *, is_reply: bool = False) -> Iterator[str]:
        yield from self._write(text)
        if text:
            yield from self._enter_message(self._at)
        end = ag_ui.TextMessageEndEvent(message_id=self._at.message_id)
        self._at = replace(self._at.having(""), number=self._at.number + 1, has_reply=is_reply)
        if text:
            self._is_in_message = False
            yield self._say(end)

    def _withdraw(self, *, has_successor: bool = False) -> Iterator[str]:
        """AG-UI cannot take text back, but an activity replaces the message that has its id."""
        if self._at.length:
            yield from self._leave_message()
            revised = self._at.revised()
            if has_successor:
                # First, so that a client which is cut off here has one of the two among its messages.
                yield from self._enter_message(revised)
            message_id, self._at = self._at.message_id, revised
            yield self._activity(message_id, _WITHDRAWN)

    def _enter_message(self, at: Position) -> Iterator[str]:
        if not self._is_in_message:
            self._is_in_message = True
            yield self._say(ag_ui.TextMessageStartEvent(message_id=at.message_id, role="assistant"))

    def _leave_message(self) -> Iterator[str]:
        if self._is_in_message:
            self._is_in_message = False
            yield self._say(ag_ui.TextMessageEndEvent(message_id=self._at.message_id))

    def _tell_waiting(self, state: State) -> Iterator[str]:
        if state.waits_for_staff not in (None, self._at.waits_for_staff):
            self._at = replace(self._at, waits_for_staff=state.waits_for_staff)
            yield self._activity(f"{self._at.run_id}.waiting", _WAITING, waiting=state.waits_for_staff)

    def _activity(self, message_id: str, kind: str, **content: object) -> str:
        return self._say(
            ag_ui.ActivitySnapshotEvent(
                message_id=message_id, activity_type=kind, content=content, replace=True
            )
        )

    def _finish(
        self,
        outcome: ag_ui.RunFinishedSuccessOutcome | ag_ui.RunFinishedInterruptOutcome,
        *,
        is_cut_short: bool = False,
    ) -> str:
        self.are_over = True
        return self._say(
            ag_ui.RunFinishedEvent(
                thread_id=self._thread_id,
                run_id=self._run_id,
                outcome=outcome,
                metadata={"cutShort": True} if is_cut_short else None,
            )
        )

    def _say(self, event: ag_ui.BaseEvent) -> str:
        return f"id: {self._at.event_id}\n{_encoder.encode(event)}"


def _interrupt(question: Question) -> ag_ui.Interrupt:
    return ag_ui.Interrupt(
        id=str(question.id),
        reason="input_required",
        message=question.text,
        response_schema=question.schema,
        expires_at=question.expires_at.isoformat() if question.expires_at else None,
        metadata={"errors": question.errors} if question.errors else None,
    )
