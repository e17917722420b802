"""Following a run from a terminal. Prompts go to standard error, so that the output can be piped."""

import json
import os
import select
import sys
import termios
import time
from collections.abc import Container
from dataclasses import replace
from typing import Any
from uuid import UUID

import regex
from django.conf import settings

from hitl_console.accounts.actors import Actor
from hitl_console.base import logs
from hitl_console.base.errors import Problem, invalid_field
from hitl_console.core import access, evidence
from hitl_console.core.models import Kind, Request, Run
from hitl_console.core.requests import deciding, later_messages, progress, revealing, teamwork, warnings
from hitl_console.core.runs import catalogue, delays
from hitl_console.web.forms.schema_fields import unwrap_schema

_POLL_SECONDS = 0.2
_UNSEEN = regex.compile(r"[[\p{C}\p{Default_Ignorable_Code_Point}\p{Zl}\p{Zp}\u2800]--[\n\t]]", regex.V1)
_CONTROL = regex.compile(r"\p{Cc}")
_MENUS: dict[str, dict[str, str]] = {
    Kind.APPROVAL: {"approve": "approve", "deny": "deny", "edit": "edit", "yes": "approve", "no": "deny"},
    Kind.RECOVERY: {"retry": "retry", "done": "mark_done", "failed": "mark_failed"},
}


class _Overtaken(Exception):
    """The request changed while its prompt was open."""


def printable(text: str) -> str:
    """A model's text must not move the cursor or hide itself."""
    return _UNSEEN.sub(lambda found: f"<U+{ord(found[0]):04X}>", text)


def harmless(text: str) -> str:
    """For output, on which nobody decides: emoji and joiners stay, and only control characters are shown."""
    return _CONTROL.sub(lambda found: printable(found[0]), text)


class Terminal:
    def __init__(self, actor: Actor) -> None:
        self._actor = actor
        self._seen: set[tuple[UUID, int]] = set()
        # The marks of the warnings printed for the request at the prompt.
        self._warned: set[str] = set()

    def say(self, text: str, end: str = "\n") -> None:
        print(printable(text), end=end, file=logs.unmasked(sys.stderr), flush=True)

    def follow(self, run_id: UUID) -> Run:
        told = ""
        while (run := Run.objects.get(pk=run_id)).is_active:
            for request in run.requests.filter(decided_at=None).order_by("created_at"):
                if (request.pk, request.version) not in self._seen:
                    self._seen.add((request.pk, request.version))
                    self._present(request)
            if (delay := delays.delay_of(run, list(catalogue.live_workers()))) and delay.message != told:
                self.say(told := delay.message)
            time.sleep(_POLL_SECONDS)
        return run

    def _present(self, request: Request) -> None:
        page = f"{settings.HITL_BASE_URL}/requests/{request.pk}/"
        elsewhere = f"Waiting for {page}"
        if not access.can_see(self._actor, request):
            self.say(f"\n{elsewhere}")
            return
        self.say(f"\n{request.summary}")
        if request.kind != Kind.QUESTION:
            self.say(f"  {request.call_name}, {request.risk} risk. {request.reason}")
        for because in request.held_because:
            self.say(f"  {because}")
        if request.takes_several:
            self.say(f"  It takes {request.takes}.")
        self._show(request.arguments, request.preview, request.left_out)
        if captions := [evidence.caption_of(item) for item in evidence.items_of(request)]:
            self.say(f"Its page shows evidence ({'; '.join(captions)}): {page}")
        if places := revealing.concealed_in(request).places:
            how = "Its page can reveal it" if request.kind == Kind.QUESTION else "Type reveal to see it"
            why = "it matches a redacted value or looks like a credential"
            self.say(f"Masked only because {why}: {', '.join(places)}. {how}.")
        self._warned.clear()
        self._warn(request)
        if refusal := access.refusal(self._actor, request, access.ACTIONS[request.kind][0]):
            self.say(f"{refusal.message} {elsewhere}")
        else:
            self._take_decision(request, elsewhere)

    def _show(self, arguments: dict[str, Any], text: str, left_out: Container[str] = ()) -> None:
        for name, value in arguments.items():
            mark = " (left out: the default)" if name in left_out else ""
            self.say(f"  {name}: {json.dumps(value, ensure_ascii=False)}{mark}")
        for line in text.splitlines():
            self.say(f"  | {line}")

    def _warn(self, request: Request, edited: dict[str, Any] | None = None) -> bool:
        """Print the warnings that are new, and say whether there were any."""
        current = Request.objects.get(pk=request.pk)
        found = warnings.warnings_of(self._actor, current)
        if edited is not None and current.version == request.version:
            of_edit = warnings.warnings_of_edit(self._actor, current, edited)
            found += [replace(each, text=f"With your edit: {each.text}") for each in of_edit]
        news = warnings.not_shown(found, self._warned)
        for warning in news:
            self._warned.add(warning.mark)
            lines = [warning.text]
            if warning.code == warnings.Code.COMMENTS:
                comments = teamwork.comments_on(self._actor, [current])[current.pk]
                lines = [f"{each.user.username} commented: {each.text}" for each in comments]
            elif warning.code == warnings.Code.LATER_MESSAGES:
                messages = later_messages.whole(self._actor, current)
                lines = [warnings.describe_message(each.text) for each in messages]
            for line in lines:
                self.say("Warning: " + line.replace("\n", "\n  | "))
        return bool(news)

    def _take_decision(self, request: Request, elsewhere: str) -> None:
        while True:
            try:
                choice = self._answer(request) if request.kind == Kind.QUESTION else self._choice(request)
                # A script's next line was meant for the next prompt, so only a person is asked again.
                is_news = self._warn(request, choice.get("arguments"))
                if is_news and choice["action"] != "deny" and sys.stdin.isatty():
                    self.say("That is new, so nothing was decided. Choose again.")
                    continue
                decided = deciding.decide(
                    actor=self._actor, request_id=request.pk, version=request.version, **choice
                )
            except _Overtaken:
                self.say("\nThat request was decided or changed elsewhere.")
                return
            except Problem as problem:
                self.say(problem.message)
                if problem.status == 422:
                    continue
                return
            self._seen.add((decided.pk, decided.version))
            self.say(
                f"It needs {progress.still_needed(decided) or 'a last approval'}. {elsewhere}"
                if decided.is_pending
                else f"{decided.status.capitalize()}."
            )
            return

    def _reveal(self, request: Request) -> None:
        seen = revealing.reveal(actor=self._actor, request_id=request.pk)
        self._show(seen.arguments, "\n".join(filter(None, (seen.summary, seen.preview))))
        for item in seen.evidence:
            self.say(f"  | {json.dumps(item, ensure_ascii=False)}")
        self._warn(request)

    def _choice(self, request: Request) -> dict[str, Any]:
        menu = _MENUS[request.kind]
        prompt = ", ".join(f"[{word[0]}]{word[1:]}" for word in list(menu)[:3])
        while (typed := self._read(request, f"{prompt}: ").lower()) == "reveal":
            self._reveal(request)
        action = next((menu[word] for word in menu if typed in (word, word[0])), None)
        if action is None:
            raise invalid_field("action", f"Type one of: {prompt}.")
        request.refresh_from_db(fields=["revealed_to"])
        if (
            action in ("approve", "edit")
            and sys.stdin.isatty()
            and revealing.must_reveal(self._actor, request)
        ):
            raise invalid_field("action", "Part of this is masked. Type reveal first.")
        if action == "edit":
            changes = _json(self._read(request, 'Changes as JSON, like {"amount": 5}: '), "The changes")
            if not isinstance(changes, dict):
                raise invalid_field("arguments", "The changes must be a JSON object.")
            return {"action": "approve", "arguments": {**request.arguments, **changes}}
        if action in ("approve", "retry"):
            return {"action": action}
        return {"action": action, "feedback": self._read(request, "Feedback for the agent: ")}

    def _answer(self, request: Request) -> dict[str, Any]:
        schema = request.schema
        if "properties" not in schema:
            return {"action": "answer", "answer": self._field(request, "Answer", schema, required=True)}
        required = schema.get("required", ())
        values = {
            name: self._field(request, name, field, required=name in required)
            for name, field in schema["properties"].items()
        }
        return {
            "action": "answer",
            "answer": {name: value for name, value in values.items() if value is not None},
        }

    def _field(self, request: Request, name: str, schema: dict[str, Any], *, required: bool) -> Any:
        schema, _ = unwrap_schema(schema, request.schema)
        kind, choices = schema.get("type"), schema.get("enum", [])
        for number, choice in enumerate(choices, 1):
            self.say(f"  {number}. {choice}")
        hint = {"string": "", "boolean": " (y/n)"}.get(str(kind), f" ({kind or 'JSON'})")
        typed = self._read(request, f"{name}{hint}{'' if required else ' (optional)'}: ")
        if not typed:
            return None
        if typed.isdecimal() and typed not in map(str, choices) and 1 <= int(typed) <= len(choices):
            return choices[int(typed) - 1]
        if kind == "boolean":
            return {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}.get(
                typed.lower(), typed
            )
        return typed if kind == "string" else _json(typed, name)

    def _read(self, request: Request, prompt: str) -> str:
        if sys.stdin is None:  # closed, as some schedulers leave it
            raise EOFError
        if sys.stdin.isatty():
            # What was typed before this prompt showed was not meant for it.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
        self.say(prompt, end="")
        unchanged = Request.objects.filter(pk=request.pk, version=request.version, decided_at=None)
        line = b""
        # Unbuffered, so that select() sees whatever is left.
        while not line.endswith(b"\n"):
            if not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
                if not unchanged.exists():
                    raise _Overtaken
            elif byte := os.read(sys.stdin.fileno(), 1):
                line += byte
            elif line:
                break
            else:
                raise EOFError
        return os.fsdecode(line).strip()


def _json(text: str, name: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise invalid_field(
            name, f"{name} must be JSON; write numbers like 1234.5, with no separators."
        ) from None
