"""What an operator sees of a shared run: one that also asked another team, or follows a turn that did.

The model reads every call and its result, so whatever it writes can quote that team's request. The operator
gets the run's input and context, and their own teams' calls.
"""

from collections.abc import Collection, Iterable
from uuid import UUID

from django.db.models import Exists, Min, OuterRef, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat

from hitl_console._shared.options import ADMINS_ONLY
from hitl_console.accounts.actors import Actor
from hitl_console.accounts.models import Role
from hitl_console.core import access
from hitl_console.core.models import Request, Rule, Run

# It belongs to the conversation, and to no team.
ONLY_FOR_REQUESTER = Q(for_requester=True, audience=ADMINS_ONLY)


def among(actor: Actor, runs: Iterable[Run]) -> set[UUID]:
    """The ids of those that are shared."""
    unowned = [run for run in runs if not access.owns(actor, run)]
    asked = _others_requests(actor).filter(run__conversation_id__in={run.conversation_id for run in unowned})
    since = dict(asked.values_list("run__conversation_id").annotate(Min("run__created_at")))
    return {
        run.pk
        for run in unowned
        if run.conversation_id in since and since[run.conversation_id] <= run.created_at
    }


def withhold(actor: Actor, runs: Collection[Run], requests: Iterable[Request] = ()) -> set[UUID]:
    """Blank the model's words and the errors in these loaded rows, where their run is shared. See `among`."""
    shared = among(actor, runs)
    for run in runs:
        if run.pk in shared:
            run.output, run.output_cut_short, run.error, run.setback = None, False, None, ""
    for request in requests:
        if request.run_id in shared:
            request.explanation = ""
    return shared


def split(actor: Actor, runs: QuerySet[Run]) -> tuple[set[UUID], set[UUID | None]]:
    """The ids of those that the actor sees, and of those that asked another team."""
    seen = access.visible_runs(actor).filter(pk__in=runs).values_list("pk", flat=True)
    of_others = _others_requests(actor).filter(run__in=runs, automatic=False).values_list("run", flat=True)
    return set(seen), set(of_others)


def standing_approvals(actor: Actor) -> QuerySet[Rule]:
    """Those of the runs that the actor sees. If it asked another team too, those given on their own."""
    in_run = Q(run=OuterRef("run"))
    given_on = access.visible_requests(actor).alias(
        call=Concat("tool", Value("."), "activity", output_field=TextField())
    )
    given_on = given_on.filter(in_run, call=OuterRef("tool"), votes__user=OuterRef("created_by"))
    return Rule.objects.filter(
        ~Exists(_others_requests(actor).filter(in_run)) | Exists(given_on), run__in=access.visible_runs(actor)
    )


def own_steps(actor: Actor, run: Run) -> Collection[str] | None:
    """The keys of the steps that the actor may read, or None for all of them."""
    if not among(actor, [run]):
        return None
    theirs = list(_others_requests(actor).filter(run=run).values_list("step_key", flat=True))
    own = access.visible_requests(actor).filter(run=run).values_list("step_key", flat=True)
    return [key for key in own if not any(f"{other}/".startswith(f"{key}/") for other in theirs)]


def _others_requests(actor: Actor) -> QuerySet[Request]:
    if actor.has(Role.AUDITOR):
        return Request.objects.none()
    is_visible = Exists(access.visible_requests(actor).filter(pk=OuterRef("pk")))
    return Request.objects.filter(~is_visible).exclude(ONLY_FOR_REQUESTER)
