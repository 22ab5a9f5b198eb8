"""A worker: its lanes and consumers, kept in step with the ledger."""

import asyncio
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from seams.broker import messages
from seams.broker.listener import Bell, Listener
from seams.broker.publisher import Publisher, channel_name, volume_channel
from seams.errors import Unavailable
from seams.ledger import fleet, runs, schedules
from seams.ledger.runs import RunRow
from seams.records.fleet import WorkerFacts
from seams.records.notices import Channel, Notice
from seams.records.routes import LaneName, Route, queue_of
from seams.records.runs import State
from seams.runtime.host import Host
from seams.runtime.supervision import end_all, supervised
from seams.secrets.definition import Secrets
from seams.subprocess.definition import ProcessError, Subprocess

from .activity import Activity, Interrupt, Workplace
from .consumers import Consumer
from .function_host import FunctionHost
from .garbage_collection import collect_garbage
from .jobs import JobActivity, handle_of
from .known_routes import KnownRoutes
from .lanes import Lane
from .lease import Lease
from .leftover_spools import LeftoverSpools
from .old_folders import clear_old_folders
from .tasks import TaskActivity
from .turns import TurnActivity
from .workflows import WorkflowActivity

log = logging.getLogger(__name__)

LEAVE_WITHIN = 8.0
LEFTOVERS_EVERY = 5
"""In reconciliations."""


class Worker:
    def __init__(self, place: Workplace, publisher: Publisher, facts: Callable[[], WorkerFacts]) -> None:
        self._place, self._ledger, self._me = place, place.ledger, place.claimant
        self._settings, self._describe, self._facts = place.root[Host].settings, facts, facts()
        self._facts.drained = False
        self._loop = asyncio.get_running_loop()
        self._due = asyncio.Event()
        channels = channel_name(Channel.WORKER, self._me.id), volume_channel(self._me.volume)
        self._listener = Listener(self._settings.broker, *channels, channel_name(Channel.ROUTE))
        self._functions = FunctionHost(place)
        self._lanes = {
            LaneName.JOB: Lane(place, self._facts.job_slots, self._job, self._due.set),
            LaneName.WORKFLOW: Lane(place, self._facts.workflow_slots, self._workflow, self._due.set),
            LaneName.TURN: Lane(place, self._facts.turn_slots, TurnActivity, self._due.set),
        }
        self._consumers = {
            name: Consumer(
                self._settings.broker, f"seams.{name.kind}", f"{self._me.id}.{name}", self._task(lane), publisher
            )
            for name, lane in self._lanes.items()
        }
        self._firing = Consumer(self._settings.broker, messages.SCHEDULE, self._me.id, self._fire, publisher)
        self._routing = KnownRoutes(place.root, self._me.volume)
        self._declined: dict[str, list[str]] = {}
        self._leftovers = LeftoverSpools(place, self._lanes[LaneName.JOB], self._functions, self._due.set)
        self._masks: list[bytes] = []
        self._strays: set[tuple[str, int]] = set()
        self._rounds = 0
        self._left = False

    def drained(self) -> bool:
        return bool(self._facts.drained)

    async def run(self, stopping: asyncio.Event) -> None:
        listener = self._listener
        lease = Lease(self._settings, self._me.id, self._beat)
        with (
            listener.on(Channel.WORKER, self._me.id, self._on_notice),
            listener.on(Channel.ROUTE, None, self._on_route),
        ):
            background = [
                asyncio.create_task(supervised("The listener", listener.run)),
                asyncio.create_task(supervised("Keeping in step with the ledger", self._keep_in_step)),
                asyncio.create_task(supervised("Deleting what has expired", lambda: collect_garbage(self._place))),
            ]
            lease.start()
            self._firing.consume(frozenset([messages.SCHEDULE, messages.FIRING_QUEUE]))
            for consumer in (*self._consumers.values(), self._firing):
                consumer.start()
            await stopping.wait()
            self._leftovers.stop()
            await end_all(*background)
        try:
            async with asyncio.timeout(LEAVE_WITHIN):
                await asyncio.gather(*(lane.leave() for lane in self._lanes.values()))
                await self._ledger.insist(runs.leave, self._me)
        except TimeoutError:
            log.warning("Leaving without having handed everything back. It is taken over when the lease runs out.")
        self._left = True
        lease.stop()

    def _job(self, place: Workplace, run: RunRow, adopted: bool) -> Activity:
        if "function" in run.spec:
            return TaskActivity(place, run, adopted, self._functions)
        return JobActivity(place, run, adopted)

    def _workflow(self, place: Workplace, run: RunRow, adopted: bool) -> Activity:
        return WorkflowActivity(place, run, adopted, self._functions, Bell(self._listener))

    def _on_notice(self, notice: Notice) -> None:
        slot = self._lanes[LaneName.WORKFLOW].slots.get(notice.data)
        turn = self._lanes[LaneName.TURN].slots.get(notice.data)
        if not notice.data:
            self._due.set()
        elif slot and isinstance(slot.activity, WorkflowActivity):
            slot.activity.bell.ring()
        elif turn and isinstance(turn.activity, TurnActivity) and turn.activity.runner:
            turn.activity.runner.greet_watcher()

    def _task(self, lane: Lane) -> Callable[[str | None], None]:
        def task(route: str | None) -> None:
            with suppress(CancelledError):
                if not self._left:
                    return asyncio.run_coroutine_threadsafe(lane.serve(route), self._loop).result()
            threading.Event().wait()  # the process is exiting, and must take no more messages from those that stay
            return None

        return task

    def _fire(self, _: str | None) -> None:
        with suppress(Unavailable):
            if self._ledger.write(schedules.fire_due):
                self._ledger.announce([Notice(Channel.ROUTE, messages.FIRE)] * 2)

    def _beat(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._due.set)

    def _on_route(self, notice: Notice) -> None:
        # First, so that a route that cannot be read is not kept.
        lane = self._lanes[Route.parse(notice.key).capacity.lane]
        if self._routing.see([notice.key]):
            self._follow_routing()
        if not lane.has_room or Route.parse(notice.key).capacity.resources:
            lane.note_backlog({notice.key})
            lane.fill()
        if self._routing.declined() != self._declined:
            self._due.set()

    def _follow_routing(self) -> None:
        for name, lane in self._lanes.items():
            lane.routes = self._routing.accepted(name)
            self._consumers[name].consume(frozenset(map(queue_of, lane.routes)))

    async def _keep_in_step(self) -> None:
        while True:
            self._due.clear()
            try:
                await self._reconcile()
            except Unavailable:
                pass
            except ProcessError as error:
                log.warning("%s", error)
            except Exception:
                log.exception("Comparing the worker with the ledger broke")
            await self._due.wait()

    async def _reconcile(self) -> None:
        """After each renewal, and when a notice asks for it."""
        ledger, lanes = self._ledger, self._lanes.values()
        if not (seen := await ledger.aread(runs.glance, self._me)):
            await self._join()
        draining, holds_runs, any_queued, has_old_folders = seen or runs.Glance(False, True, True, True)
        for lane in lanes:
            lane.closed = lane.closed or draining
        await self._match_runs(holds_runs)
        await self._free_allotments()
        await self._share_masks()
        if has_old_folders:
            await clear_old_folders(self._place)
        queued = set(await ledger.aread(runs.queued_routes) if any_queued else ())
        self._routing.refresh(queued)
        self._follow_routing()
        if (declined := self._routing.declined()) != self._declined:
            await ledger.awrite(fleet.set_declines, self._me.id, declined)
            self._declined = declined
        for lane in lanes:
            lane.note_backlog(queued)
            lane.fill()
        if self._rounds % LEFTOVERS_EVERY == 0 or draining:
            await self._publish_facts(draining)
        if self._rounds % LEFTOVERS_EVERY == 0:
            await self._leftovers.begin()
        self._rounds += 1

    async def _publish_facts(self, draining: bool) -> None:
        facts = self._describe()
        # In this order: a job leaves its slot only once its spool is either stored or left to the keeper.
        idle = all(lane.idle for lane in self._lanes.values())
        facts.unsent = len(await self._leftovers.spools()) if draining else 0
        facts.drained = draining and idle and not facts.unsent
        if facts != self._facts:
            await self._ledger.awrite(fleet.set_facts, self._me.id, facts.model_dump(mode="json"))
            self._facts = facts

    async def _free_allotments(self) -> None:
        """Those of jobs that no slot follows, once the keeper is done with them."""
        allotments, slots = self._place.allotments, self._lanes[LaneName.JOB].slots

        def unfollowed() -> set[str]:
            return {*allotments.handles} - {handle_of(id, slot.activity.run.attempt) for id, slot in slots.items()}

        if (before := unfollowed()) and (subprocess := self._place.root.get(Subprocess)):
            for handle in before.difference(await subprocess.handles()) & unfollowed():
                allotments.give_back(handle)

    async def _share_masks(self) -> None:
        """So that a new secret is also masked in the jobs that run already."""
        secrets, subprocess = self._place.root.get(Secrets), self._place.root.get(Subprocess)
        if secrets and subprocess and (masks := secrets.masked()) != self._masks:
            await subprocess.mask(masks)
            self._masks = masks

    async def _join(self) -> None:
        """At the start, and again after having been given up for dead."""
        draining = any(lane.closed for lane in self._lanes.values())
        self._declined, self._rounds = {}, 0  # first, since the commit may go through and lose its answer
        await self._ledger.awrite(fleet.join, self._me, self._facts, self._ledger.lease, draining)
        while await self._ledger.awrite(runs.take_over, self._me.holder):
            pass
        log.info("The worker %s has joined", self._me.name)

    async def _match_runs(self, holds_runs: bool) -> None:
        """A worker without runs confirms too, or its keeper would end the terminals that sessions have left open."""
        before = [slot.activity for lane in self._lanes.values() for slot in lane.slots.values()]
        asked_at = self._loop.time()
        rows = await self._ledger.aread(runs.held, self._me.holder) if holds_runs or before else ()
        held = {row.id: row for row in rows}
        mine = set()
        for activity in before:
            row = held.get(activity.run.id)
            if not row or row.epoch != activity.claim.epoch or row.state != State.RUNNING:
                activity.interrupt(Interrupt.FENCED)
                continue
            mine.add(row.id)
            if row.cancelled_by:
                activity.interrupt(Interrupt.CANCEL)
        await self._adopt([row for row in held.values() if row.id not in mine])
        # An answer from before a pause would keep a job alive past the time at which the ledger starts it again.
        if (subprocess := self._place.root.get(Subprocess)) and self._loop.time() - asked_at < self._ledger.lease:
            await subprocess.confirm(
                [handle_of(row.id, row.attempt) for row in held.values() if row.kind == LaneName.JOB]
            )

    async def _adopt(self, strays: Sequence[Any]) -> None:
        """Take up the runs that the ledger says are here, and that no slot has."""
        earlier, self._strays = self._strays, {(row.id, row.epoch) for row in strays}
        for row in strays:
            lane = self._lanes[LaneName(row.kind)]
            if row.state == State.RUNNING:
                slot = lane.slots.get(row.id)
                if slot and slot.activity.claim.epoch >= row.epoch:
                    if row.cancelled_by:
                        slot.activity.interrupt(Interrupt.CANCEL)
                    continue
                # Its claim may have committed only just now, and still be on its way to a slot.
                if (row.id, row.epoch) not in earlier:
                    continue
            if run := await self._ledger.awrite(runs.adopt, self._me, row.id, row.epoch):
                log.info("Adopted %s", run.id)
                lane.start(run, adopted=True)
