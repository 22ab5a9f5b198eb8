"""What a commit tells other processes. A notice only says where to look, so it may be lost or doubled."""

from dataclasses import dataclass
from enum import StrEnum

CALLERS = "callers"
"""As the key on `Channel.WORKER`: the worker that has the workflow `data` should look at what that waits for."""


class Channel(StrEnum):
    RUN = "run"
    """The run `key` has changed its state. While it has not ended, `data` may say to which."""
    OUTPUT = "output"
    """The job `key` has more output."""
    SESSION = "session"
    """The session `key` has new events."""
    WORKER = "worker"
    """The worker `key` should compare what it runs with the ledger."""
    ROUTE = "route"
    """The route `key` has queued runs."""
    CLOCK = "clock"
    """Something falls due at the time `key`."""
    OUTBOX = "outbox"
    """A webhook is due."""
    DELTA = "delta"
    """The session `key` is streaming an answer, and `data` is a piece of it."""


@dataclass(frozen=True)
class Notice:
    channel: Channel
    key: str
    data: str = ""
