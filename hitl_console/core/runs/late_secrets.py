"""Scrubbing a value from what a conversation showed before the value was known to be secret."""

from collections.abc import Collection
from typing import Any

from hitl_console import hints
from hitl_console.accounts.actors import SYSTEM
from hitl_console.audit import log
from hitl_console.base.db import transaction
from hitl_console.base.secrecy import Secrets
from hitl_console.core import content, masking, parts, remasking, run_secrets
from hitl_console.core.locks import Lease, lock_conversation, require_lease
from hitl_console.core.models import Run


def learn_secrets(lease: Lease, secrets: Collection[str]) -> None:
    """Scrub these values from all that the conversation has shown and from all that the run will show."""
    with transaction():
        conversation_id = Run.objects.values_list("conversation_id", flat=True).get(pk=lease.run_id)
        lock_conversation(conversation_id)
        runs = Run.objects.filter(conversation_id=conversation_id).order_by("created_at", "pk")
        turns = list(runs.select_for_update(no_key=True))
        require_lease(next(run for run in turns if run.pk == lease.run_id), lease, even_if_cancelled=True)
        for run in turns:
            if run.erased_at:
                continue
            run.secrets = sorted({*run.secrets, *secrets})
            run.save(update_fields=["secrets"])
            _scrub_run(run)


def shows_own_secret(run: Run) -> bool:
    """Whether the run was started with a secret that only this worker can recognise."""
    given = [run.input, run.context, run.on_behalf_of]
    return masking.scrub(given, named_levels=0) != given


def _scrub_run(run: Run) -> None:
    # Without echoes, or any call could blank words in the record.
    of_run = run_secrets.of(run).for_arguments
    remasking.save(remasking.of_run(run, of_run))
    for step in run.steps.defer("value"):
        remasking.save(remasking.of_step(step, of_run))
    secrets: dict[Any, Secrets] = {None: of_run}
    for request in parts.load(run.requests.all(), with_results=True):
        secrets[request.pk] = content.secrets_of(request).for_arguments
        if changes := list(remasking.of_request(request, secrets[request.pk])):
            remasking.save(changes)
            hints.request_changed(request.pk)
    log.redact(run.pk, SYSTEM, lambda event: remasking.scrub_event(event, secrets[event.request_id]))
    hints.run_changed(run.pk)
