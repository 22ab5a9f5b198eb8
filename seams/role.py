"""What the API, the scheduler and the worker do alike as they start and stop."""

import asyncio
import gc
import logging
import signal
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from seams.broker.publisher import Publisher
from seams.errors import Unavailable
from seams.ledger import Ledger
from seams.runtime.logs import configure_logging
from seams.runtime.settings import Settings
from seams.runtime.tracing import exporting
from seams.secrets.providers.local import LocalSecrets

log = logging.getLogger(__name__)


def observed(settings: Settings, role: str, keys: Collection[str] = ()) -> AbstractContextManager[None]:
    """Set up this process's logs and traces."""
    configure_logging(role, settings.log_format == "json", settings.log_level, LocalSecrets(settings, keys).masked)
    return exporting(settings.environ, role)


@contextmanager
def open_ledger(settings: Settings, connections: int = 8) -> Iterator[tuple[Ledger, Publisher]]:
    """The ledger, announcing its commits through the broker. Neither need be reachable yet."""
    settings.home.create()
    lease, grace = settings.lease.total_seconds(), settings.grace.total_seconds()
    with (
        closing(Publisher(settings.broker)) as publisher,
        closing(
            Ledger(settings.ledger, lease=lease, grace=grace, connections=connections, announce=publisher)
        ) as ledger,
    ):
        yield ledger, publisher


def settle() -> None:
    """Once a role has started: what it has loaded stays for good, so the garbage collector need not look at it."""
    gc.freeze()


def stop_on_signal() -> asyncio.Event:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    return stopping


async def migrate(ledger: Ledger, stopping: asyncio.Event) -> bool:
    """Roles start in any order, so this waits for the ledger. False if the role was told to stop first."""
    complained_at = 0.0
    while not stopping.is_set():
        try:
            await asyncio.to_thread(ledger.migrate)
        except Unavailable as error:
            if time.time() - complained_at > 30:
                complained_at = time.time()
                log.warning("%s Waiting for it.", error)
            await asyncio.sleep(0.25)
        else:
            return True
    return False
