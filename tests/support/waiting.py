import time


def wait_until(condition, timeout=60):
    """The condition's first true value. The timeout only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, (
            f"Still false: {condition.__code__.co_filename}:{condition.__code__.co_firstlineno}"
        )
        time.sleep(0.03)
    return value


def wait_for_status(row, *statuses):
    """Wait until a run or request has one of these statuses, and give it refreshed."""

    def has_status():
        row.refresh_from_db()
        assert row.status in statuses or not getattr(row, "finished_at", None), f"{row.status}: {row.error}"
        return row.status in statuses

    wait_until(has_status)
    return row


def wait_for_request(run, count=1):
    """The run's pending request, or with a `count` the list of them, once they are there."""

    def pending():
        run.refresh_from_db()
        assert run.is_active, f"{run.status}: {run.error or run.output}"
        found = list(run.requests.filter(status="pending").order_by("key"))
        return found if len(found) >= count else None

    found = wait_until(pending)
    return found[0] if count == 1 else found
