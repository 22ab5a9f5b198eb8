"""The one way to wait: for a key of some kind, until a deadline."""

from dataclasses import dataclass
from enum import StrEnum


class WaitKind(StrEnum):
    RUN = "run"
    """For the run `key` to end."""
    STEP = "step"
    """For every run of a workflow's step to end."""
    TIMER = "timer"
    APPROVAL = "approval"
    SESSION = "session"
    """For its turn in the session `key`."""
    SCHEDULE = "schedule"
    """For the earlier runs of the schedule `key`."""
    LIMIT = "limit"
    ADOPTION = "adoption"
    """For a worker to take back a job whose worker was lost."""
    START = "start"
    """Holds nothing up: the run fails if it has not started by the deadline."""
    END = "end"
    """Holds nothing up: the run fails if it is parked at the deadline."""
    CASCADE = "cascade"
    """Holds nothing up: the run has ended, and children of its remain to be cancelled."""


@dataclass(frozen=True)
class Wait:
    kind: WaitKind
    key: str = ""
    deadline: float | None = None
    """Seconds since the epoch."""
