"""A run while a worker has it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from seams.kernel import Context
from seams.ledger import Ledger
from seams.ledger.fleet import Claimant
from seams.ledger.runs import Claim, Claimed, RunRow

from .allotments import Allotments


class Interrupt(Enum):
    CANCEL = auto()
    """Someone has cancelled the run."""
    LEAVE = auto()
    """The worker is stopping."""
    FENCED = auto()
    """The run is no longer this claim's."""


@dataclass(frozen=True)
class Workplace:
    root: Context
    ledger: Ledger
    claimant: Claimant
    allotments: Allotments


class Activity(ABC):
    def __init__(self, place: Workplace, run: RunRow, adopted: bool) -> None:
        self.place, self.run, self.adopted = place, run, adopted
        self.claim = Claim.of(run)

    @abstractmethod
    async def perform(self, backlog: Callable[[], Sequence[str]]) -> Claimed | None:
        """Take the run as far as it goes. Its last commit may claim the slot's next run, from `backlog`."""

    @abstractmethod
    def interrupt(self, cause: Interrupt) -> None:
        """Returns at once, and may be called again."""
