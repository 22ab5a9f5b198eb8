"""A worker's fork servers: one for each Python that it has lately run a function in."""

import asyncio
import os
import time
from dataclasses import dataclass
from pathlib import Path

from seams.kernel import Context
from seams.records.runs import Stream
from seams.runtime.host import Host
from seams.shell.env import ShellEnv
from seams.subprocess.definition import Lifetime, Process, ProcessError, ProcessSpec, Subprocess

IDLE = 120.0
FIXED_SEED = {"PYTHONHASHSEED": "0"}

_PREFIX = "fork-server."


@dataclass
class ForkServer:
    pipe: Path
    pid: int
    used_at: float


class ForkServers:
    def __init__(self, root: Context, folder: Path) -> None:
        self._root, self._folder = root, folder
        self._servers: dict[Path, ForkServer] = {}
        self._starting = asyncio.Lock()

    async def of(self, python: Path) -> ForkServer | None:
        """None if it does not start. The function's own process then says why."""
        if python not in self._servers:
            async with self._starting:
                if python not in self._servers:
                    await self._start(python)
        if server := self._servers.get(python):
            server.used_at = time.monotonic()
        return server

    async def forget_earlier(self, handles: list[str]) -> None:
        """Those of an earlier worker exit with their last fork, and leave a record with the keeper."""
        for handle in handles:
            if handle.startswith(_PREFIX) and (process := await self._root[Subprocess].attach(handle)):
                await process.release()
                self._root.spawn(self._discard(process, self._folder / handle))

    async def _start(self, python: Path) -> None:
        os.mkfifo(pipe := self._folder / f"{_PREFIX}{os.urandom(6).hex()}", 0o600)
        if user := self._root[Host].job_user:
            user.take(pipe)
        held, said = os.open(pipe, os.O_RDWR), b""
        argv = (str(python), "-P", "-m", "seams.functions.fork_server", str(pipe))
        env = self._root[ShellEnv].inherited | FIXED_SEED
        try:
            spec = ProcessSpec(argv, Path("/"), env, key=pipe.name, lifetime=Lifetime.DETACHED, user=user)
            process = await self._root[Subprocess].start(spec)
            await process.release()  # its forks outlive this worker
            while not said.endswith(b"\n") and (chunk := await process.read()):
                said += chunk.data if chunk.stream is Stream.STDOUT else b""
        except BaseException:
            os.close(held)
            raise
        if said.strip().isdigit():
            self._servers[python] = ForkServer(pipe, int(said), time.monotonic())
        self._root.spawn(self._attend(python, process, pipe, held))

    async def _attend(self, python: Path, process: Process, pipe: Path, held: int) -> None:
        try:
            while (server := self._servers.get(python)) and (left := server.used_at + IDLE - time.monotonic()) > 0:
                try:
                    await asyncio.wait_for(process.wait(), left)
                except TimeoutError:
                    continue
                except ProcessError:
                    return
                break
        finally:
            self._servers.pop(python, None)
            os.close(held)
        await self._discard(process, pipe)

    @staticmethod
    async def _discard(process: Process, pipe: Path) -> None:
        try:
            await process.wait()
            await process.discard()
        except ProcessError:
            return  # the worker is stopping
        pipe.unlink(missing_ok=True)
