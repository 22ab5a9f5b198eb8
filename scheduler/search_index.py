"""Adding their search terms to the passages that the first release has stored, or that its workers still do."""

import asyncio

from seams.ledger import Ledger, sessions

from .heartbeat import Heartbeat

EVERY = 5.0


async def complete_index(ledger: Ledger, heartbeat: Heartbeat) -> None:
    while True:
        async with heartbeat.guarding("Completing the search index"):
            while ids := await ledger.aread(sessions.incomplete_passages):
                await ledger.awrite(sessions.complete_passages, ids)
                await asyncio.sleep(0.05)  # so that other writers get their turn at SQLite
        await asyncio.sleep(EVERY)
