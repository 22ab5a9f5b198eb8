"""The regular round: giving up dead workers, and waking queues and limits that have missed their notice."""

import asyncio
import logging
from collections.abc import Sequence

from seams.ledger import Ledger, Tx, evict_stalled, fleet, limits, runs, waits
from seams.records.notices import Channel, Notice
from seams.records.waits import WaitKind
from seams.runtime.home import Home

from .heartbeat import Heartbeat

log = logging.getLogger(__name__)


def _look(tx: Tx) -> tuple[bool, bool, bool, set[str]]:
    limited, routes = waits.next_key(tx, WaitKind.LIMIT, ""), fleet.served(tx, set(runs.queued_routes(tx)))
    return fleet.any_expired(tx), bool(runs.abandoned(tx, 1)), limited is not None, routes


class Sweeper:
    def __init__(self, ledger: Ledger, heartbeat: Heartbeat, home: Home) -> None:
        self._ledger, self._heartbeat, self._home = ledger, heartbeat, home
        self._limits_after = ""

    async def run(self) -> None:
        while True:
            async with self._heartbeat.guarding("The sweep"):
                await self._sweep()
            await asyncio.sleep(self._heartbeat.pause)

    async def evict(self) -> None:
        """Apart from the sweep, which may be waiting for the very locks that this frees."""
        while True:
            await asyncio.sleep(self._ledger.lease / 4)
            async with self._heartbeat.guarding("Looking for stalled transactions"):
                if await self._ledger.aread(evict_stalled, self._ledger.lease / 2):
                    log.warning("A process has stopped in the middle of a transaction, which is rolled back")

    def _expire(self, tx: Tx) -> Sequence[str]:
        """It asks after the contact at each try, since an earlier try may have waited for a lock."""
        return fleet.expire(tx, self._heartbeat.trusted_until(self._ledger.lease))

    async def _sweep(self) -> None:
        ledger = self._ledger
        expired, abandoned, limited, routes = await ledger.aread(_look)
        ledger.announce([Notice(Channel.ROUTE, route) for route in routes])
        if expired and self._heartbeat.longer_than(ledger.lease):
            for name in await ledger.awrite(self._expire):
                log.warning("The worker %s has not renewed its lease, and is given up", name)
                abandoned = True
        while abandoned and await ledger.awrite(runs.take_over):
            await asyncio.sleep(0.02)
        if limited:
            self._limits_after = await ledger.awrite(limits.sweep_limits, self._limits_after)
        if self._heartbeat.longer_than(0):
            self._home.touch_heartbeat()
