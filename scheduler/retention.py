"""The pass that deletes from the ledger what has expired. Workers then delete what that leaves on disk."""

import asyncio
import logging
import time

from seams.ledger import Ledger, limits, retention
from seams.runtime.settings import Settings

from .heartbeat import Heartbeat

log = logging.getLogger(__name__)

MAX_REVISITED = 10
"""Chunks in a pass that were looked at before, and in which nothing has expired."""


async def retain(ledger: Ledger, heartbeat: Heartbeat, settings: Settings) -> None:
    if (period := settings.retention) == "forever":
        return
    expiries = [Expiry(ledger, rule) for rule in retention.RULES]
    for pause in settings.tidying_pauses():
        await asyncio.sleep(pause)
        async with heartbeat.guarding("Retention"):
            cutoff = ledger.now() - period.total_seconds()
            for expiry in expiries:
                if count := await expiry.run(cutoff):
                    log.info("Expired %s: %s", expiry.rule.noun, count)
            await _forget_meters(ledger, cutoff)
            await _forget_left_behind(ledger)


async def _forget_meters(ledger: Ledger, cutoff: float) -> None:
    after, began = "", time.monotonic()
    while after := await ledger.awrite(limits.forget_idle, cutoff, after):
        await _rest(began)
        began = time.monotonic()


async def _forget_left_behind(ledger: Ledger) -> None:
    for table in retention.LEFT_BEHIND:
        after, began = "", time.monotonic()
        while after := await ledger.awrite(retention.forget_left_behind, table, after):
            await _rest(began)
            began = time.monotonic()


class Expiry:
    """The passes of one rule. Each takes the rows that have come of age since the last.

    Older rows that were kept may have been freed since, so it also looks at a part of those, further on each time.
    A lap through them ends where it was set to when it began, since what is kept may grow faster than the lap goes.
    """

    def __init__(self, ledger: Ledger, rule: retention.Rule) -> None:
        self._ledger, self.rule = ledger, rule
        self._reached = self._revisited = self._lap_end = retention.START

    async def run(self, cutoff: float) -> int:
        count, fruitless = 0, 0
        if self._revisited >= self._lap_end:
            self._revisited, self._lap_end = retention.START, self._reached
        while self._revisited < self._lap_end and fruitless < MAX_REVISITED:
            expired, end = await self._chunk(cutoff, self._revisited)
            count, fruitless, self._revisited = count + expired, fruitless + (not expired), end or self._lap_end
        self._reached = max(self._reached, self._revisited)
        while True:
            expired, end = await self._chunk(cutoff, self._reached)
            count += expired
            if not end:
                return count
            self._reached = end

    async def _chunk(self, cutoff: float, after: retention.Position) -> tuple[int, retention.Position | None]:
        began = time.monotonic()
        keys, end = await self._ledger.aread(retention.find_expired, self.rule, cutoff, after)
        expired = await self._ledger.awrite(retention.expire, self.rule, cutoff, keys) if keys else 0
        if end:
            await _rest(began)
        return expired, end


async def _rest(began: float) -> None:
    """A pass takes a quarter of the time at most, which leaves SQLite's one lock to the work that people wait for."""
    await asyncio.sleep(3 * (time.monotonic() - began))
