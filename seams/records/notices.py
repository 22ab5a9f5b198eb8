"""What a commit tells other processes. A notice only says where to look, so it may be lost or doubled."""

from dataclasses import dataclass
from enum import StrEnum


class Channel(StrEnum):
    RUN = "run"
    """The run `key` has changed its state. While it has not ended, `data` may say to which."""
    OUTPUT = "output"
    """The job `key` has more output."""
    SESSION = "session"
    """The session `key` has new events."""
    WORKER = "worker"
    """The worker `key` should compare what it runs with the ledger, or look at what its workflow `data` waits for.
    If `data` is a turn, someone has begun to watch that."""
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
