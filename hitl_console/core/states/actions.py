"""The life of an action, in a worker or anywhere else. `core/actions/lifecycle.py` makes its moves."""

from django.db.models import TextChoices

from hitl_console.core.states.life_cycle import LifeCycle, Move


class ActionStatus(TextChoices):
    NOT_STARTED = "not_started"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    UNKNOWN = "unknown"
    SKIPPED = "skipped"


NOT_STARTED, RUNNING, SUCCEEDED, FAILED, UNKNOWN, SKIPPED = ActionStatus
UNDER_WAY = [RUNNING, UNKNOWN]
ENDED = [SUCCEEDED, FAILED]

ACTION = LifeCycle(
    "action",
    [NOT_STARTED],
    Move([NOT_STARTED], RUNNING, "it passes the last checks, and uses its approval up"),
    Move([NOT_STARTED], SKIPPED, "its approval lapses or is withdrawn"),
    Move(UNDER_WAY, NOT_STARTED, "its agent did not act, and gives the approval back"),
    Move(UNDER_WAY, SKIPPED, "its agent reports that it never ran"),
    Move([RUNNING], UNKNOWN, "its worker is lost, or its agent has no result"),
    Move([UNKNOWN], RUNNING, "people choose to retry"),
    Move(UNDER_WAY, SUCCEEDED, "it reports, or people say so"),
    Move(UNDER_WAY, FAILED, "it reports, or people say so"),
    Move(ENDED, RUNNING, "the tool's own code tries again"),
    Move(ENDED, SUCCEEDED, "a late report replaces what people said"),
    Move(ENDED, FAILED, "a late report replaces what people said"),
    Move(ENDED, SKIPPED, "a late report replaces what people said"),
)
