"""Writing one stream: sealed segments go to the store, and the short unsealed tail to the ledger."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import replace
from functools import partial

from seams.domain.backoff import backoff
from seams.domain.previews import INLINE_LIMIT, locator_of, preview
from seams.errors import NotFound, Unavailable
from seams.keeper.masking import Masker
from seams.ledger.artifacts import Growth, Segment, SpillRow
from seams.records.runs import Output
from seams.spill.deadline import unless_stopped
from seams.spill.definition import SpillStore
from seams.spill.masking import Alignment

SEGMENT_SIZE = 8 * 2**20
STORE_TRIES = 3
STORE_PATIENCE = 10.0


def key_of(segment: Segment) -> str:
    """The size is part of it, so a worker that was given up can never overwrite a segment with other bytes."""
    return f"{segment.spill_id}/{segment.start:015}-{segment.size}"


class Capture:
    """It is fed a stream from its start. What `spill` says is already stored is counted, and not stored again."""

    def __init__(
        self,
        store: SpillStore,
        spill: SpillRow,
        secrets: Iterable[bytes],
        record: Callable[[Growth], Awaitable[None]],
        patient: Callable[[], bool] = lambda: False,
        stopped: Callable[[], bool] = lambda: False,
        stored: Callable[[int], AsyncIterator[bytes]] | None = None,
    ) -> None:
        """While `patient` says so, a failing store is tried again. After that, only the preview is kept up.

        Once `stopped` says so, not even a slow store is waited for. `stored` reads the spill from an offset, and is
        for a stream whose stored part may have been masked otherwise.
        """
        self._store, self._spill, self._record, self._patient = store, spill, record, patient
        self._stopped, self._stored, self._compared = stopped, stored, 0
        self._masker = Alignment(secrets, spill.size) if stored else Masker(secrets)
        self._recorded = spill.size
        self._unsealed: list[bytes] = []
        self._head = self._tail = b""
        self._size = self._line_ends = 0
        self.failure: Unavailable | None = None

    def after_stored(self) -> "Capture":
        """Make it one that is fed only what comes after the stored part. Its preview then lacks that part."""
        spill = self._spill
        self._size, self._line_ends, self._unsealed = (
            spill.size,
            spill.sealed_lines + spill.tail.count(b"\n"),
            [spill.tail],
        )
        return self

    async def write(self, data: bytes) -> None:
        await self._feed(data)
        if self._size - self._spill.sealed >= SEGMENT_SIZE:
            await self.flush()

    async def flush(self) -> None:
        """Make what has been written readable from any process."""
        if growth := await self._grow():
            await self._record(growth)

    async def close(self, how_to_read: str, limit: int = INLINE_LIMIT) -> tuple[Output, Growth | None]:
        """The growth is the caller's to record. `how_to_read` has `{}` for the locator."""
        await self._feed(b"", last=True)
        growth, locator = await self._grow(), locator_of(self._spill.id)
        if self._size < self._recorded:
            # The machine went down, and its spool is shorter than what had been stored from it.
            return Output(preview=f"[{how_to_read.format(locator)}]", bytes=self._recorded, locator=locator), None
        if self._size <= limit and len((whole := self._head.decode(errors="replace")).encode()) <= limit:
            return Output(preview=whole, bytes=self._size), growth
        note = "The spill store failed, so the rest was cut." if self.failure else how_to_read.format(locator)
        text = preview(self._head, self._tail, self._size, self._line_ends, note, limit)
        return Output(preview=text, bytes=self._size, locator=locator if self._recorded else None), growth

    async def _feed(self, data: bytes, last: bool = False) -> None:
        masker = self._masker
        self._take(masker.feed(data, last=last))
        while isinstance(masker, Alignment) and masker.hungry:
            if not await self._insist(partial(self._compare, masker)):
                masker.abandon()
            self._take(masker.feed(b"", last=last))

    async def _compare(self, alignment: Alignment) -> None:
        assert self._stored
        try:
            piece = await anext(self._stored(self._compared))
        except NotFound:
            piece = b""
        # What the store has lost cannot be compared, so as many bytes of the spool are taken to be in it.
        alignment.give(piece := piece or bytes(min(SEGMENT_SIZE, self._spill.size - self._compared)))
        self._compared += len(piece)

    def _take(self, data: bytes) -> None:
        if not self.failure:
            self._unsealed.append(data[max(0, self._spill.sealed - self._size) :])
        self._head += data[: INLINE_LIMIT - len(self._head)]
        self._tail = (self._tail + data[-INLINE_LIMIT:])[-INLINE_LIMIT:]
        self._size += len(data)
        self._line_ends += data.count(b"\n")

    async def _grow(self) -> Growth | None:
        if self.failure or self._size <= self._recorded:
            return None
        tail, spill, sealed = b"".join(self._unsealed), self._spill, []
        if len(tail) > INLINE_LIMIT:
            sealed.append(Segment(spill.id, spill.sealed, len(tail), spill.sealed_lines))
            if not await self._insist(partial(self._store.put, key_of(sealed[0]), tail)):
                self._unsealed.clear()
                return None
            tail, spill = b"", replace(spill, sealed=self._size, sealed_lines=self._line_ends)
        self._spill, self._unsealed, self._recorded = replace(spill, tail=tail), [tail], self._size
        return Growth(self._spill, tuple(sealed))

    async def _insist(self, call: Callable[[], Awaitable[None]]) -> bool:
        failures, began = 0, time.monotonic()
        while True:
            try:
                await unless_stopped(call(), self._stopped, self._store.url)
            except Unavailable as error:
                spent = (failures := failures + 1) >= STORE_TRIES or time.monotonic() - began > STORE_PATIENCE
                if self._stopped() or (not self._patient() and spent):
                    self.failure = error
                    return False
                await asyncio.sleep(backoff(failures, 0.1, 2))
            else:
                return True
