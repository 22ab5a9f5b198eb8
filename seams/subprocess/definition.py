"""The subprocess seam: programs started by argv, which can outlive the worker that started them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum
from pathlib import Path

from seams.errors import SeamsError
from seams.kernel import Service
from seams.records.runs import Stream
from seams.runtime.job_user import JobUser


class ProcessError(SeamsError):
    """The program could not be started."""


class TooLate(ProcessError):
    """Its `start_by` had passed, so it was not started."""


class Lifetime(StrEnum):
    FOREGROUND = "foreground"
    """It ends with its worker: at once if that exits, and after a lease without a `confirm` if that hangs."""
    CONFIRMED = "confirmed"
    """It outlives its worker, but is ended once no `confirm` has named it for the grace."""
    DETACHED = "detached"
    """It runs to its end or its timeout, whatever becomes of its worker."""


@dataclass(frozen=True)
class Chunk:
    stream: Stream
    data: bytes


@dataclass(frozen=True)
class Outcome:
    exit_code: int | None = None
    signal: int | None = None
    timed_out: bool = False
    cancelled: bool = False
    unconfirmed: bool = False
    """It was ended because its worker stopped confirming it."""
    lost: bool = False
    """It began, but how it ended is unknown: its keeper or its host died."""
    cut: bool = False
    """Output passed the cap or the floor of free disk. The stream keeps its head and tail, and says so between."""
    denied: bool = False
    """It failed, and its output shows that the sandbox refused it something."""
    out_of_memory: bool = False
    """It was ended for passing its spec's `memory`."""
    peak_memory: int | None = field(default=None, compare=False)
    cpu_time: float | None = field(default=None, compare=False)
    """In bytes and in seconds, with its descendants. None where the provider cannot tell."""


class Process(ABC):
    masked: bool = False
    """Whether its spec's `masks` were applied before its output was spooled, so that every reader gets the same."""

    @abstractmethod
    async def read(self) -> Chunk | None:
        """The next output of either stream, at most 1 MiB, as soon as there is any. None once it has all been read.

        Cancelling a read loses nothing.
        """

    @abstractmethod
    async def wait(self) -> Outcome:
        """Output that nobody reads does not hold this up."""

    @abstractmethod
    async def kill(self) -> bool:
        """End it and its descendants, and return when they are gone. False if it had finished."""

    @abstractmethod
    async def release(self) -> str:
        """Let it go on without this process, and return the handle to `attach` by."""

    @abstractmethod
    async def discard(self) -> None:
        """Kill it if it still runs, and delete its spooled output. Its key is then free again."""


@dataclass(frozen=True)
class ProcessSpec:
    argv: tuple[str, ...]
    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)
    """The whole environment."""
    stdin: bytes = b""
    timeout: timedelta | None = None
    key: str | None = None
    lifetime: Lifetime = Lifetime.FOREGROUND
    denials: tuple[str, ...] = ()
    """Phrases that make the outcome `denied` when a failed program's output ends with one nearby."""
    terminal: str | None = None
    """A terminal device to be its stdin, stdout and stderr. Nothing is then spooled."""
    relay: str | None = None
    """A token, if the program only relays a command that runs out of reach, as `ssh` does.

    A relay writes `\\0TOKEN began\\n` to stderr, and at the end `\\0TOKEN exit_code N\\n` or `\\0TOKEN signal N\\n`.
    If it exits before the first, `start` raises; before the second, the outcome is `lost`. Its stdin stays open
    after `stdin`. When that closes, it must end its command.
    """
    masks: tuple[bytes, ...] | None = field(default=None, repr=False)
    """Values to hide in its output, if the provider can. It must write them nowhere. With None, it hides nothing."""
    user: JobUser | None = None
    """Whom it runs as, if not the worker's user. A provider that cannot do that must refuse it."""
    memory: int | None = None
    """Bytes. If it and its descendants use more, they are killed."""
    start_by: float | None = None
    """On `time.monotonic`. A request that a pause has held up for longer starts nothing."""


class Subprocess(Service, ABC, name="subprocess"):
    @abstractmethod
    async def start(self, spec: ProcessSpec) -> Process:
        """A second start with the same key starts nothing, and returns the first process."""

    @abstractmethod
    async def attach(self, handle: str) -> Process | None:
        """None if nothing ever began under this handle."""

    @abstractmethod
    async def handles(self) -> list[str]:
        """Of every process, running or ended, that has not been discarded."""

    @abstractmethod
    async def confirm(self, handles: Collection[str]) -> None:
        """The worker has renewed its lease, and the ledger says that these processes are still its to run."""

    async def mask(self, values: Collection[bytes]) -> None:
        """Hide these too, from here on, in the output of every process that is `masked`."""
