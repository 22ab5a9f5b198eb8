"""How busy the service is, and has been."""

from pydantic import AwareDatetime

from seams.records.base import Record


class Point(Record):
    """One step of time: how many runs ended in it, and the most that were open at once."""

    time: AwareDatetime
    """Its start."""
    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0
    running: int = 0
    queued: int = 0
    waiting: int = 0


class Stats(Record):
    step: int
    """In seconds."""
    points: list[Point]
    running: int
    queued: int
    waiting: dict[str, int]
    """By reason."""
    cap: int
    """The counts of this moment stop here. Those of `points` do not."""
