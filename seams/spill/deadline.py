"""The deadline on a call to a spill store.

A large object may take a minute on a slow link. So a slow call is given up sooner only if the store does not answer a
question of a few bytes either.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from seams.errors import Unavailable

T = TypeVar("T")

SLOW = 2.0
PROBE_WITHIN = 5.0
LONGEST = 60.0


def _silent(url: str) -> Unavailable:
    return Unavailable(f"The spill store at {url} does not answer. Check it, and SEAMS_SPILL_URL.")


async def unless_stopped(call: Awaitable[T], stopped: Callable[[], bool], url: str) -> T:
    """For a run that may be cancelled. Once it is, a call that is slow is given up."""
    work = asyncio.ensure_future(call)
    try:
        await asyncio.wait([work], timeout=SLOW)
        while not (work.done() or stopped()):
            await asyncio.wait([work], timeout=0.25)
        if work.done():
            return work.result()
    finally:
        work.cancel()
    raise _silent(url)


class Deadline:
    def __init__(self, url: str, probe: Callable[[], Awaitable[object]]) -> None:
        self._url, self._probe = url, probe
        self._probing: asyncio.Task[bool] | None = None

    async def __call__(self, call: Awaitable[T]) -> T:
        work = asyncio.ensure_future(call)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(LONGEST):
                    await self._until_done_or_silent(work)
            if work.done():
                return work.result()
        finally:
            work.cancel()
        raise _silent(self._url)

    async def _until_done_or_silent(self, work: asyncio.Future[Any]) -> None:
        while not (await asyncio.wait([work], timeout=SLOW))[0]:
            if not self._probing or self._probing.done():
                self._probing = asyncio.create_task(self._answers())
            probing = self._probing
            await asyncio.wait([work, probing], return_when=asyncio.FIRST_COMPLETED)
            if work.done() or not probing.result():
                return

    async def _answers(self) -> bool:
        # In steps, so that a pause of this process counts as one of them and not as the store's silence.
        asking = asyncio.ensure_future(self._probe())
        for _ in range(5):
            if (await asyncio.wait([asking], timeout=PROBE_WITHIN / 5))[0]:
                asking.exception()  # a refusal is an answer too
                return True
        asking.cancel()
        return False
