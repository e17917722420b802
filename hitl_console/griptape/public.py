"""What `hitl_console` exports. Importing it needs no Django set-up: the engine loads only inside a run."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, Literal, TypeVar, overload

from attrs import define, field, validators
from griptape.artifacts import TextArtifact
from griptape.events import BaseEvent, EventBus
from griptape.tools import BaseTool
from griptape.utils.decorators import activity
from pydantic import BaseModel
from schema import Literal as Field
from schema import Optional, Schema

from hitl_console._shared.options import Evidence, Stages
from hitl_console.engine.attempts import scopes
from hitl_console.engine.attempts.scopes import current_call, current_run
from hitl_console.engine.gates.declarations import requires_hitl, terms_from
from hitl_console.engine.outcomes import Decision, RequestExpired
from hitl_console.engine.registry import register
from hitl_console.griptape import events
from hitl_console.griptape.activities import gate
from hitl_console.griptape.patches import event_bus

__all__ = ["Decision", "RequestExpired", "current_call", "current_run", "gate", "register", "requires_hitl"]

T = TypeVar("T")
Form = TypeVar("Form", bound=BaseModel)
Response = TypeVar("Response", bound=BaseEvent)


def confirm(
    summary: str,
    details: Any = None,
    *,
    team: str | None = None,
    risk: str = "medium",
    expires_in: timedelta | None = None,
    min_approvals: int = 1,
    stages: Stages | None = None,
    evidence: Evidence | Callable[[Any], Evidence | None] | None = None,
    use_within: timedelta | None = None,
) -> Decision:
    """Ask an operator in the middle of a tool. `details` is text, or a dict of JSON values."""
    terms = terms_from(
        team=team,
        risk=risk,
        expires_in=expires_in,
        min_approvals=min_approvals,
        stages=stages,
        use_within=use_within,
    )
    scope = scopes.inside_run("confirm()")
    from hitl_console.engine import questions

    return questions.confirm(scope, summary, details, terms, evidence)


@overload
def ask(question: str, choices: Sequence[str] | None = None, form: None = None, **options: Any) -> str: ...
@overload
def ask(question: str, choices: None = None, *, form: type[Form], **options: Any) -> Form: ...
def ask(  # type: ignore[misc]
    question: str,
    choices: Sequence[str] | None = None,
    form: type[BaseModel] | None = None,
    to: Literal["requester", "operator"] = "requester",
    *,
    team: str | None = None,
    risk: str = "medium",
    expires_in: timedelta | None = None,
) -> Any:
    """Ask for text, one of `choices`, or an instance of the pydantic `form`. Raises `RequestExpired`."""
    if to not in ("requester", "operator"):
        raise ValueError(f"to must be 'requester' or 'operator', not {to!r}.")
    if choices is not None and (
        form or isinstance(choices, str) or not all(isinstance(c, str) for c in choices)
    ):
        raise ValueError("Give ask() either choices, as a list of strings, or a form.")
    if form is not None and not (isinstance(form, type) and issubclass(form, BaseModel)):
        raise ValueError("form must be a pydantic model class.")
    terms = terms_from(team=team, risk=risk, expires_in=expires_in)
    scope = scopes.inside_run("ask()")
    from hitl_console.engine import questions

    return questions.ask(scope, question, choices, form, terms, for_requester=to == "requester")


def publish_and_wait(
    event: BaseEvent,
    response_event_type: type[Response],
    *,
    team: str | None = None,
    risk: str = "medium",
    expires_in: timedelta | None = None,
) -> Response:
    """Show `event` to an operator and return their answer as a `response_event_type`.

    Raises `RequestExpired`. Outside a run, publishes on the EventBus and returns what a listener answers.
    """
    terms = terms_from(team=team, risk=risk, expires_in=expires_in)
    scope = scopes.current()
    if scope is None:
        scopes.refuse_in_stray_thread("publish_and_wait()")
        return events.ask_listeners(event, response_event_type)
    from hitl_console.engine import questions

    form, values = events.form_for(response_event_type), events.values_of(event)
    summary, announce = events.summary_of(event, values), partial(EventBus.publish_event, event)
    return questions.ask_about_event(
        scope, summary, values, form, terms, announce=announce, parse=events.instance_from
    )


def step(name: str, fn: Callable[[], T]) -> T:
    """Run `fn` once in this run, however often the code around it replays, and give its result."""
    scope = scopes.current()
    if scope is None:
        scopes.refuse_while_describing("step()")
        scopes.refuse_in_stray_thread("step()")
        return fn()
    from hitl_console.engine import steps

    return steps.run_named_step(scope, name, fn)


@define
class AskUserTool(BaseTool):
    """Lets the model ask whoever started the run, or an operator. `to` and `team` are as for `ask`."""

    _only_asks = True

    to: Literal["requester", "operator"] = field(
        default="requester", kw_only=True, validator=validators.in_(("requester", "operator"))
    )
    team: str | None = field(default=None, kw_only=True, validator=lambda _, __, team: terms_from(team=team))

    @activity(
        {
            "description": "Ask the user a question and wait for the answer. Use it instead of guessing.",
            "schema": Schema(
                {
                    Field("question", description="One clear question."): str,
                    Optional(
                        Field("choices", description="The possible answers, if there are only a few.")
                    ): [str],
                }
            ),
        }
    )
    def ask_user(self, question: str, choices: list[str] | None = None) -> TextArtifact:
        return TextArtifact(ask(question, choices or None, to=self.to, team=self.team))


event_bus.add_publish_and_wait(publish_and_wait)
