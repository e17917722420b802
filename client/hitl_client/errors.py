class ConsoleError(Exception):
    """The base of every error here. `code` is stable, and is the console's own where it refused."""

    def __init__(self, message: str, code: str = "", request_id: str | None = None) -> None:
        super().__init__(message)
        self.code, self.request_id = code, request_id
        self._fields: dict[str, str] = {}


class Unreachable(ConsoleError):
    """The console did not answer in time."""


class NotApproved(ConsoleError):
    """The console answered, and the action must not run. The message is fit to give to a model."""


class Denied(NotApproved):
    feedback = ""


class Expired(NotApproved):
    pass


class Withdrawn(NotApproved):
    """The request was cancelled, or its approval no longer holds."""


class TimedOut(NotApproved):
    pass


class AlreadyUsed(NotApproved):
    """The action was started before. While `status` is `running`, it may or may not have happened."""

    status = ""
    result: str | None = None
