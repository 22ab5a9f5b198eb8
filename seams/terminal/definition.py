"""The terminal seam: an interactive shell that lasts from one tool call to the next.

Every provider promises:

- A terminal is a real one: programs prompt, and control characters act. It is confined as a command would be.
- It belongs to one session, and no other can see it.
- It ends, with all that it started, when it is closed, when it has been idle too long, and with its worker.
- Reads never repeat. Unread output is bounded, and a read says how much was dropped.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import timedelta
from signal import Signals

from seams.errors import SeamsError
from seams.kernel import Service
from seams.records.ids import SessionId
from seams.sandbox.definition import Confinement
from seams.shell.definition import Outcome, ShellSpec, World


class TerminalError(SeamsError):
    pass


@dataclass(frozen=True)
class Screen:
    text: str
    """Without escape sequences."""
    dropped: int = 0
    """How many bytes before it were lost because nobody read them."""
    outcome: Outcome | None = None
    """Set once the terminal's shell has ended."""


class Terminal(ABC):
    id: str
    command: str
    """What was typed first."""
    confinement: Confinement
    outcome: Outcome | None = None

    @abstractmethod
    async def send(self, text: str) -> None: ...

    @abstractmethod
    async def read(self, wait: timedelta, expect: str | None = None) -> Screen:
        """New output, once it holds `expect` or, without that, once it pauses. After `wait`, whatever there is."""

    @abstractmethod
    async def signal(self, signal: Signals) -> None:
        """To the program in the foreground."""

    @abstractmethod
    async def close(self) -> None:
        """Returns when all that it started is gone."""


class Terminals(Service, ABC, name="terminal"):
    world: World = World.HOST

    @abstractmethod
    async def open(self, session: SessionId, spec: ShellSpec) -> Terminal:
        """Start bash with the spec's folder, environment and confinement, and type the spec's command, if any."""

    @abstractmethod
    def of(self, session: SessionId) -> list[Terminal]:
        """Those that are not closed, oldest first."""
