"""Taking the counts that the console's charts are drawn from."""

import asyncio

from seams.ledger import Ledger, monitoring
from seams.ledger.monitoring import SAMPLE_EVERY

from .heartbeat import Heartbeat

SETTLE = 2.0
"""How long after a span its runs are counted, so that those which ended in it have committed."""


async def sample(ledger: Ledger, heartbeat: Heartbeat) -> None:
    """It goes on from the latest sample, so the runs that ended while no scheduler was counting are counted too."""
    start = 0
    while True:
        async with heartbeat.guarding("Counting runs"):
            if not 0 < start <= ledger.now() + SAMPLE_EVERY:  # at first, and after the clock was set back
                start = await ledger.aread(monitoring.counted_until)
            if start < (latest := monitoring.span_of(ledger.now() - SAMPLE_EVERY - SETTLE)):
                start = await ledger.aread(monitoring.next_to_count, start, latest)
            await asyncio.sleep(min(SAMPLE_EVERY + SETTLE, max(0, start + SAMPLE_EVERY + SETTLE - ledger.now())))
            counts = await ledger.aread(monitoring.count_ended, start)
            if ledger.now() < start + 3 * SAMPLE_EVERY:  # what was open cannot be counted afterwards
                counts |= await ledger.aread(monitoring.open_counts)
            if counts := {state: count for state, count in counts.items() if count}:
                await ledger.awrite(monitoring.add_sample, start, counts)
            start += SAMPLE_EVERY
