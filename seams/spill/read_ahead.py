"""Serving stored bytes to clients that may stop reading.

The store is asked for large pieces, since each request takes a round trip. But all clients share one budget for those,
and what a client has not taken within a second is dropped and read again later. So one that stalls holds a slice.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable

SLICE = 64 * 2**10
BUDGET = 16 * 2**20
KEEP_SECONDS = 1.0


class ReadAhead:
    def __init__(self) -> None:
        self._free = BUDGET

    async def slices(
        self, get: Callable[[int, int], Awaitable[bytes]], start: int, end: int, piece: int
    ) -> AsyncIterator[bytes]:
        wanted = piece
        while start < end:
            size, began = min(end - start, wanted, max(SLICE, self._free // 2)), start
            held = await self._hold(get, start, size)
            try:
                while held.slices:
                    start += len(held.slices[0])
                    yield held.slices.popleft()
            finally:
                held.drop()
            if start == began:
                return  # the object is shorter than the ledger says
            wanted = min(piece, max(SLICE, 2 * (start - began)))

    async def _hold(self, get: Callable[[int, int], Awaitable[bytes]], start: int, size: int) -> "_Held":
        def refund() -> None:
            self._free += size

        self._free -= size
        try:
            return _Held(await get(start, start + size), refund)
        except BaseException:
            refund()
            raise


class _Held:
    def __init__(self, data: bytes, refund: Callable[[], None]) -> None:
        self.slices = deque(data[at : at + SLICE] for at in range(0, len(data), SLICE))
        self._refund, self._timer = refund, asyncio.get_running_loop().call_later(KEEP_SECONDS, self.drop)
        self._dropped = False

    def drop(self) -> None:
        if not self._dropped:
            self._dropped = True
            self._timer.cancel()
            self.slices.clear()
            self._refund()
