"""A lane is a worker's slots for one kind of run, so that hours-long jobs never starve an agent."""

import asyncio
import logging
import random
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from seams.errors import Unavailable
from seams.ledger import Fenced, runs
from seams.ledger.runs import RunRow
from seams.records.notices import Channel, Notice
from seams.records.routes import PLAIN_JOBS, Route
from seams.runtime import logs, tracing

from .activity import Activity, Interrupt, Workplace

log = logging.getLogger(__name__)

MAX_COMPARED = 8
"""How many routes one claim chooses among."""
MAX_REMEMBERED = 1000
STREAM = 16
"""After so many runs that came on each other's heels, a lane lets the next few gather and claims them in one commit."""
GATHER = 0.015
MAX_GATHERED = 8


@dataclass(frozen=True)
class Slot:
    activity: Activity
    task: asyncio.Task[None]


def _observed(run: RunRow) -> AbstractContextManager[object]:
    log.debug("Running the %s, attempt %s", run.kind, run.attempt)
    facts: tracing.Attributes = {
        "seams.run.id": run.id,
        "seams.run.attempt": run.attempt,
        "seams.session.id": run.session_id,
        "seams.worker": run.worker,
    }
    return tracing.span(run.kind, facts, run.memo.trace or "")


class Lane:
    def __init__(
        self,
        place: Workplace,
        size: int,
        activity: Callable[[Workplace, RunRow, bool], Activity],
        emptied: Callable[[], None],
    ) -> None:
        """`emptied` is called when a closed lane has become idle."""
        self._place, self._size, self._activity, self._emptied = place, size, activity, emptied
        self.routes: set[str] = set()
        """Those that this worker can claim."""
        self.slots: dict[str, Slot] = {}
        self._claiming: set[asyncio.Task[None]] = set()
        self.closed = self._leaving = False
        self._backlog: set[str] = set()
        self._sized: set[str] = set()
        """The part of the backlog that asks for resources. Every worker hears of it, so its messages are not needed."""
        self._admitting = asyncio.Lock()
        self._news = 0
        self._blocked_at = -1
        self._adopted: dict[str, int] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._in_a_row, self._last_id, self._last_at = 0, "", 0.0

    @property
    def has_room(self) -> bool:
        return not self.closed and len(self._tasks) + len(self._claiming) < self._size

    @property
    def idle(self) -> bool:
        return not self._tasks and not self._claiming

    async def serve(self, route: str | None) -> None:
        """The body of a Celery task: claim the route's best run, start it, and return once there is room for another.

        The consumer fetches no message while it is in here, so a full worker holds none back from a free one.
        """
        if route and Route.parse(route).capacity.resources:
            self.note_backlog({route})
            self.fill()
        elif route in self.routes and self.has_room:
            await self._claim([route], relay=True)
        elif route:
            self._place.ledger.announce([Notice(Channel.ROUTE, route)])
        while not self.has_room:
            self._changed.clear()
            await self._changed.wait()

    def note_backlog(self, routes: set[str]) -> None:
        sized = {route for route in routes & self.routes if Route.parse(route).capacity.resources}
        self._backlog |= (routes & self.routes) - sized
        self._news += bool(sized)
        self._sized |= sized

    @property
    def _moment(self) -> int:
        """It grows whenever a run that was not admitted may have become admissible."""
        return self._news + self._place.allotments.changes

    @property
    def _may_admit(self) -> bool:
        return bool(self._sized) and self._blocked_at != self._moment

    def fill(self) -> None:
        """Claim without a message: when a slot has come free, and in case the broker is down."""
        if self.has_room and not self._claiming and ((routes := self._waiting()) or self._may_admit):
            self._claim(routes, relay=False)

    def start(self, run: RunRow, adopted: bool = False) -> None:
        """An adopted job takes a slot even when there is none free."""
        if run.epoch < self._adopted.get(run.id, 0):
            return  # a claim so slow to arrive that its run has been adopted since
        if adopted:
            self._adopted = dict(list(self._adopted.items())[-MAX_REMEMBERED:]) | {run.id: run.epoch}
        activity, earlier = self._activity(self._place, run, adopted), self.slots.get(run.id)
        if self._leaving:
            activity.interrupt(Interrupt.LEAVE)
        task = asyncio.create_task(self._perform(activity, earlier))
        self.slots[run.id] = Slot(activity, task)
        self._tasks.add(task)

    async def leave(self) -> None:
        self.closed = self._leaving = True
        for slot in self.slots.values():
            slot.activity.interrupt(Interrupt.LEAVE)
        while busy := self._tasks | self._claiming:
            await asyncio.wait(busy)

    def _waiting(self) -> list[str]:
        if self.closed or len(self._tasks) > self._size:
            return []
        if not self.has_room:
            self._backlog.add(PLAIN_JOBS)  # its messages go unread while the lane is full, and it is never announced
        routes = list(self._backlog & self.routes)
        return random.sample(routes, min(len(routes), MAX_COMPARED))

    def _next_in_slot(self) -> list[str]:
        """Where a run that ends may claim the next, unless one that asks for resources could be ahead in line."""
        routes = self._waiting()
        return [] if self._may_admit else routes

    async def _admit(self, routes: list[str], relay: bool) -> None:
        """One at a time, or two claims would be promised the same resources."""
        async with self._admitting:
            self._sized &= self.routes
            place, moment, sized = self._place, self._moment, set(self._sized)
            free = place.allotments.free()
            claimed = await place.ledger.awrite(runs.claim_within, place.claimant, [*routes, *sized], free, relay)
            emptied = {route for route in sized if not claimed.backlog.pop(route)}
            if moment == self._moment:
                self._sized -= emptied
            if claimed.blocked:
                self._blocked_at = moment
            self._take(claimed)

    def _claim(self, routes: list[str], relay: bool) -> asyncio.Task[None]:
        async def claim() -> None:
            try:
                if self._may_admit:
                    await self._admit(routes, relay)
                elif relay:
                    await self._answer(routes[0])
                elif routes:
                    self._take(await self._place.ledger.awrite(runs.claim, self._place.claimant, routes))
            except Exception as error:
                # If the claim went through after all, the next reconciliation finds the run and adopts it.
                if not isinstance(error, Unavailable):
                    log.exception("Claiming a run broke")
                self._backlog.clear()
                self._sized.clear()
            finally:
                self._claiming.remove(task)
                self._changed.set()
            if not relay or self._may_admit:
                self.fill()

        task = asyncio.create_task(claim())
        self._claiming.add(task)
        return task

    async def _answer(self, route: str) -> None:
        """Claim for a message. A client that waits for each result before it submits the next is never held up."""
        place, clock = self._place, asyncio.get_running_loop().time
        if self._in_a_row >= STREAM and clock() - self._last_at < GATHER:
            await asyncio.sleep(GATHER)
            room = 1 + max(0, self._size - len(self._tasks) - len(self._claiming))
            claims = await place.ledger.awrite(runs.claim_several, place.claimant, route, min(room, MAX_GATHERED))
            close = sum(bool(each.run) for each in claims) > 1
        else:
            close = self._last_id in self.slots and clock() - self._last_at < GATHER
            claims = [await place.ledger.awrite(runs.claim, place.claimant, [route], True)]
        for claimed in claims:
            self._take(claimed)
        self._in_a_row, self._last_at = self._in_a_row + 1 if close else 0, clock()
        self._last_id = claims[0].run.id if claims[0].run else ""

    def _take(self, claimed: runs.Claimed) -> None:
        for route, queued in claimed.backlog.items():
            (self._backlog.add if queued else self._backlog.discard)(route)
        if claimed.run:
            self.start(claimed.run)

    async def _perform(self, activity: Activity, earlier: Slot | None) -> None:
        run_id, claimed = activity.run.id, None
        logs.run_id.set(run_id)
        try:
            if earlier:
                earlier.activity.interrupt(Interrupt.FENCED)
                await asyncio.wait([earlier.task])
            with _observed(activity.run):
                claimed = await activity.perform(self._next_in_slot)
        except Fenced:
            log.info("The run %s is no longer this worker's", run_id)
        except Exception:
            log.exception("Running %s broke. It is taken up again shortly", run_id)
        finally:
            if run_id in self.slots and self.slots[run_id].activity is activity:
                del self.slots[run_id]
            self._tasks.discard(asyncio.current_task())
            self._changed.set()
        if claimed:
            self._take(claimed)
        self.fill()
        if self.closed and self.idle:
            self._emptied()
