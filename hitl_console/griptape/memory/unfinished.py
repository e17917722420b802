"""Telling the model of the earlier turns that are not answered yet. No memory or store keeps this."""

from griptape.common import PromptStack
from griptape.tasks import PromptTask

from hitl_console.base.values import dump_json
from hitl_console.core.models import Kind, Request, Source
from hitl_console.core.overlaps import Unfinished

# Griptape has already fitted the history to the model's limit, without these.
_QUOTED_CHARACTERS = 1000
_LISTED_REQUESTS = 10


def add_to_prompt(turns: list[Unfinished], task: PromptTask, stack: PromptStack) -> None:
    """As messages just before the task's input. In the system prompt, the user's words would gain weight."""
    after_input, told = PromptStack(), PromptStack()
    if task.output:
        after_input.add_assistant_message(task.output.to_text())
    else:
        for subtask in task.subtasks:
            subtask.add_to_prompt_stack(after_input)
    for turn in turns:
        asked, note = as_told(turn)
        told.add_user_message(asked)
        told.add_assistant_message(note)
    at = len(stack.messages) - len(after_input.messages) - 1
    stack.messages[at:at] = told.messages


def as_told(turn: Unfinished) -> tuple[str, str]:
    """The turn's message, and the note that stands in for its reply."""
    return _brief(turn.input) or "(no input)", _note_on(turn)


def _note_on(turn: Unfinished) -> str:
    waiting_first = sorted(turn.requests, key=lambda each: not each[1])
    lines = list(dict.fromkeys(filter(None, (_line(*each) for each in waiting_first))))
    if (more := len(lines) - _LISTED_REQUESTS) > 0:
        lines[_LISTED_REQUESTS:] = [f"And {more} more."]
    return "\n".join(
        [
            "(A note, which the user has not seen. That message is still being dealt with.",
            *lines,
            "Its reply will follow by itself. Do not make its calls again, and do not promise an outcome.)",
        ]
    )


def _line(request: Request, waits: bool) -> str:
    if request.for_requester:
        return f"Waiting for the user to answer: {_brief(request.summary)}" if waits else ""
    if request.source != Source.GATE:
        # What a tool asks staff is not for the model.
        what = "approval" if request.kind == Kind.APPROVAL else "an answer"
        return f"Waiting for {what} from staff: {request.call_name or 'a step'}" if waits else ""
    asked = request.arguments if request.original_arguments is None else request.original_arguments
    how = "Waiting for approval from staff" if waits else "Already dealt with"
    return f"{how}: {request.call_name} {_brief(dump_json(asked))}"


def _brief(text: str) -> str:
    return text if len(text) <= _QUOTED_CHARACTERS else f"{text[:_QUOTED_CHARACTERS]}…"
