"""Choosing the store that `SEAMS_SPILL_URL` names, and making sure that all processes have the same one."""

import asyncio
import logging
from pathlib import Path
from urllib.parse import unquote, urlsplit

from seams.errors import InvalidInput, Unavailable
from seams.kernel import Config, Context
from seams.ledger import Ledger, establish, fact
from seams.records.ids import new_id
from seams.runtime.host import Host
from seams.runtime.settings import Settings
from seams.spill.definition import SpillStore
from seams.spill.providers.folder import FolderStore

log = logging.getLogger(__name__)

_MARK = "spill store"
CHECK_WITHIN = 10.0

inject = (Host,)


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(SpillStore, open_store(ctx[Host].settings))


def open_store(settings: Settings) -> SpillStore:
    url = settings.spill
    if url.startswith("s3://"):
        from seams.spill.providers.s3 import S3Store  # obstore costs memory that a folder has no need of

        return S3Store(url, settings.environ)
    if "://" in url and not url.startswith("file://"):
        raise InvalidInput("SEAMS_SPILL_URL must be a folder, a file:// URL or an s3:// URL.")
    return FolderStore(Path(unquote(urlsplit(url).path) if "://" in url else url).expanduser().resolve())


async def check_shared(ledger: Ledger, store: SpillStore) -> None:
    """The first process marks its store and names the mark in the ledger. Every later one must find it in its own."""
    if (mark := await ledger.aread(fact, _MARK)) is None:
        await store.put(mine := new_id("store"), b"This marks the spill store of one Seams ledger.\n")
        mark = await ledger.awrite(establish, _MARK, mine)
    if not await store.has(mark):
        raise InvalidInput(
            f"The spill store at {store.url} is not the one that this ledger's other processes use. "
            "Set SEAMS_SPILL_URL to the same shared folder or s3:// URL everywhere. "
            f"If that store is gone for good, put a file named {mark} in this one."
        )


async def check_shared_if_reachable(ledger: Ledger, store: SpillStore) -> None:
    """Roles start in any order, so a store that is merely away does not stop one."""
    try:
        async with asyncio.timeout(CHECK_WITHIN):
            await check_shared(ledger, store)
    except TimeoutError:
        log.warning("The spill store at %s does not answer. Check it, and SEAMS_SPILL_URL.", store.url)
    except Unavailable as error:
        log.warning("%s", error)
