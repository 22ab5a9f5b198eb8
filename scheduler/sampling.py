"""Taking the counts that the console's charts are drawn from."""

import asyncio

from seams.ledger import Ledger
from seams.ledger.tables import samples
from seams.ledger.tables.samples import EVERY
from seams.ledger.views import fleet

from .contact import Contact

SETTLE = 2.0
"""How long after a span its runs are counted, so that those which ended in it have committed."""
CATCH_UP = 3600


async def sample(ledger: Ledger, contact: Contact) -> None:
    start = int(ledger.now()) // EVERY * EVERY
    while True:
        await asyncio.sleep(min(EVERY + SETTLE, max(0, start + EVERY + SETTLE - ledger.now())))
        async with contact.guarding("Counting runs"):
            counts = await ledger.aread(samples.ended, start)
            if ledger.now() < start + 3 * EVERY:  # what was open cannot be counted afterwards
                counts |= await ledger.aread(fleet.open_counts)
            if counts := {state: count for state, count in counts.items() if count}:
                await ledger.awrite(samples.add, start, counts)
        start = max(start + EVERY, int(ledger.now() - CATCH_UP) // EVERY * EVERY)
