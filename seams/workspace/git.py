"""Running git as the service itself, outside any sandbox, and so only in folders that the service has set up."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

from seams.errors import SeamsError

UNCONFIGURED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1", "LC_ALL": "C"}
"""With no more than these and a `PATH`, git obeys nothing but the repository's own configuration."""


class GitError(SeamsError):
    """Its message is the end of what git said."""


class Git:
    def __init__(self, env: Mapping[str, str], config: Mapping[str, str] | None = None) -> None:
        self._env = env
        self._flags = [word for name, value in (config or {}).items() for word in ("-c", f"{name}={value}")]

    @classmethod
    def unconfigured(cls, path: str) -> "Git":
        return cls({"PATH": path, **UNCONFIGURED})

    @asynccontextmanager
    async def process(
        self, *arguments: str | Path, cwd: Path, stdin: int = DEVNULL
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        """Leaving the block kills it, with whatever it has started."""
        try:
            process = await asyncio.create_subprocess_exec(
                *("git", *self._flags, *arguments),
                cwd=cwd,
                env=self._env,
                stdin=stdin,
                stdout=PIPE,
                stderr=PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise SeamsError(f"git cannot be run ({error}). Install it where the workers and the API run.") from None
        try:
            yield process
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.communicate()

    async def __call__(self, *arguments: str | Path, cwd: Path) -> str:
        async with self.process(*arguments, cwd=cwd) as process:
            return await outcome(process)

    async def maybe(self, *arguments: str | Path, cwd: Path) -> str | None:
        """None if it fails."""
        with suppress(GitError):
            return await self(*arguments, cwd=cwd)
        return None


async def outcome(process: asyncio.subprocess.Process) -> str:
    """The rest of its output, once it has ended well."""
    output, errors = await process.communicate()
    if process.returncode:
        raise GitError(" ".join(errors.decode(errors="replace").split())[-1000:] or f"exit code {process.returncode}")
    return os.fsdecode(output).strip()
