"""The shell seam.

Every provider promises:

- Only a fault of the infrastructure raises, as `ShellError`: no such folder, no shell, a missing secret. A nonzero
  exit, a timeout and a cancel are results, and an `Outcome`'s fields are independent of each other.
- Reads are incremental, exact and never repeat. Output is never held whole in memory.
- `kill` ends the process and its descendants, also those that left its group: TERM, then KILL after three seconds.
- Stdin holds `spec.stdin` and then ends. Pagers and editors are off. A background child that keeps the output open
  does not hold up the result.
- The environment is an allowlist plus what the spec names.
- With `hosts`, a command reaches those and nothing else. Only a provider that `enforces_hosts` is given one.
- When its plugin unloads, it kills and awaits every process that was not released.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from enum import StrEnum
from pathlib import Path

from seams.errors import SeamsError
from seams.kernel import Context, Disposer, Service
from seams.records.options import SandboxMode
from seams.records.runs import Stream
from seams.runtime.supervision import shielded
from seams.subprocess.definition import Chunk, Lifetime, Outcome, Process, ProcessError

__all__ = [
    "Chunk",
    "Declined",
    "Lifetime",
    "NoShell",
    "Outcome",
    "Process",
    "Shell",
    "ShellError",
    "ShellFacts",
    "ShellNeeds",
    "ShellResult",
    "ShellSpec",
    "Shells",
    "World",
]

ShellError = ProcessError

COLLECT_LIMIT = 1 << 20
CANNOT_ENFORCE_HOSTS = "it cannot hold a command to the option `hosts`"


class World(StrEnum):
    """Whose disk a shell's commands see."""

    HOST = "host"
    CONTAINER = "container"
    REMOTE = "remote"


@dataclass(frozen=True)
class ShellFacts:
    """All that a consumer may branch on."""

    name: str
    shell: str = "bash"
    sandbox_mode: SandboxMode | None = None
    """The mode that it confines to by default. None if it cannot confine."""
    adoptable: bool = True
    """Whether a released process can be attached to again, also by a later worker."""
    world: World = World.HOST


@dataclass(frozen=True)
class ShellNeeds:
    shell: str = "bash"
    sandbox: SandboxMode = SandboxMode.FULL_ACCESS
    network: bool | None = None
    """False needs a provider that can cut the network. None is off when confined, and otherwise on."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Each must be among the worker's labels or the provider's own."""
    provider: str | None = None
    hosts: tuple[str, ...] | None = None
    """All that a command may reach. It turns `network` off, so that code which overlooks it opens nothing."""

    def __post_init__(self) -> None:
        if self.hosts is not None:
            object.__setattr__(self, "network", False)

    def unconfined(self) -> "ShellNeeds":
        return replace(self, sandbox=SandboxMode.FULL_ACCESS, network=None, hosts=None)


@dataclass(frozen=True)
class ShellSpec:
    command: str | tuple[str, ...]
    """A shell line, or an argv."""
    cwd: Path
    workspace: Path | None = None
    """The folder that a confined command may write to. By default, `cwd`."""
    env: Mapping[str, str] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    sandbox: SandboxMode = SandboxMode.FULL_ACCESS
    network: bool | None = None
    stdin: bytes = b""
    timeout: timedelta | None = None
    key: str | None = None
    """Makes the start idempotent, and is then the process's handle. Letters, digits, `_`, `.` and `-`."""
    lifetime: Lifetime = Lifetime.FOREGROUND
    scratch: bool = False
    """The workspace serves this command alone, so a provider removes its counterpart in another world afterwards."""
    masked: bool = False
    """Asks that secrets be masked before the output is spooled. `Process.masked` says whether they are."""
    mounts: Mapping[Path, bool] = field(default_factory=dict)
    """Paths of this host that a confined command sees even where they are hidden, and whether it may write to each."""
    memory: int | None = None
    """Bytes, past which a command in this host's world is ended."""
    gpus: tuple[str, ...] | None = None
    """The only devices that it sees, whatever `env` says."""
    hosts: tuple[str, ...] | None = None
    """As in `ShellNeeds`."""
    start_by: float | None = None
    """On `time.monotonic`. Past it, `start` raises `TooLate` where the provider can tell."""

    def __post_init__(self) -> None:
        if self.hosts is not None:
            object.__setattr__(self, "network", False)


@dataclass(frozen=True)
class ShellResult:
    outcome: Outcome
    stdout: bytes = b""
    stderr: bytes = b""


class Shell(ABC):
    facts: ShellFacts
    unavailable: str | None = None
    """Why it cannot work on this host, as its probe found at start."""
    enforces_hosts: bool = False

    @abstractmethod
    def declines(self, needs: ShellNeeds) -> str | None:
        """Why it cannot meet `needs`, or None if it can. No I/O."""

    @abstractmethod
    async def start(self, spec: ShellSpec) -> Process:
        """Start a command in the background. It has no timeout unless the spec sets one."""

    @abstractmethod
    async def attach(self, handle: str) -> Process | None:
        """Take a process back, running or ended, to read its output from the start. None if it never began."""

    async def run(self, spec: ShellSpec, sink: Callable[[Chunk], Awaitable[None]] | None = None) -> ShellResult:
        """Run a command to its end. Cancelling the caller kills it, and `sink` still gets its last output.

        Without a sink, the result holds the first MiB of each stream.
        """
        kept = {stream: bytearray() for stream in Stream}

        async def drain() -> Outcome:
            while chunk := await process.read():
                if sink:
                    await sink(chunk)
                else:
                    kept[chunk.stream] += chunk.data[: COLLECT_LIMIT - len(kept[chunk.stream])]
            return await process.wait()

        process = await self.start(spec)
        draining = asyncio.create_task(drain())
        try:
            outcome = await shielded(draining)
        except BaseException:
            await process.kill()
            await asyncio.gather(draining, return_exceptions=True)
            raise
        finally:
            await process.discard()
        return ShellResult(outcome, bytes(kept[Stream.STDOUT]), bytes(kept[Stream.STDERR]))


@dataclass(frozen=True)
class Declined:
    provider: str
    reason: str


class NoShell(SeamsError):
    """Its message has each provider's reason. `reasons` has only those that bear on the request."""

    def __init__(self, declined: list[Declined], reasons: list[str] | None = None) -> None:
        every = [f"{each.provider}: {each.reason}" for each in declined] or ["no shell provider is mounted"]
        self.reasons = reasons or every
        super().__init__(f"No shell can run this. {'; '.join(every)}")


class Shells(Service, ABC, name="shell"):
    """The router: it asks each provider in turn, and the first that is capable gets the request."""

    @abstractmethod
    def add(self, ctx: Context, shell: Shell) -> Disposer: ...

    @abstractmethod
    def providers(self, ctx: Context) -> list[Shell]:
        """Those that `ctx` sees, in the order in which they are asked."""

    @abstractmethod
    def route(self, ctx: Context, needs: ShellNeeds) -> Shell:
        """Raises `NoShell`, with each provider's reason, when all decline. A need is never weakened."""
