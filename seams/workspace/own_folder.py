"""A session's own folder, as one run on one worker uses it: bringing it here, and taking its snapshots."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from seams.errors import SeamsError, Unavailable
from seams.kernel import Context
from seams.ledger import Ledger, patiently, sessions, snapshots
from seams.ledger.runs import Claim, RunRow
from seams.ledger.snapshots import EMPTY, Sighting
from seams.records.base import storable
from seams.runtime.atomic_files import DRAFT, sync_folder
from seams.runtime.host import Host
from seams.secrets.definition import Secrets
from seams.spill.deadline import unless_stopped
from seams.spill.definition import SpillStore
from seams.workspace.folders import Folder, remove_tree
from seams.workspace.snapshots import Snapshots, to_its_end
from seams.workspace.volume import Volume

T = TypeVar("T")


class OwnFolder:
    """While the store is down it waits, and the ledger says why. Once `stopped` says so, it raises `Unavailable`."""

    def __init__(self, root: Context, run: RunRow, stopped: Callable[[], bool]) -> None:
        self._root, self._ledger, self._volume, self._stopped = root, root[Ledger], root[Volume], stopped
        self._claim, self.name = Claim.of(run), str(run.spec["workspace"])
        self._path, self._last = self._volume.path / self.name, EMPTY
        self.arrived = False
        """Whether `enter` has restored it."""

    @property
    def _snapshots(self) -> Snapshots:
        """Only when it is needed: a worker with a `Spill` of its own may have no store, and then takes none."""
        return Snapshots(self._ledger, self._root[SpillStore], self._patiently)

    @classmethod
    def of(cls, root: Context, run: RunRow, stopped: Callable[[], bool]) -> "OwnFolder | None":
        """None for a run in any other folder, which is the user's or a scratch one."""
        return cls(root, run, stopped) if snapshots.is_own(run.spec.get("workspace")) else None

    async def enter(self) -> bool:
        """Before the run touches it. False if it is on another volume."""
        while (entry := await self._entry()) and not entry.here:
            await self._restore(entry)
        if not entry:
            return False
        self._last = entry.snapshot
        self._path.mkdir(parents=True, exist_ok=True)
        if entry.behind:
            await self._ledger.insist(sessions.catch_up, self._claim, await self.look())
        return True

    async def look(self, remote: bool = False) -> Sighting:
        """Take a snapshot, for the caller to record with what it follows. `remote` says where the commands ran."""
        at, secrets = self._ledger.now(), self._root.get(Secrets)
        if remote:
            return Sighting(self.name, at, unkept="its commands run on another host")
        try:
            self._last = await self._snapshots.take(
                Folder(self._path),
                self.name,
                since=self._last,
                secrets=secrets.masked() if secrets else (),
                cap=self._root[Host].settings.snapshot_cap,
            )
        except Unavailable:
            raise
        except (SeamsError, OSError) as error:
            return Sighting(self.name, at, unkept=storable(str(error)).rstrip("."))
        return Sighting(self.name, at, self._last)

    async def set_up(self, setup: Callable[[], Awaitable[str | None]]) -> None:
        """If it has moved since it was last set up. `setup` returns what the agent should be told of a failure.

        The runs that share the folder wait for each other here, so that none works beside a `setup`.
        """
        if await self._has_moved():
            async with _locked(self._path):
                if await self._has_moved():
                    await self._ledger.insist(sessions.note_setup, self._claim, await setup())

    async def _has_moved(self) -> bool:
        folder = await self._ledger.consult(snapshots.find_folder, self.name)
        return bool(folder and folder.moved)

    async def _entry(self) -> sessions.Entry | None:
        return await self._ledger.insist(sessions.enter_folder, self._claim, self._volume.name, self._path.is_dir())

    async def _restore(self, entry: sessions.Entry) -> None:
        """Beside its place, which it takes only when it is whole."""
        (draft := self._volume.path / f"{DRAFT}{os.urandom(8).hex()}").mkdir(parents=True)
        try:
            (draft / "new").mkdir()
            await self._snapshots.restore(entry.snapshot, Folder(draft / "new"), unseen=True, to_be=self._path)
            paths, total = await self._snapshots.left_out(entry.snapshot)
            more = [f"and {total - len(paths):,} more"] if total > len(paths) else []
            left_out = storable(", ".join([*(path[:200] for path in paths), *more]))
            async with _locked(self._volume.path):
                if await self._entry() != entry:  # another run has brought it meanwhile, and may be at work in it
                    return
                with suppress(FileNotFoundError):
                    self._path.rename(draft / "stale")
                (draft / "new").rename(self._path)
                await asyncio.to_thread(sync_folder, self._volume.path)
                restored = Sighting(self.name, self._ledger.now(), entry.snapshot)
                await self._ledger.insist(sessions.arrive, self._claim, self._volume.name, restored, left_out)
                self.arrived = True
        finally:
            await to_its_end(partial(remove_tree, draft))

    async def _patiently(self, call: Callable[[], Awaitable[T]]) -> T:
        url, stopped = self._root[SpillStore].url, self._stopped
        return await patiently(lambda: unless_stopped(call(), stopped, url), lambda: not stopped(), self._note_delay)

    async def _note_delay(self, cause: str | None) -> None:
        with suppress(Unavailable):
            await self._ledger.awrite(snapshots.change_folder, self.name, delay=cause)


@asynccontextmanager
async def _locked(folder: Path) -> AsyncIterator[None]:
    fd = os.open(folder, os.O_RDONLY)
    try:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await asyncio.sleep(0.02)
        yield
    finally:
        os.close(fd)
