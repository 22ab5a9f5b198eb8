"""The one way to wait: for a key of some kind, until a deadline."""

from dataclasses import dataclass
from enum import StrEnum


class WaitKind(StrEnum):
    RUN = "run"
    """For the run `key` to end, and to learn how."""
    STEP = "step"
    """A workflow's, for the moment to go on with its step `key`, or with none, to begin."""
    TIMER = "timer"
    APPROVAL = "approval"
    SESSION = "session"
    """For its turn in the session `key`."""
    OVER = "over"
    """For `key` to end in whatever way: an earlier run of its schedule, or one whose files it fetches."""
    LIMIT = "limit"
    ADOPTION = "adoption"
    """For a worker to take back a job whose worker was lost."""
    START = "start"
    """Holds nothing up: the run fails if it has not started by the deadline."""
    END = "end"
    """Holds nothing up: the run fails if it is parked at the deadline."""
    AFTERMATH = "aftermath"
    """Holds nothing up: the run has ended, and its children remain to be cancelled or its owner to be told."""


@dataclass(frozen=True)
class Wait:
    kind: WaitKind
    key: str = ""
    deadline: float | None = None
    """Seconds since the epoch."""
