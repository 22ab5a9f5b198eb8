"""What a turn leaves behind when it frees its slot to wait."""

from collections.abc import Sequence
from dataclasses import dataclass

from seams.records.events import Fact
from seams.records.runs import Reason
from seams.records.sessions import Approval
from seams.records.waits import Wait


@dataclass(frozen=True)
class Parking:
    reason: Reason | None = None
    until: Sequence[Wait] = ()
    """It wakes when any is over. With none, it goes straight back to its queue."""
    facts: Sequence[Fact] = ()
    approvals: Sequence[Approval] = ()
    model_failures: int = 0
    """In a row, if it parks to ask the model again later."""
    deadline: float | None = None
    """When the turn's time is up."""
