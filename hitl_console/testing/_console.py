"""What the `hitl` fixture gives a test. docs/reference/testing.md is its reference."""

from base64 import b64encode
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from itertools import count
from pathlib import Path
from typing import Any
from uuid import UUID

from django.conf import settings
from griptape.structures import Structure

from hitl_console.accounts import users
from hitl_console.accounts.actors import SHELL, Actor, actor_for
from hitl_console.accounts.models import Role, User
from hitl_console.base import clock
from hitl_console.core import evidence, runs
from hitl_console.core.models import Agent, Request, Run
from hitl_console.core.requests import deciding, stages
from hitl_console.core.runs import catalogue
from hitl_console.engine.registry import Registration, registrations
from hitl_console.griptape.agents.loading import import_sources
from hitl_console.griptape.cases import files, verdicts
from hitl_console.griptape.cases.verdicts import Verdict
from hitl_console.griptape.framework import new_runner
from hitl_console.griptape.models.scripted import Reply, ScriptedPromptDriver, Turn
from hitl_console.testing._inline import work_until_idle

_REQUEST_FIELDS = frozenset(
    {"kind", "status", "tool", "activity", "summary", "preview", "reason", "arguments", "schema", "risk"}
    | {"team", "min_approvals", "stages", "expires_at", "feedback", "answer", "evidence"}
)


class Console:
    def __init__(self, root: Path, *, is_parallel: bool) -> None:
        self._root = root
        self._agents: dict[str, Registration] = {}
        self._runner = new_runner(self._agents, is_parallel=is_parallel)
        self._replies: deque[Reply | Callable[[Turn], Reply]] = deque()
        self._operators = count(1)
        self._mistake: Exception | None = None
        # What the scripted model was shown, turn by turn.
        self.turns: list[Turn] = []

    def script(self, *replies: Reply | Callable[[Turn], Reply]) -> None:
        """Queue the model's next replies. From here on they stand in for every agent's own model."""
        self._replies.extend(replies)
        self._runner.host.model = ScriptedPromptDriver(self._next_reply)

    def start(
        self,
        agent: str | Callable[[], Structure],
        input: str = "",
        *,
        context: dict[str, Any] | None = None,
        on_behalf_of: str = "",
    ) -> "RunHandle":
        """Start a registered agent, or a factory, and go on until it waits or ends."""
        name = self._add_agent(agent)
        return self._start(agent=name, input=input, context=context, on_behalf_of=on_behalf_of)

    def run_case(self, path: str | Path, agent: str | Callable[[], Structure] | None = None) -> Verdict:
        """Put a case to its agent, or to this one, for one model turn. No tool runs."""
        case = files.read(self._root / path)
        registration = self._agents[self._add_agent(agent or case.agent)]
        verdict = verdicts.judge(case, registration, self._runner.host.model)
        self._raise_mistake()
        return verdict

    def advance(self, **duration: float) -> None:
        """Let time pass, such as `days=3`: deadlines expire, and back-offs end."""
        clock.offset += timedelta(**duration)
        self._work()

    def _start(self, **fields: Any) -> "RunHandle":
        run = runs.start_run(actor=self._person("requester", Role.REQUESTER), **fields)
        self._work()
        return RunHandle(self, run.pk)

    def _work(self) -> None:
        work_until_idle(self._runner)
        self._raise_mistake()

    def _raise_mistake(self) -> None:
        mistake, self._mistake = self._mistake, None
        if mistake:
            raise mistake

    def _next_reply(self, turn: Turn) -> Reply:
        self.turns.append(turn)
        try:
            assert self._replies, (
                f"The script has no reply left. The model was last shown: {turn.messages[-1]}"
            )
            reply = self._replies.popleft()
            return reply(turn) if callable(reply) else reply
        except Exception as mistake:
            # The engine would take it for an outage.
            self._mistake = mistake
            raise LookupError(str(mistake)) from None

    def _person(self, name: str, role: str) -> Actor:
        user = User.objects.filter(username=name).first() or users.add_user(
            actor=SHELL, name=name, roles=[role]
        )
        return actor_for(user, "page", may_approve_high_risk=True)

    def _add_agent(self, agent: str | Callable[[], Structure]) -> str:
        if isinstance(agent, str):
            registration = self._find(agent)
        else:
            known = (found for found in registrations.values() if found.factory is agent)
            registration = next(known, Registration(f"agent-{len(self._agents) + 1}", agent, self._root, 0))
        self._agents[registration.name] = registration
        catalogue.publish_agents([Agent(name=registration.name, published_at=clock.now())])
        return registration.name

    def _find(self, name: str) -> Registration:
        errors: list[str] = []
        if not any(found.name == name for found in registrations.values()):
            paths = {source: self._root / source for source in settings.HITL_AGENTS}
            errors = import_sources(str(path) if path.exists() else source for source, path in paths.items())
        by_name = {found.name: found for found in registrations.values()}
        if name not in by_name:
            raise LookupError(
                " ".join([f"No agent {name!r} is registered; these are: {sorted(by_name)}.", *errors])
            )
        return by_name[name]


class RunHandle:
    """Always shows the run as it is now."""

    def __init__(self, console: Console, run_id: UUID) -> None:
        self._console, self._id = console, run_id
        self.id = str(run_id)

    @property
    def status(self) -> str:
        return self._row().status

    @property
    def output(self) -> str | None:
        return self._row().output

    @property
    def output_cut_short(self) -> bool:
        return self._row().output_cut_short

    @property
    def error(self) -> str | None:
        return self._row().error

    @property
    def requests(self) -> list["RequestHandle"]:
        """All that the run has asked, oldest first; those that were asked together, in the calls' order."""
        rows = list(self._row().requests.order_by("created_at"))
        turn_began: dict[str, int] = {}
        for index, row in enumerate(rows):
            turn_began.setdefault(_turn_of(row), index)
        rows.sort(key=lambda row: (turn_began[_turn_of(row)], len(row.key), row.key))
        return [RequestHandle(self._console, row.pk) for row in rows]

    @property
    def pending(self) -> list["RequestHandle"]:
        return [request for request in self.requests if request.status == "pending"]

    @property
    def request(self) -> "RequestHandle":
        """The one pending request."""
        pending = self.pending
        if len(pending) != 1:
            raise AssertionError(f"Expected one pending request, found {pending}, in {self!r}.")
        return pending[0]

    def follow_up(self, input: str = "", *, while_waiting: bool = False) -> "RunHandle":
        row = self._row()
        return self._console._start(
            agent=row.agent, input=input, conversation_id=row.conversation_id, while_waiting=while_waiting
        )

    def cancel(self) -> None:
        runs.cancel_run(actor=self._console._person("requester", Role.REQUESTER), run_id=self._id)

    def retry(self) -> None:
        runs.retry_run(actor=self._console._person("requester", Role.REQUESTER), run_id=self._id)
        self._console._work()

    def _row(self) -> Run:
        return Run.objects.get(pk=self._id)

    def __repr__(self) -> str:
        row = self._row()
        return f"<run of {row.agent}: {row.status}, output={row.output!r}, error={row.error!r}>"


class RequestHandle:
    """The request as an operator sees it now. Each vote comes from a new person, so quorums can be met."""

    def __init__(self, console: Console, request_id: UUID) -> None:
        self._console, self._id = console, request_id

    def __getattr__(self, name: str) -> Any:
        if name not in _REQUEST_FIELDS:
            raise AttributeError(f"A request has no {name!r}. It has: {', '.join(sorted(_REQUEST_FIELDS))}.")
        value = getattr(Request.objects.get(pk=self._id), name)
        return (value or None) if name == "team" else value

    @property
    def stages(self) -> list[dict[str, Any]]:
        return stages.described(Request.objects.get(pk=self._id))

    @property
    def evidence(self) -> list[dict[str, Any]]:
        """The masked items, in the form in which they were given."""
        request = Request.objects.get(pk=self._id)
        items = evidence.items_of(request)
        for item in items:
            if item["type"] == "image":
                item["data"] = b64encode(request.images.get(pk=item.pop("id")).data).decode()
                del item["width"], item["height"]
        return items

    def approve(self, feedback: str = "") -> None:
        self._decide("approve", feedback=feedback)

    def edit(self, /, **changes: Any) -> None:
        """Approve with these arguments changed."""
        self._decide("approve", arguments={**self.arguments, **changes})

    def deny(self, feedback: str = "") -> None:
        self._decide("deny", feedback=feedback)

    def reply(self, answer: Any) -> None:
        """Answer a question: text, a choice, or a dict of the form's fields."""
        self._decide("answer", answer=answer)

    def _decide(self, action: str, **fields: Any) -> None:
        console = self._console
        actor = console._person(f"operator-{next(console._operators)}", Role.ADMIN)
        version = Request.objects.get(pk=self._id).version
        deciding.decide(actor=actor, request_id=self._id, action=action, version=version, **fields)
        console._work()

    def __repr__(self) -> str:
        return f"<{self.kind} {self.summary!r}: {self.status}>"


def _turn_of(request: Request) -> str:
    return request.step_key.rpartition(".")[0]
