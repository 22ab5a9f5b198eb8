"""`Spill`, with its index in the ledger and its segments in the store."""

import asyncio
import re
from collections.abc import Callable

from seams.domain.previews import INLINE_LIMIT, locator_of, new_spill_id, spill_id_of, was_issued
from seams.errors import Expired, NotFound
from seams.kernel import Config, Context
from seams.ledger import Ledger, Tx, artifacts, runs, sessions
from seams.ledger.artifacts import Growth, SpillRow
from seams.records.runs import Output
from seams.secrets.definition import Secrets
from seams.spill.capture import Capture
from seams.spill.definition import Owner, Spill, SpillReader, SpillStore, SpillWriter
from seams.spill.read_ahead import ReadAhead
from seams.spill.reader import FileReader, Reader

inject = (Ledger, SpillStore, Secrets)


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(Spill, LedgerSpill(ctx[Ledger], ctx[SpillStore], ctx[Secrets].masked))


class LedgerSpill(Spill):
    def __init__(
        self,
        ledger: Ledger,
        store: SpillStore,
        secrets: Callable[[], list[bytes]] = list,
        ahead: ReadAhead | None = None,
    ) -> None:
        self._ledger, self._store, self._secrets, self._ahead = ledger, store, secrets, ahead

    def writer(self, owner: Owner, limit: int = INLINE_LIMIT) -> SpillWriter:
        return _Writer(
            self._ledger, self._store, SpillRow(new_spill_id(), owner.run_id, 1, None), self._secrets(), limit
        )

    async def open(self, locator: str, session_id: str | None = None) -> SpillReader:
        read = self._ledger.consult if session_id else self._ledger.aread
        file = re.fullmatch(r"([^-]*)-([0-9]{1,18})-([0-9]{1,18})", locator.strip())
        if spill := await read(_visible, spill_id_of(file[1] if file else locator), session_id):
            if file:
                return FileReader(self._ledger, self._store, spill, int(file[2]), int(file[3]), self._ahead)
            return Reader(self._ledger, self._store, spill, self._ahead)
        raise NotFound(f"There is no spill {locator}. Check the locator.")


def _visible(tx: Tx, id: str, session_id: str | None) -> SpillRow | None:
    spill = artifacts.find_spill(tx, id)
    if not spill and was_issued(id):
        raise Expired(
            f"The output at {locator_of(id)} has expired, or was deleted with its session. "
            "SEAMS_RETENTION sets how long output is kept."
        )
    if spill and session_id:
        run = runs.find(tx, spill.run_id)
        subjects = (run.family, run.parent_id) if run else ()
        return spill if sessions.may_read(tx, sessions.get(tx, session_id).family, spill.run_id, *subjects) else None
    return spill


class _Writer(SpillWriter):
    def __init__(self, ledger: Ledger, store: SpillStore, spill: SpillRow, secrets: list[bytes], limit: int) -> None:
        self._ledger, self._limit = ledger, limit
        owner = asyncio.current_task()
        self._capture = Capture(store, spill, secrets, self._record, stopped=lambda: bool(owner and owner.cancelling()))

    async def write(self, data: bytes) -> None:
        await self._capture.write(data)

    async def close(self) -> Output:
        output, growth = await self._capture.close("Read it with spill_read, by lines or grep: {}", self._limit)
        if growth and output.locator:
            await self._record(growth)
        return output

    async def _record(self, growth: Growth) -> None:
        await self._ledger.insist(artifacts.grow_spill, growth)
