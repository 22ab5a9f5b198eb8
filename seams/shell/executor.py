"""The base of a shell provider that turns each command into one process of the subprocess seam."""

import asyncio
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace

from seams.kernel import Context
from seams.records.options import SandboxMode
from seams.runtime.host import Host
from seams.shell.definition import (
    CANNOT_ENFORCE_HOSTS,
    Shell,
    ShellError,
    ShellFacts,
    ShellNeeds,
    Shells,
    ShellSpec,
    World,
)
from seams.shell.env import ShellEnv
from seams.subprocess.definition import Chunk, Outcome, Process, ProcessSpec, Subprocess

NEEDED = (Host, Shells, ShellEnv, Subprocess)
"""What such a provider injects."""


def bash_argv(command: str | tuple[str, ...], bash: str = "bash") -> tuple[str, ...]:
    """An argv goes through `exec`, so that a missing program is exit code 127 and a message, as in a shell."""
    if isinstance(command, str):
        return (bash, "--norc", "-c", "--", command, "bash")
    return (bash, "--norc", "-c", 'exec -- "$@"', "bash", *command)


class Executor(Shell):
    """A subclass says in `prepare` which program runs a command, and calls `offer` once it has probed its host."""

    def __init__(self, ctx: Context, facts: ShellFacts, labels: Mapping[str, str] | None = None) -> None:
        self.facts = facts
        self.env = ctx[ShellEnv]
        self._ctx = ctx
        self._subprocess = ctx[Subprocess]
        self._user = ctx[Host].job_user if facts.world is World.HOST else None
        self._own_labels = labels or {}
        self._labels = {**ctx[Host].labels, **self._own_labels}
        self._held: set[Process] = set()

    @abstractmethod
    def prepare(self, spec: ShellSpec) -> ProcessSpec:
        """The spec's timeout, key, lifetime and masks are filled in afterwards."""

    def offer(self) -> None:
        self._ctx.effect(lambda: asyncio.gather(*(each.kill() for each in self._held), return_exceptions=True))
        self._ctx[Shells].add(self._ctx, self)

    def declines(self, needs: ShellNeeds) -> str | None:
        facts = self.facts
        if needs.provider not in (None, facts.name):
            return f"the request names the provider '{needs.provider}'"
        if needs.shell != facts.shell:
            return f"it runs {facts.shell}, not {needs.shell}"
        if missing := [f"{name}={value}" for name, value in needs.labels.items() if self._labels.get(name) != value]:
            return f"it lacks the label {', '.join(missing)}"
        if facts.world is not World.HOST and not needs.provider and not self._own_labels.keys() & needs.labels.keys():
            return f"its world is '{facts.world}', so it takes only requests that name it or one of its labels"
        return self._cannot_confine(needs.sandbox, needs.network) or self.unavailable

    async def start(self, spec: ShellSpec) -> Process:
        if spec.hosts is not None and not self.enforces_hosts:
            raise ShellError(f"{self.facts.name} cannot run this: {CANNOT_ENFORCE_HOSTS}.")
        if reason := self._cannot_confine(spec.sandbox, spec.network):
            raise ShellError(f"{self.facts.name} cannot run this: {reason}.")
        if not spec.command and not isinstance(spec.command, str):
            raise ShellError("The command is an empty argv. Name a program.")
        masks = self.env.masks() if spec.masked else None
        passed = {name: getattr(spec, name) for name in ("timeout", "key", "lifetime", "start_by")}
        prepared = replace(self.prepare(spec), masks=masks, **passed)
        if self._user or spec.memory:
            prepared = replace(prepared, user=self._user or prepared.user, memory=spec.memory)
        return _Held(await self._subprocess.start(prepared), self._held)

    async def attach(self, handle: str) -> Process | None:
        process = await self._subprocess.attach(handle)
        return process and _Held(process, self._held)

    def _cannot_confine(self, mode: SandboxMode, network: bool | None) -> str | None:
        if self.facts.sandbox_mode is None and mode is not SandboxMode.FULL_ACCESS:
            return f"it cannot confine a command to {mode}"
        if self.facts.sandbox_mode is None and network is False:
            return "it cannot cut the network"
        return None


class _Held(Process):
    """A process that ends with its provider, until it is released."""

    def __init__(self, process: Process, held: set[Process]) -> None:
        self._process, self._held, self.masked = process, held, process.masked
        held.add(process)

    async def read(self) -> Chunk | None:
        return await self._process.read()

    async def wait(self) -> Outcome:
        outcome = await self._process.wait()
        self._held.discard(self._process)
        return outcome

    async def kill(self) -> bool:
        return await self._process.kill()

    async def release(self) -> str:
        self._held.discard(self._process)
        return await self._process.release()

    async def discard(self) -> None:
        await self._process.discard()
        self._held.discard(self._process)
