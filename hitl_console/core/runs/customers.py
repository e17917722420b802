"""Which runs are a customer's. A customer is an `on_behalf_of`, compared exactly and before masking."""

from uuid import UUID

from django.conf import settings
from django.db.models import Q
from django.utils.crypto import salted_hmac

from hitl_console.accounts.actors import Actor
from hitl_console.base.errors import NotFound
from hitl_console.base.values import digest
from hitl_console.core import access, shared_runs
from hitl_console.core.models import Run


def keys_of(user_id: int | None, customer: str, *more: str) -> list[str]:
    """Store the first and look for all, as the audit key may have changed. An erasure removes it."""
    named = digest([user_id, customer, *more])
    return [
        salted_hmac("customer", named, key, algorithm="sha256").hexdigest()
        for key in settings.HITL_AUDIT_KEYS
    ]


def get_streamed_run(actor: Actor, run_id: UUID, customer: str | None) -> Run:
    """The run, if this actor may read its stream while naming this customer. Otherwise raises NotFound.

    "" names nobody. None is for the console's own pages, where people read as themselves.
    """
    run = access.get_run(actor, run_id)
    if (customer is not None and not _is_for(actor, run, customer)) or shared_runs.among(actor, [run]):
        raise NotFound("run")
    return run


def runs_for(actor: Actor, customer: str) -> Q:
    masked = Run.objects.filter(owner=actor.user_id, raw_on_behalf_of__isnull=False)
    # Runs from before version 0.8 have no key.
    unkeyed = masked.filter(customer_key=None).values_list("pk", "raw_on_behalf_of")
    return (
        Q(on_behalf_of=customer, raw_on_behalf_of__isnull=True)
        | Q(customer_key__in=keys_of(actor.user_id, customer), raw_on_behalf_of__isnull=False)
        | Q(pk__in=[pk for pk, name in unkeyed if name == customer])
    )


def _is_for(actor: Actor, run: Run, customer: str) -> bool:
    # Anyone but its owner could test guesses at a masked name.
    return run.beneficiary == customer and (run.raw_on_behalf_of is None or run.owner_id == actor.user_id)
