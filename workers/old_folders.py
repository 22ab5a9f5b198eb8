"""Clearing away the folders of workspaces that were removed or released, so that their names start empty again."""

import asyncio
import fcntl
import logging
import time
from contextlib import suppress
from uuid import uuid4

from seams.ledger import fleet
from seams.workspace.folders import remove_tree
from seams.workspace.volume import Volume

from .activity import Workplace

log = logging.getLogger(__name__)

_REMOVED = ".removed-"


async def clear_old_folders(place: Workplace) -> None:
    ledger, volume = place.ledger, place.root.get(Volume)
    if not volume or not await ledger.aread(fleet.old_folders_on, volume.name):
        return
    try:
        volume.path.mkdir(parents=True, exist_ok=True)
        # Without the lock, a second worker on the volume could take the name's next folder for the old one.
        with suppress(BlockingIOError), (volume.path / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for name, keep in (await ledger.aread(fleet.old_folders_on, volume.name)).items():
                aside = f".released-{name}-{time.time():.0f}" if keep else f"{_REMOVED}{uuid4().hex}"
                if await ledger.aread(fleet.volume_of, name) == volume.name:
                    # A worker of the first release knows nothing of old folders, and has gone on in this one.
                    log.warning("The old folder of the workspace %s is in use again, and stays.", name)
                else:
                    with suppress(FileNotFoundError):
                        (volume.path / name).rename(volume.path / aside)
                await ledger.awrite(fleet.forget_old_folder, volume.name, name)
    except OSError as error:
        log.warning("Cannot clear away the folder of a workspace that was removed or released: %s", error)
    for folder in volume.path.glob(f"{_REMOVED}*"):
        place.root.spawn(asyncio.to_thread(remove_tree, folder))
