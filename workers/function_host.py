"""What a worker sets up to run a Python function: its code, its environment, and the command that starts it."""

import asyncio
import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import seams
from seams.domain.previews import locator_of, new_spill_id
from seams.errors import SeamsError
from seams.functions import environments, exchange, failures, fork_server
from seams.functions.environments import Environment
from seams.keeper.masking import Masker
from seams.ledger import artifacts, patiently
from seams.ledger.artifacts import Growth, SpillRow
from seams.ledger.runs import RunRow
from seams.records.base import storable
from seams.records.functions import INLINE_VALUE_BYTES, MAX_VALUE_BYTES, FunctionCall
from seams.records.options import SandboxMode
from seams.records.runs import Result
from seams.runtime.host import Host
from seams.runtime.job_user import acting_as
from seams.secrets.definition import Secrets
from seams.shell.definition import Shell, ShellSpec, World
from seams.shell.env import ShellEnv
from seams.spill.capture import Capture
from seams.spill.definition import Spill, SpillStore
from seams.subprocess.definition import Subprocess
from seams.tools.definition import Folders
from seams.workspace.folders import remove_tree
from seams.workspace.transfer import Transfer

from .activity import Workplace
from .fork_servers import FIXED_SEED, ForkServers

BUILD_TIMEOUT = timedelta(minutes=30)
UNUSED = timedelta(days=30)
"""Code and environments that no run has started with for this long are deleted when the worker starts."""

_FOR_UV = ("UV_*", "XDG_*", "*_PROXY", "*_proxy", "NETRC")
_READ_AT_START = ("PYTHON", "LD_")
"""A fork comes too late for variables that begin so."""


class FunctionHost:
    def __init__(self, place: Workplace) -> None:
        self._place, self._top = place, place.root[Host].shared_state.resolve() / "functions"
        self._servers = ForkServers(place.root, self._top / "runs")
        self._locks = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._tidy, self._user = False, place.root[Host].job_user

    def folder_of(self, handle: str) -> Path:
        """The one that the process shares with this worker."""
        return self._top / "runs" / handle

    def handles(self) -> list[str]:
        """Those that have such a folder."""
        return [folder.name for folder in self._top.glob("runs/*")]

    async def tidy_up(self) -> None:
        """Once: what the workers before this one have left."""
        async with self._locks[""]:
            if self._tidy:
                return
            handles = await self._place.root[Subprocess].handles()
            await asyncio.to_thread(self._remove_unused, set(handles))
            await self._servers.forget_earlier(handles)
            self._tidy = True

    def _remove_unused(self, handles: set[str]) -> None:
        for name in ("runs", "code", "environments"):
            (self._top / name).mkdir(parents=True, exist_ok=True)
            for each in (self._top / name).iterdir():
                old = each.lstat().st_mtime < time.time() - UNUSED.total_seconds()
                if each.name not in handles and (old or name == "runs"):
                    remove_tree(each) if each.is_dir() and not each.is_symlink() else each.unlink()
        self.share(self._top / "environments")

    def share(self, path: Path) -> None:
        """Let the function's process write to it."""
        if self._user:
            self._user.take(path)

    async def _code(self, run: RunRow, upload: str, stopped: Callable[[], bool]) -> Path:
        folder = self._top / "code" / upload
        if not folder.exists():
            async with self._locks[upload]:
                if not folder.exists():
                    await asyncio.to_thread(remove_tree, draft := folder.with_suffix(".draft"))
                    draft.mkdir()
                    fetching = replace(run, spec={"fetch": [upload]})
                    await Transfer(self._place.root, fetching, Folders(draft, draft), stopped).fetch()
                    if stopped() or not (draft / "code").is_dir():
                        raise SeamsError(f"Its code, the upload {upload}, is not there. Start it again from its file.")
                    draft.rename(folder)
        os.utime(folder)
        return folder / "code"

    async def _environment(self, shell: Shell, code: Path, confined: bool, stopped: Callable[[], bool]) -> Path | None:
        if not (block := code / environments.SCRIPT_FILE).exists():
            return None
        with acting_as(self._user):
            script = block.read_text(errors="replace")
        wanted = Environment.of(script, wheels_only=confined)
        if not environments.is_built(folder := self._top / "environments" / wanted.name):
            env = self._place.root[ShellEnv].matching(*_FOR_UV)
            build = ShellSpec(wanted.command(folder), folder.parent, env=env, timeout=BUILD_TIMEOUT, masked=True)
            building = asyncio.ensure_future(shell.run(build))
            try:
                while (await asyncio.wait([building], timeout=0.2))[1]:
                    if stopped():
                        raise SeamsError("It was stopped while its dependencies were being installed.")
            finally:
                building.cancel()
            if not environments.is_built(folder):
                said = building.result().stderr.decode(errors="replace").strip()[-2000:]
                raise SeamsError(f"The dependencies in its PEP 723 block could not be installed. {said}")
        os.utime(folder, follow_symlinks=False)
        return folder

    async def command(
        self,
        shell: Shell,
        start: ShellSpec,
        run: RunRow,
        function: FunctionCall,
        folder: Path,
        stopped: Callable[[], bool],
        **told: Any,
    ) -> ShellSpec:
        """`start`, with the command that runs the function. `told` is for its process."""
        if shell.facts.world is not World.HOST or shell.facts.shell != "bash":
            raise SeamsError(f"A function runs in bash on the worker's own machine, and not with {shell.facts.name}.")
        if not self._tidy:
            await self.tidy_up()
        confined = start.sandbox is not SandboxMode.FULL_ACCESS or start.network is False
        code = await self._code(run, function.code, stopped)
        environment = await self._environment(shell, code, confined, stopped)
        python = environments.python_in(environment) if environment else Path(sys.executable)
        arguments = function.arguments
        if function.arguments_locator:
            arguments = json.loads(await self.read(function.arguments_locator))
        call = {"root": str(code), "module": function.module, "name": function.name, "arguments": arguments}
        remove_tree(folder) if folder.exists() else None
        folder.mkdir()
        (folder / exchange.CALL).write_text(json.dumps(call | told))
        cold = (str(python), "-P", "-m", "seams.functions.process", str(folder))
        start = replace(start, command=cold, env={**start.env, **FIXED_SEED})
        if confined or self._user:
            (folder / exchange.RESULT).touch()
            self.share(folder / exchange.RESULT)
        if confined:
            base = Path(os.path.realpath(python)).parent.parent
            needed = [folder, code, Path(sys.prefix), base, Path(seams.__file__).parent, environment or code]
            return replace(start, mounts=dict.fromkeys(needed, False) | {folder / exchange.RESULT: True})
        late = any(name.startswith(_READ_AT_START) for name in start.env.keys() - FIXED_SEED.keys())
        forks = sys.platform == "linux" and not late and not start.memory  # a fork would be outside the job's cgroup
        if forks and (server := await self._servers.of(python)):
            os.mkfifo(folder / exchange.STATUS, 0o600)
            self.share(folder / exchange.STATUS)
            return replace(start, command=fork_server.proxy(server.pipe, server.pid, folder, cold))
        return start

    async def result(self, run: RunRow, folder: Path) -> Result | None:
        """What the function returned or raised. None if its process did not get that far."""
        try:
            with (folder / exchange.RESULT).open("rb") as file:
                left = json.loads(data := file.read(min(os.fstat(file.fileno()).st_size, MAX_VALUE_BYTES + 200)))
            used = Result(peak_memory=left["peak_memory"], cpu_time=left["cpu_time"])
            if "value" not in left:
                used.error = self._masked(left["error"], slice(failures.MAX_ERROR))
                used.traceback = self._masked(left.get("traceback"), slice(-failures.MAX_TRACEBACK, None))
                return used
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            return None
        if len(data) <= INLINE_VALUE_BYTES and b"\\ud" not in data:  # a lone surrogate could not be served
            used.output = left["value"]
        else:
            used.output_locator = await self.store(run, left["value"])
        return used

    def _masked(self, text: object, kept: slice) -> str | None:
        masker = Masker(self._place.root[Secrets].masked())
        return masker.feed(storable(str(text)).encode(), last=True).decode(errors="replace")[kept] if text else None

    async def store(self, run: RunRow, value: Any) -> str:
        """Returns its locator. It lasts as long as the run. A store that fails is waited for."""

        async def record(growth: Growth) -> None:
            await self._place.ledger.insist(artifacts.grow_spill, growth)

        spill = SpillRow(new_spill_id(), run.id, run.attempt, None)
        capture = Capture(self._place.root[SpillStore], spill, (), record, lambda: True)
        await capture.write(json.dumps(value).encode())
        await capture.flush()
        return locator_of(spill.id)

    async def read(self, locator: str) -> str:
        async def whole() -> str:
            spill = await self._place.root[Spill].open(locator)
            return b"".join([piece async for piece in spill.read(0, min(spill.size, 2 * MAX_VALUE_BYTES))]).decode(
                errors="replace"
            )

        return await patiently(whole)

    @staticmethod
    def remove(folder: Path) -> None:
        with suppress(OSError):
            for name in os.listdir(folder):
                os.unlink(folder / name)
            folder.rmdir()
