"""Renewing a worker's lease, from a thread and a connection of their own, so that no load can delay it."""

import asyncio
import logging
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import closing, suppress

from seams.errors import Unavailable
from seams.ledger import Ledger, fleet
from seams.runtime.settings import Settings
from seams.runtime.supervision import supervised_thread

log = logging.getLogger(__name__)

LONGEST_BEAT = 2.0


class Watchdog:
    """Ends a worker whose event loop is stuck, and which would otherwise hold its runs for good under a live lease."""

    def __init__(self, seconds: float) -> None:
        self._loop, self._thread_id = asyncio.get_running_loop(), threading.get_ident()
        self._seconds, self._silent = seconds, 0.0

    def tick(self, seconds: float) -> None:
        """It adds up ticks and reads no clock, so that a pause of the whole process does not count."""
        if self._silent >= self._seconds:
            stack = "".join(traceback.format_stack(sys._current_frames()[self._thread_id], limit=8))
            remedy = "It exits, so that its runs go on. Move what blocks to a thread. It is stuck at:"
            log.error("The worker's event loop has been blocked for %gs. %s\n%s", self._seconds, remedy, stack)
            os._exit(1)
        self._silent += seconds
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._answer)

    def _answer(self) -> None:
        self._silent = 0.0


class Lease:
    def __init__(self, settings: Settings, worker_id: str, on_beat: Callable[[], None]) -> None:
        self._url, self._seconds = settings.ledger, settings.lease.total_seconds()
        self._worker_id, self._on_beat, self._home = worker_id, on_beat, settings.home
        # Each beat also confirms the jobs to the keeper, which ends a retryable one after the grace.
        self._beat = min(min(settings.lease, settings.grace).total_seconds() / 5, LONGEST_BEAT)
        self._ending = threading.Event()
        self._watchdog = Watchdog((settings.lease + settings.grace).total_seconds())

    def start(self) -> None:
        supervised_thread("Renewing the lease", self._renew)

    def stop(self) -> None:
        self._ending.set()

    def _renew(self) -> None:
        beat = pause = self._beat
        with closing(Ledger(self._url, lease=self._seconds, connections=1)) as ledger:
            while not self._ending.wait(pause):
                try:
                    ledger.write(fleet.renew, self._worker_id, self._seconds)
                except Unavailable as error:
                    if pause == beat:
                        log.warning("%s Work goes on, and is recorded when it is back.", error)
                    pause = beat / 4
                except Exception:
                    log.exception("Renewing the lease broke")
                else:
                    pause = beat
                    self._on_beat()
                    self._home.touch_heartbeat()
                    self._watchdog.tick(beat)
