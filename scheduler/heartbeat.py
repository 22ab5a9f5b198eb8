"""For how long this scheduler has been able to write to the ledger without a break.

A worker cannot renew its lease while the ledger is down or the machine sleeps. So a scheduler gives nothing up until
it has itself had contact for as long as the other side is allowed to take.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from seams.errors import Unavailable
from seams.ledger import Ledger, Tx, fleet
from seams.records.ids import new_id
from seams.runtime.supervision import shielded

log = logging.getLogger(__name__)

LONGEST_PAUSE = 1.0
LEAVE_WITHIN = 2.0


class Heartbeat:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._id = ledger, new_id("scd")
        self.pause = min(LONGEST_PAUSE, ledger.lease / 8)
        self._since: float | None = None
        self._last = 0.0
        self._outage = False
        self._report: asyncio.Task[None] | None = None

    async def keep(self) -> None:
        """Apart from every duty, so that one which waits for a lock does not count as a break."""
        while True:
            async with self.guarding("Reporting in"):
                self._report = asyncio.create_task(self._ledger.awrite(self._report_in))
                await shielded(self._report)
                self._made()
            await asyncio.sleep(self.pause)

    async def leave(self) -> None:
        """So that it is not counted for the rest of its lease."""
        if self._report and not self._outage:
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(LEAVE_WITHIN):
                    await self._report  # or that could commit last
                    await self._ledger.awrite(fleet.remove_scheduler, self._id)

    def _report_in(self, tx: Tx) -> None:
        fleet.renew_scheduler(tx, self._id, tx.now + self._ledger.lease)

    def _made(self) -> None:
        if not self.longer_than(0):
            self._since = self._ledger.now()
        self._last, self._outage = self._ledger.now(), False

    def longer_than(self, seconds: float) -> bool:
        return self.trusted_until(seconds) > self._ledger.now()

    def trusted_until(self, seconds: float) -> float:
        """Until when, on the ledger's clock, contact of that length counts as unbroken."""
        if self._since is None or not self._since + seconds <= self._last <= self._ledger.now() + 1:
            return 0
        return self._last + self._ledger.lease / 2

    @asynccontextmanager
    async def guarding(self, duty: str) -> AsyncIterator[None]:
        """One round of a duty. Whatever goes wrong, there is a next round."""
        try:
            yield
        except Unavailable as error:
            if not self._outage:
                log.warning("%s Waiting for it.", error)
            self._since, self._outage = None, True
            await asyncio.sleep(0.25)
        except Exception:
            log.exception("%s broke", duty)
            await asyncio.sleep(1)
