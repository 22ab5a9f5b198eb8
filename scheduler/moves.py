"""Watching for sessions' folders whose volume is being drained, or has had no worker for the grace."""

import asyncio

from seams.ledger import Ledger, sessions

from .heartbeat import Heartbeat


async def move_folders(ledger: Ledger, heartbeat: Heartbeat) -> None:
    since: dict[str, float] = {}
    while True:
        await asyncio.sleep(min(2, ledger.grace / 4))
        async with heartbeat.guarding("Moving folders"):
            stranded = await ledger.aread(sessions.stranded_volumes)
            since = {volume: since.get(volume, ledger.now()) for volume in stranded}
            for volume, drained in stranded.items():
                lost = ledger.now() - since[volume] > ledger.grace and heartbeat.longer_than(ledger.grace)
                for name in await ledger.aread(sessions.folders_to_move, volume, lost) if lost or drained else ():
                    await ledger.awrite(sessions.cast_off, name, volume, lost)
