"""Acting on what falls due: the deadlines of waits, and schedules. It sleeps until the next of them."""

import asyncio
import math
import time

from seams.broker import messages
from seams.broker.listener import Bell, Listener
from seams.ledger import Ledger, Tx, runs, schedules, waits
from seams.records.notices import Channel, Notice

from .heartbeat import Heartbeat

FIRE_ITSELF_AFTER = 0.5
"""Firing is a worker's task. With no worker, or no broker, the scheduler does it, so that no occurrence is missed."""
PUT_OFF_FOR = 1.0


def _deadlines(tx: Tx, adoptions: bool, put_off: set[str]) -> tuple[float, float]:
    wait, schedule = waits.next_deadline(tx, adoptions=adoptions), schedules.next_due(tx, put_off)
    return math.inf if wait is None else wait, math.inf if schedule is None else schedule


class Clock:
    def __init__(self, ledger: Ledger, listener: Listener, heartbeat: Heartbeat) -> None:
        self._ledger, self._listener, self._heartbeat = ledger, listener, heartbeat
        self._bell = Bell(listener)
        self._alarm = math.inf
        self._asked_for: float | None = None
        self._put_off: set[str] = set()
        """Schedules that are due, and could not be fired."""
        self._put_off_until = 0.0

    async def run(self) -> None:
        with self._listener.on(Channel.CLOCK, None, self._on_deadline):
            while True:
                async with self._heartbeat.guarding("Acting on deadlines"):
                    self._alarm = math.inf
                    self._alarm = await self._act()
                    await self._bell.wait(max(0.001, self._alarm - self._ledger.now()))

    def _on_deadline(self, notice: Notice) -> None:
        if float(notice.key) < self._alarm:
            self._bell.ring()

    async def _act(self) -> float:
        """Do one chunk of what is due, and return when to look again."""
        ledger, began = self._ledger, time.monotonic()
        if began >= self._put_off_until:
            self._put_off, self._put_off_until = set(), began + PUT_OFF_FOR
        wait, schedule = await ledger.aread(_deadlines, self._heartbeat.longer_than(ledger.grace), self._put_off)
        now, overdue = ledger.now(), schedule + FIRE_ITSELF_AFTER
        if schedule <= now and schedule != self._asked_for:
            self._asked_for = schedule
            ledger.announce([Notice(Channel.ROUTE, messages.FIRE)])
        if wait <= now:
            await ledger.awrite(runs.wake_due, self._heartbeat.trusted_until(ledger.grace))
        if overdue <= now:
            await ledger.awrite(schedules.fire_due, self._put_off)
        if min(wait, overdue) <= now:
            # SQLite has one writer at a time, and chunks back to back would starve every other.
            await asyncio.sleep(min(0.1, (time.monotonic() - began) / 2))
            return now
        again = now + PUT_OFF_FOR if self._put_off else math.inf
        return min(wait, again, schedule if schedule > now else min(overdue, now + 0.05))
