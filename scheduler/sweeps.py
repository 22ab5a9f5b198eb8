"""The regular round: giving up dead workers, and waking queues and limits that have missed their notice."""

import asyncio
import logging

from seams.home import Home
from seams.ledger import Ledger, Tx, stalls
from seams.ledger.tables import runs, workers
from seams.ledger.transitions import leases, limits
from seams.records.ids import new_id
from seams.records.notices import Channel, Notice

from .contact import Contact

log = logging.getLogger(__name__)

LONGEST_PAUSE = 1.0


def _look(tx: Tx) -> tuple[bool, bool, set[str]]:
    return workers.any_expired(tx), bool(runs.abandoned(tx, 1)), workers.served(tx, set(runs.queued_routes(tx)))


class Sweeper:
    def __init__(self, ledger: Ledger, contact: Contact, home: Home) -> None:
        self._ledger, self._contact, self._home = ledger, contact, home
        self._id = new_id("scd")
        self._limits_after = ""

    async def run(self) -> None:
        while True:
            async with self._contact.guarding("The sweep"):
                await self._sweep()
            await asyncio.sleep(min(LONGEST_PAUSE, self._ledger.lease / 8))

    async def evict(self) -> None:
        """Apart from the sweep, which may be waiting for the very locks that this frees."""
        while True:
            await asyncio.sleep(self._ledger.lease / 4)
            async with self._contact.guarding("Looking for stalled transactions"):
                if await self._ledger.aread(stalls.evict_stalled, self._ledger.lease / 2):
                    log.warning("A process has stopped in the middle of a transaction, which is rolled back")

    def _report_in(self, tx: Tx) -> None:
        workers.renew_scheduler(tx, self._id, tx.now + self._ledger.lease)
        self._limits_after = limits.sweep_limits(tx, self._limits_after) or ""

    async def _sweep(self) -> None:
        ledger = self._ledger
        await ledger.awrite(self._report_in)
        self._contact.made()
        self._home.touch_heartbeat()
        expired, abandoned, routes = await ledger.aread(_look)
        if expired and self._contact.longer_than(ledger.lease):
            for name in await ledger.awrite(leases.expire, self._contact.trusted_until(ledger.lease)):
                log.warning("The worker %s has not renewed its lease, and is given up", name)
                abandoned = True
        while abandoned and await ledger.awrite(leases.take_over):
            self._contact.made()
            await asyncio.sleep(0.02)
        ledger.announce([Notice(Channel.ROUTE, route) for route in routes])
