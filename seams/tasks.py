"""Waiting for a task that must go on when its waiter is cancelled."""

import asyncio
from typing import TypeVar

T = TypeVar("T")


async def shielded(task: asyncio.Future[T]) -> T:
    """`asyncio.shield`, since Python 3.14, logs a later error of the task even if the caller goes on to take it."""
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    await asyncio.wait([task])
    return task.result()
