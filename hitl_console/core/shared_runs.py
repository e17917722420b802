"""What an operator sees of a run that also asked something of another team.

The model reads every call and its result, so its turns, its other calls and the run's output can all quote
that team's request. The operator gets the run's input and context, and their own teams' calls.
"""

from collections.abc import Collection, Iterable
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat

from hitl_console._shared.options import ADMINS_ONLY
from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.core import access
from hitl_console.core.models import Request, Rule, Run

# It belongs to the conversation, and to no team.
_ONLY_FOR_REQUESTER = Q(for_requester=True, audience=ADMINS_ONLY)


def others_requests(actor: Actor) -> QuerySet[Request]:
    """The requests that make their runs shared for this actor."""
    if actor.has(Role.AUDITOR):
        return Request.objects.none()
    is_visible = Exists(access.visible_requests(actor).filter(pk=OuterRef("pk")))
    return Request.objects.filter(~is_visible).exclude(_ONLY_FOR_REQUESTER)


def withhold_endings(actor: Actor, runs: Iterable[Run]) -> set[UUID]:
    """Blank the output and errors of the shared ones among these loaded runs, and give their ids."""
    unowned = [run for run in runs if not access.owns(actor, run)]
    shared = set(others_requests(actor).filter(run__in=unowned).values_list("run", flat=True))
    for run in unowned:
        if run.pk in shared:
            run.output, run.output_cut_short, run.error, run.setback = None, False, None, ""
    return shared


def standing_approvals(actor: Actor) -> QuerySet[Rule]:
    """Those of the runs that the actor sees. In a shared run, only those given on one of their requests."""
    in_run = Q(run=OuterRef("run"))
    given_on = access.visible_requests(actor).alias(
        call=Concat("tool", Value("."), "activity", output_field=TextField())
    )
    given_on = given_on.filter(in_run, call=OuterRef("tool"), votes__user=OuterRef("created_by"))
    return Rule.objects.filter(
        ~Exists(others_requests(actor).filter(in_run)) | Exists(given_on), run__in=access.visible_runs(actor)
    )


def own_steps(actor: Actor, run: Run) -> Collection[str] | None:
    """The keys of the steps that the actor may read, or None for all of them."""
    theirs = list(others_requests(actor).filter(run=run).values_list("step_key", flat=True))
    if not theirs:
        return None
    own = access.visible_requests(actor).filter(run=run).values_list("step_key", flat=True)
    return [key for key in own if not any(f"{other}/".startswith(f"{key}/") for other in theirs)]
