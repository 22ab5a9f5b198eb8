"""Getting a run's own folder ready: a clone or a copy of another run's folder, and then its `setup`."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TypeVar

from seams.errors import SeamsError, TooLarge
from seams.keeper.masking import Masker
from seams.kernel import Context
from seams.ledger import Ledger, beginnings, patiently
from seams.ledger.runs import Claim, RunRow
from seams.ledger.snapshots import EMPTY, Sighting
from seams.records.durations import format_duration
from seams.records.options import Beginning
from seams.runtime.host import Host
from seams.runtime.job_user import can_read
from seams.secrets.definition import Secrets
from seams.shell.definition import Chunk, Shell, ShellSpec, World
from seams.shell.env import ShellEnv
from seams.spill.definition import SpillStore
from seams.workspace.folders import Folder, remove_tree
from seams.workspace.git import Git, GitError
from seams.workspace.git_folders import Crossing
from seams.workspace.mirrors import Mirrors, local_paths
from seams.workspace.snapshots import Snapshots, to_its_end
from seams.workspace.transfer import PATIENCE

T = TypeVar("T")

TIMEOUT = timedelta(hours=1)
"""For a clone, and again for `setup`."""
SETUP_TAIL = 4000


class Unprepared(SeamsError):
    """A clone or a `setup` failed, and might not on another attempt."""


class Preparation:
    def __init__(self, root: Context, run: RunRow, spec: Beginning, folder: Path) -> None:
        self._root, self._run, self._spec, self._folder = root, run, spec, folder
        self._ledger = root[Ledger]
        self._files = Snapshots(self._ledger, root[SpillStore], self._patiently)
        self._last = EMPTY

    async def _patiently(self, call: Callable[[], Awaitable[T]]) -> T:
        until = time.monotonic() + PATIENCE * self._ledger.grace
        return await patiently(call, lambda: time.monotonic() < until)

    def _environment(self) -> dict[str, str]:
        """The worker's own git runs with it, so its HOME is never the job user's."""
        env = self._root.get(ShellEnv)
        return (
            env.inherited | env.named(ShellSpec("", self._folder), self._folder)
            if env
            else {"PATH": os.environ.get("PATH", os.defpath)}
        )

    async def fill(self, shell: Shell) -> None:
        """Whatever is in the folder is from an earlier try, and goes."""
        if shell.facts.world is World.REMOTE:
            raise SeamsError(f"repo and start_from cannot reach the disk of {shell.facts.name}. Clone in the command.")
        await to_its_end(partial(remove_tree, self._folder))
        self._folder.mkdir(parents=True)
        if self._spec.start_from:
            origin, commit = await self._copy(self._spec.start_from)
        else:
            origin, commit = self._spec.repo, await self._clone(self._spec.repo or "")
        if user := self._root[Host].job_user:
            await asyncio.to_thread(user.take, self._folder)
        self._run.memo = self._run.memo.but(origin=origin, commit=commit)

    async def _clone(self, repo: str) -> str | None:
        name, secrets = self._spec.repo_secret, self._root[Secrets]
        if (secret := secrets.get(name) if name else None) is None and name:
            raise SeamsError(f"The worker {self._run.worker} holds no secret {name}. Add it with `seams secret`.")
        if (user := self._root[Host].job_user) and not all(can_read(user, path) for path in local_paths(repo)):
            raise Unprepared(f"Cloning {repo} failed: the job user {user.name} cannot read it.")
        mirrors = Mirrors(self._root[Host].state, self._environment())
        try:
            async with asyncio.timeout(TIMEOUT.total_seconds()):
                return await mirrors.clone(repo, self._spec.ref, secret, self._folder)
        except TimeoutError:
            raise Unprepared(f"Cloning {repo} took more than {format_duration(TIMEOUT)}.") from None
        except GitError as error:
            said = Masker(secrets.masked()).feed(str(error).encode(), last=True).decode(errors="replace")
            hint = "" if name or repo.startswith("/") else " If it needs a credential, name that with repo_secret."
            raise Unprepared(f"Cloning {repo} failed: {said.rstrip('.')}.{hint}") from None

    async def _copy(self, run_id: str) -> tuple[str | None, str | None]:
        source, files = await self._ledger.consult(beginnings.left_by, run_id), self._files
        items = {item.path: item async for item in files.items(source.snapshot)}
        changed = {change.path for change in await files.compare(source.pristine, source.snapshot)}
        crossing, origin = await asyncio.to_thread(Crossing, items, changed), self._spec.repo or source.origin
        synced = self._run.session_id is not None
        await files.restore(source.snapshot, Folder(self._folder), wanted=crossing.allows, unseen=True, synced=synced)
        pointers = {item.path: data async for item, data in files.read_all(crossing.pointers)}
        await crossing.rebuild(Git.unconfigured(self._environment()["PATH"]), self._folder, pointers, origin)
        self._last = source.snapshot
        return origin, source.commit

    async def _take(self) -> str:
        secrets, cap = self._root[Secrets].masked(), self._root[Host].settings.snapshot_cap
        return await self._files.take(Folder(self._folder), self._run.id, since=self._last, secrets=secrets, cap=cap)

    async def record_start(self, seen: Sighting | None = None) -> None:
        """Before `setup`, so that a diff leaves out no change that a later run would get.

        A session's folder has been `seen` already, and a job's is looked at here.
        """
        run, now = self._run, self._ledger.now()
        try:
            seen = seen or Sighting(run.id, now, await self._take())
        except TooLarge as error:
            seen = Sighting(run.id, now, unkept=str(error))
        await self._ledger.insist(beginnings.record_start, Claim.of(run), seen, run.memo.origin, run.memo.commit)

    async def record_end(self) -> None:
        await self._ledger.insist(beginnings.record_end, Claim.of(self._run), await self._take())


async def run_setup(root: Context, shell: Shell, command: ShellSpec, *, fresh: bool) -> None:
    """Only a `fresh` clone is sure to hold nothing of an agent's, so only there does it get the network.

    The run's `hosts` hold even there.
    """
    masker, tail = Masker(root[Secrets].masked()), bytearray()

    async def keep(chunk: Chunk) -> None:
        tail.extend(masker.feed(chunk.data))
        del tail[:-SETUP_TAIL]

    command = replace(command, timeout=TIMEOUT, network=True if fresh else command.network, masked=True)
    outcome = (await shell.run(command, keep)).outcome
    if outcome.exit_code != 0:
        how = "timed out" if outcome.timed_out else f"failed with exit code {outcome.exit_code or outcome.signal}"
        said = (tail + masker.feed(b"", last=True)).decode(errors="replace").replace("\0", " ")
        raise Unprepared(f"The setup `{command.command!s:.200}` {how}.\n{said}".strip())
