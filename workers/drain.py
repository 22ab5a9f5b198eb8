"""`seams worker --drain-on-stop`, for where the keeper and its jobs end with the worker."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from seams.errors import NotFound, Unavailable
from seams.ledger import Ledger, fleet

log = logging.getLogger(__name__)


async def drain_then_stop(
    ledger: Ledger, worker_id: str, asked: asyncio.Event, drained: Callable[[], bool], stopping: asyncio.Event
) -> None:
    """`asked` is set by each signal. A second one does not wait."""
    await asked.wait()
    asked.clear()
    log.info("Draining before it stops. Another signal stops it at once.")
    marked = False
    while not (asked.is_set() or drained()):
        if not marked:
            with suppress(NotFound, Unavailable):  # it may not have joined yet
                marked = bool(await ledger.awrite(fleet.drain, worker_id))
        await asyncio.sleep(0.1)
    stopping.set()
