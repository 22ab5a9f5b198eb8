"""Tasks that must go on: when their waiter is cancelled, and after an error that nobody foresaw."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from seams.domain.backoff import backoff

log = logging.getLogger(__name__)

T = TypeVar("T")

LONGEST_PAUSE = 30.0


async def shielded(task: asyncio.Future[T]) -> T:
    """`asyncio.shield`, since Python 3.14, logs a later error of the task even if the caller goes on to take it."""
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    await asyncio.wait([task])
    return task.result()


async def end_all(*tasks: asyncio.Task[object]) -> None:
    """Cancel them until they have ended.

    Once is not enough: a library's timeout or clean-up can put an error of its own in the place of the cancellation,
    and a duty that rides out such errors then goes on.
    """
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=1)


class Restarts:
    """The pauses before a duty is started again. They grow for as long as it keeps breaking."""

    def __init__(self) -> None:
        self._failures, self._started_at = 0, time.monotonic()

    def pause(self) -> float:
        steady = time.monotonic() - self._started_at > LONGEST_PAUSE
        self._failures = 1 if steady else self._failures + 1
        pause = backoff(self._failures, 0.25, LONGEST_PAUSE)
        self._started_at = time.monotonic() + pause
        return pause


async def supervised(name: str, duty: Callable[[], Awaitable[object]]) -> None:
    """Run a role's background duty until it returns or is cancelled. If it raises, log that and start it again."""
    restarts = Restarts()
    while True:
        try:
            await duty()
        except Exception:
            log.exception("%s broke, and starts again", name)
            await asyncio.sleep(restarts.pause())
        else:
            return


def supervised_thread(name: str, duty: Callable[[], object]) -> threading.Thread:
    """Likewise, for a duty that blocks. The thread is started, and does not keep the process alive."""

    def run() -> None:
        restarts = Restarts()
        while True:
            try:
                duty()
            except Exception:
                log.exception("%s broke, and starts again", name)
                time.sleep(restarts.pause())
            else:
                return

    (thread := threading.Thread(target=run, name=name, daemon=True)).start()
    return thread
