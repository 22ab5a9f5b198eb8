"""Reading a spill by bytes, by lines and by pattern, a bounded piece at a time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from seams.errors import NotFound
from seams.ledger import Ledger, artifacts
from seams.ledger.artifacts import Extent, SpillRow
from seams.spill.capture import key_of
from seams.spill.definition import SpillReader, SpillStore
from seams.spill.grep import Grep
from seams.spill.packs import Packs
from seams.spill.read_ahead import ReadAhead

PIECE = 2 * 2**20


class Reader(SpillReader):
    def __init__(self, ledger: Ledger, store: SpillStore, spill: SpillRow, ahead: ReadAhead | None = None) -> None:
        """`ahead` is for a reader whose consumer may stall."""
        self._ledger, self._store, self._spill, self._ahead = ledger, store, spill, ahead
        self.size = spill.size

    async def read(self, start: int = 0, end: int | None = None) -> AsyncIterator[bytes]:
        spill = self._spill
        end = self.size if end is None else min(end, self.size)
        while start < min(end, spill.sealed):
            began = start
            for segment in await self._ledger.aread(artifacts.segments_from, spill.id, start, 100):
                if not segment.start <= start < (stop := min(end, spill.sealed, segment.start + segment.size)):
                    break
                get = partial(self._store.get, key_of(segment))
                async for piece in self._pieces(get, start - segment.start, stop - segment.start):
                    yield piece
                start = stop
            if start == began:
                if not (found := await self._ledger.aread(artifacts.extents_from, spill.id, start, end, 2000)):
                    raise NotFound("The output was deleted while it was being read.")
                stop = min(end, found[-1].start + found[-1].size)
                async for piece in self._pieces(partial(self._of_blobs, found), start, stop):
                    yield piece
                start = stop
        if start < end:
            yield spill.tail[start - spill.sealed : end - spill.sealed]

    async def _of_blobs(self, extents: list[Extent], start: int, end: int) -> bytes:
        wanted = [each for each in extents if each.start < end and each.start + each.size > start]
        blobs, first = await Packs(self._ledger, self._store).read(each.hash for each in wanted), wanted[0].start
        return b"".join(blobs[each.hash] for each in wanted)[start - first : end - first]

    async def _pieces(self, get: Callable[[int, int], Awaitable[bytes]], start: int, end: int) -> AsyncIterator[bytes]:
        if self._ahead:
            async for piece in self._ahead.slices(get, start, end, PIECE):
                yield piece
        else:
            for at in range(start, end, PIECE):
                yield await get(at, min(at + PIECE, end))

    async def _before_line(self, number: int) -> tuple[int, int]:
        """An offset to look for the line from, and how many line ends come before that."""
        if number - 1 > self._spill.sealed_lines:
            return self._spill.sealed, self._spill.sealed_lines
        segment = await self._ledger.aread(artifacts.segment_before_line_end, self._spill.id, number - 1)
        return (segment.start, segment.lines_before) if segment else (0, 0)

    async def lines(self, first: int, last: int | None) -> AsyncIterator[bytes]:
        start, seen = await self._before_line(first)
        async for piece in self.read(start):
            ends = piece.count(b"\n")
            begin, stop = _after_line_end(piece, first - 1 - seen, ends), len(piece)
            if last is not None:
                stop = _after_line_end(piece, last - seen, ends)
            if begin < stop:
                yield piece[begin:stop]
            if (seen := seen + ends) >= (last or float("inf")):
                return

    async def grep(self, pattern: str, first: int = 1, last: int | None = None) -> bytes:
        search = Grep(pattern, first)
        async for piece in self.lines(first, last) if first > 1 or last else self.read():
            if not await asyncio.to_thread(search.feed, piece):
                break
        return await asyncio.to_thread(search.finish)


class FileReader(Reader):
    """One of the kept files that lie end to end in a spill."""

    def __init__(
        self, ledger: Ledger, store: SpillStore, spill: SpillRow, start: int, size: int, ahead: ReadAhead | None = None
    ) -> None:
        super().__init__(ledger, store, spill)
        self._whole, self._start, self.size = (
            Reader(ledger, store, spill, ahead),
            start,
            max(0, min(size, spill.size - start)),
        )

    async def read(self, start: int = 0, end: int | None = None) -> AsyncIterator[bytes]:
        end = self.size if end is None else min(end, self.size)
        async for piece in self._whole.read(self._start + start, self._start + end):
            yield piece

    async def _before_line(self, number: int) -> tuple[int, int]:
        return 0, 0


def _after_line_end(piece: bytes, number: int, ends: int) -> int:
    """The offset after the piece's given line end: 0 for none, and its length for one beyond it."""
    if number <= 0:
        return 0
    if number > ends:
        return len(piece)
    low, high = 0, len(piece)
    while low < high:
        middle = (low + high) // 2
        if (passed := piece.count(b"\n", low, middle + 1)) >= number:
            high = middle
        else:
            low, number = middle + 1, number - passed
    return low + 1
