"""Taking the counts that the console's charts are drawn from."""

import asyncio

from seams.ledger import Ledger, monitoring
from seams.ledger.monitoring import SAMPLE_EVERY

from .heartbeat import Heartbeat

SETTLE = 2.0
"""How long after a span its runs are counted, so that those which ended in it have committed."""
CATCH_UP = 3600


async def sample(ledger: Ledger, heartbeat: Heartbeat) -> None:
    start = int(ledger.now()) // SAMPLE_EVERY * SAMPLE_EVERY
    while True:
        await asyncio.sleep(min(SAMPLE_EVERY + SETTLE, max(0, start + SAMPLE_EVERY + SETTLE - ledger.now())))
        async with heartbeat.guarding("Counting runs"):
            counts = await ledger.aread(monitoring.count_ended, start)
            if ledger.now() < start + 3 * SAMPLE_EVERY:  # what was open cannot be counted afterwards
                counts |= await ledger.aread(monitoring.open_counts)
            if counts := {state: count for state, count in counts.items() if count}:
                await ledger.awrite(monitoring.add_sample, start, counts)
        start = max(start + SAMPLE_EVERY, int(ledger.now() - CATCH_UP) // SAMPLE_EVERY * SAMPLE_EVERY)
