import asyncio
import random
import tracemalloc

from support.waiting import until_async

from seams.spill import read_ahead
from seams.spill.read_ahead import BUDGET, SLICE, ReadAhead

PIECE = 2 * 2**20
STORED = random.Random(1).randbytes(3 * PIECE + 5)


def test_readers_that_stall_share_one_budget_then_hold_a_slice_each_and_lose_no_byte(monkeypatch):
    monkeypatch.setattr(read_ahead, "KEEP_SECONDS", 0.05)
    asked = []

    async def get(start, end):
        asked.append(end - start)
        return STORED[start:end]

    async def check():
        ahead = ReadAhead()
        readers = [ahead.slices(get, 0, len(STORED), PIECE) for _ in range(100)]
        first = [await anext(reader) for reader in readers]
        assert (asked[0], sum(asked) <= BUDGET + 100 * SLICE) == (PIECE, True)
        await until_async(lambda: tracemalloc.get_traced_memory()[0] < 110 * SLICE)
        assert first[0] + b"".join([each async for each in readers[0]]) == STORED
        assert PIECE in asked[100:], "the budget has not come back"

    tracemalloc.start()
    try:
        asyncio.run(check())
    finally:
        tracemalloc.stop()
