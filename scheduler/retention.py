"""The pass that deletes from the ledger what has expired. Workers then delete what that leaves on disk."""

import asyncio
import logging
import time

from seams.ledger import Ledger, limits, retention
from seams.runtime.settings import Settings

from .heartbeat import Heartbeat

log = logging.getLogger(__name__)


async def retain(ledger: Ledger, heartbeat: Heartbeat, settings: Settings) -> None:
    if (period := settings.retention) == "forever":
        return
    for pause in settings.tidying_pauses():
        await asyncio.sleep(pause)
        async with heartbeat.guarding("Retention"):
            cutoff = ledger.now() - period.total_seconds()
            for rule in retention.RULES:
                if count := await _expire(ledger, rule, cutoff):
                    log.info("Expired %s: %s", rule.noun, count)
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


async def _expire(ledger: Ledger, rule: retention.Rule, cutoff: float) -> int:
    count, position = 0, retention.START
    while True:
        began = time.monotonic()
        keys, end = await ledger.aread(retention.find_expired, rule, cutoff, position)
        if keys:
            count += await ledger.awrite(retention.expire, rule, cutoff, keys)
        if not end:
            return count
        position = end
        await _rest(began)


async def _rest(began: float) -> None:
    """A pass takes a quarter of the time at most, which leaves SQLite's one lock to the work that people wait for."""
    await asyncio.sleep(3 * (time.monotonic() - began))
