"""Masking the credentials that versions before 0.5 stored readable. Workers do it once, after the upgrade.

A migration leaves a `MaskingJob` for each conversation and outside request. Most hold no credential, so each
part is first read with no lock. One that needs it is then read again and masked in a transaction of its own.
"""

import logging
from collections.abc import Collection
from datetime import timedelta
from functools import partial
from uuid import UUID

from django.db.models import Q

from hitl_console import hints
from hitl_console.accounts.actors import SYSTEM
from hitl_console.audit import log, sealing
from hitl_console.audit.models import Event
from hitl_console.base import clock, sql
from hitl_console.base.db import transaction
from hitl_console.base.secrecy import MASK, Secrets
from hitl_console.core import content, remasking, run_secrets
from hitl_console.core.locks import lock_request, lock_run
from hitl_console.core.models import MaskingJob, Request, Run, Step
from hitl_console.core.requests import editing, precedent

logger = logging.getLogger(__name__)

_BATCH = 100
# After this, another worker takes the jobs of one that was stopped.
_CLAIM = timedelta(minutes=1)


def mask_some() -> int:
    """Do one batch, and give its size. Safe to run from many processes at once, and to cut off anywhere."""
    if not (jobs := _claim()):
        return 0
    ids, done = [job.pk for job in jobs], 0
    try:
        sealing.seal()
        for job in jobs:
            if job.conversation_id:
                _mask_conversation(job.conversation_id)
            else:
                _mask_outside(job.request_id)
            done += 1
    finally:
        # One that failed stays claimed until its next try, so that it does not keep the rest waiting.
        with transaction():
            MaskingJob.objects.filter(pk__in=ids[:done]).delete()
            MaskingJob.objects.filter(pk__in=ids[done + 1 :]).update(claimed_until=None)
    if not MaskingJob.objects.exists():
        logger.info("The credentials that earlier versions stored are all masked.")
    return done


def _claim() -> list[MaskingJob]:
    if not sql.first(MaskingJob, only="id", limit=1):
        return []
    free = MaskingJob.objects.filter(Q(claimed_until=None) | Q(claimed_until__lte=clock.now())).order_by("pk")
    with transaction():
        jobs = list(free.select_for_update(skip_locked=True)[:_BATCH])
        MaskingJob.objects.filter(pk__in=[job.pk for job in jobs]).update(claimed_until=clock.now() + _CLAIM)
    return jobs


def _mask_conversation(conversation_id: UUID) -> None:
    """In order, as a turn may repeat a credential from an earlier one with nothing to tell it by."""
    known: set[str] = set()
    turns = Run.objects.filter(conversation_id=conversation_id, erased_at=None).order_by("created_at")
    for run_id in turns.values_list("pk", flat=True):
        run = Run.objects.get(pk=run_id)
        steps = list(run.steps.only("run", "name", "shown"))
        events = list(Event.objects.filter(run_id=run_id))
        known |= {*(run.credentials or ()), *_credentials_in(steps, events)}
        if known.difference(run.credentials or ()):
            # Kept first, as they cannot be found again once their places are masked.
            with transaction():
                if not (run := lock_run(run_id)).erased_at:
                    run_secrets.add(run, known)
        secrets = run_secrets.of(run)
        for step in steps:
            if any(remasking.of_step(step, secrets)):
                _mask_step(step)
        for request in run.requests.all():
            request.run = run
            _mask_request(request, events)
        own = [event for event in events if event.request_id is None]
        if any(remasking.of_run(run, secrets)) or _shows_secret(own, secrets):
            _mask_run(run_id)


def _mask_outside(request_id: UUID | None) -> None:
    requests = list(Request.objects.filter(Q(pk=request_id) | Q(about=request_id)))
    events = list(Event.objects.filter(request_id__in=[request.pk for request in requests]))
    known = _credentials_in([], events)
    for request in requests:
        _mask_request(request, events, known)


def _credentials_in(steps: list[Step], events: list[Event]) -> set[str]:
    """Those that a worker would have noted. Events have every version of a request's arguments."""
    recorded = [event.data or {} for event in events]
    calls = [
        *(step.shown.get("arguments") for step in steps),
        *(each.get(name) for each in recorded for name in ("arguments", "before", "after")),
    ]
    results = [*(step.shown.get("text") for step in steps), *(each.get("result") for each in recorded)]
    found = run_secrets.echoes_in(calls) | run_secrets.echoes_in_result(results)
    return {each for each in found if MASK not in each}


def _mask_step(seen: Step) -> None:
    with transaction():
        secrets = run_secrets.of(lock_run(seen.run_id))
        for step in Step.objects.filter(pk=seen.pk).only("name", "shown"):
            remasking.save(remasking.of_step(step, secrets))
        hints.run_changed(seen.run_id)


def _mask_run(run_id: UUID) -> None:
    with transaction():
        secrets = run_secrets.of(run := lock_run(run_id))
        remasking.save(remasking.of_run(run, secrets))
        log.redact(run_id, SYSTEM, partial(remasking.scrub_event, secrets=secrets), request_id=None)
        hints.run_changed(run_id)


def _mask_request(seen: Request, events: list[Event], known: Collection[str] = ()) -> None:
    secrets, own = content.secrets_of(seen, known), [each for each in events if each.request_id == seen.pk]
    if not (any(remasking.of_request(seen, secrets)) or _shows_secret(own, secrets)):
        return
    with transaction():
        request = lock_request(seen.pk)
        if request.erased_at:
            return
        secrets = content.secrets_of(request, known)
        if request.run_id is None and request.original_arguments is not None:
            # Its agent finds a person's edits by comparing with the real first arguments.
            editing.keep_texts(request)
            sql.update(request, "before_edit")
        remasking.save(remasking.of_request(request, secrets))
        if request.fingerprint:
            # It depends on whether the arguments hide something.
            request.refresh_from_db(fields=["arguments"])
            request.fingerprint = precedent.fingerprint_of(request)
            sql.update(request, "fingerprint")
        scrub = partial(remasking.scrub_event, secrets=secrets)
        log.redact(request.run_id, SYSTEM, scrub, request_id=request.pk)
        hints.request_changed(request.pk)


def _shows_secret(events: list[Event], secrets: Secrets) -> bool:
    return any(log.would_change(event, partial(remasking.scrub_event, secrets=secrets)) for event in events)
