"""Runs: their states, their journals, and the start markers of their actions. Start with `lifecycle`."""

from hitl_console.core.runs.lifecycle import (
    SHUT_DOWN,
    Claimant,
    abandon,
    back_off,
    cancel_run,
    claim,
    claimable,
    decline,
    delay_after,
    fail,
    fail_declined,
    gave_up,
    note,
    park,
    reclaim_lapsed,
    renew,
    renew_one,
    retry_run,
    start_run,
    succeed,
)
