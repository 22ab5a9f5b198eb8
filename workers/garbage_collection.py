"""Deleting what the ledger no longer knows: snapshots, spilled objects, sessions' and dead workers' folders."""

import asyncio
import fcntl
import logging
import time
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path

from seams.errors import Unavailable
from seams.ledger import Ledger, artifacts, fleet, pass_turn, retention, runs, take_turn
from seams.runtime.atomic_files import DRAFT
from seams.runtime.host import Host
from seams.spill.definition import SpillStore
from seams.workspace.folders import remove_tree
from seams.workspace.volume import Volume

from .activity import Workplace

log = logging.getLogger(__name__)

CHUNK = 100
_DOOMED = ".expired-"


async def collect_garbage(place: Workplace) -> None:
    ledger, settings = place.ledger, place.root[Host].settings
    for pause in settings.tidying_pauses():
        await asyncio.sleep(pause)
        try:
            if settings.retention != "forever":
                await asyncio.to_thread(_state_folders, ledger, settings.home.workers, settings.retention)
            await _workspaces(ledger, place.root[Volume])
            await asyncio.to_thread(_drafts, place.root[Volume])
            if store := place.root.get(SpillStore):
                await _shared(ledger, store, pause)
        except (Unavailable, OSError) as error:
            log.warning("Deleting what has expired is put off: %s", error)
        except Exception:
            log.exception("Deleting what has expired broke")


def _drafts(volume: Volume) -> None:
    """Of folders that a worker was restoring when it died."""
    for draft in volume.path.glob(f"{DRAFT}*"):
        with suppress(FileNotFoundError):
            if time.time() - draft.lstat().st_mtime > timedelta(days=1).total_seconds():
                remove_tree(draft)


async def _shared(ledger: Ledger, store: SpillStore, pause: float) -> None:
    """One worker does this for all. It is much the same one each time, so one that the store refuses must give way."""
    if await ledger.awrite(take_turn, "collection", pause / 2):
        await _snapshots(ledger)
    if await ledger.awrite(take_turn, "deletion", pause / 2):
        try:
            await _objects(ledger, store)
        except Exception:
            await ledger.awrite(pass_turn, "deletion")
            raise


async def _snapshots(ledger: Ledger) -> None:
    for sweep in retention.SWEEPS:
        after: str | None = ""
        while after is not None:
            unkept, after = await ledger.aread(retention.find_unkept, sweep, after)
            if unkept:
                await ledger.awrite(retention.remove_unkept, sweep, unkept)


async def _objects(ledger: Ledger, store: SpillStore) -> None:
    while garbage := await ledger.aread(artifacts.some_garbage, CHUNK):
        for spill_id in garbage:
            await store.delete(spill_id)
        await ledger.awrite(artifacts.forget_garbage, garbage)


async def _workspaces(ledger: Ledger, volume: Volume) -> None:
    """By the ledger's list and not the folder's, so that another service on the same volume loses nothing."""
    name = ""
    while names := await ledger.aread(retention.orphaned_workspaces, volume.name, name, CHUNK):
        for name in names:
            await asyncio.to_thread(remove_tree, volume.path / name)
            if (volume.path / name).exists():
                log.warning("Cannot delete all of the expired workspace %s. Check who owns it.", volume.path / name)
            else:
                await ledger.awrite(fleet.forget_workspace, name)


def _state_folders(ledger: Ledger, workers: Path, retention: timedelta) -> None:
    for folder in list(workers.iterdir()):
        with suppress(BlockingIOError, FileNotFoundError, NotADirectoryError):
            if folder.name.startswith(_DOOMED):
                remove_tree(folder)
            else:
                _remove_if_stale(ledger, folder, retention)


def _remove_if_stale(ledger: Ledger, folder: Path, retention: timedelta) -> None:
    """If it has no worker, no keeper and no run, and nothing in it has changed for that long."""
    holder = (folder / "id").read_text().strip()
    changed = max(path.lstat().st_mtime for path in (*folder.glob("*"), *folder.glob("keeper/spool/*")))
    # Asked before the locks are tried, because a worker that finds its folder locked takes another name.
    if time.time() - changed < retention.total_seconds() or ledger.read(runs.held, holder):
        return
    with ExitStack() as locks:
        for lock in filter(Path.exists, (folder / "lock", folder / "keeper" / "lock")):
            fcntl.flock(locks.enter_context(lock.open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
        # A worker of that name which starts now gets a fresh folder, and not half of this one.
        doomed = folder.rename(folder.with_name(f"{_DOOMED}{holder}"))
    remove_tree(doomed)
