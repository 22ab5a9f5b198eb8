"""A turn's view of its session's log: what has been committed, and the only way to commit more."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from seams.agent.definition import Failure, TurnLog
from seams.domain.history import History, calls_in
from seams.ledger import Ledger, sessions
from seams.ledger.runs import Claim
from seams.ledger.snapshots import Sighting
from seams.records.base import storable
from seams.records.budgets import Budget
from seams.records.events import Event, Fact, ModelAnswered, ToolFinished, TurnHalted, UserSaid
from seams.records.parking import Parking
from seams.records.runs import Reason, Result, State
from seams.records.sessions import Approval
from seams.runtime.supervision import shielded

T = TypeVar("T")


class Journal(TurnLog):
    def __init__(
        self,
        ledger: Ledger,
        claim: Claim,
        on_event: Callable[[Event], None],
        halt: Callable[[], str | None],
        look: Callable[[Sequence[Fact]], Awaitable[Sighting | None]],
    ) -> None:
        """`look` gives the snapshot that belongs with some facts, if they need one."""
        self._ledger, self._claim, self._on_event, self._halt = ledger, claim, on_event, halt
        self._look = look
        self._committing = asyncio.Lock()
        self.history = History()
        self.cancelled = False
        self.clearance: sessions.Progress | None = None
        """The last commit, if that one read the inbox and checked the budgets, so that the model can be asked."""

    async def begin(self, budget: Budget, notes: Sequence[UserSaid], known: int) -> None:
        seen = await self._look(notes)

        async def write() -> None:
            progress = await self._ledger.insist(sessions.begin_turn, self._claim, budget, notes, seen)
            self._take(progress, known)

        await self._whole(write)

    async def commit(self, *facts: Fact, asking: bool = False, progressed: bool = False) -> None:
        """The commit that gives the last open call its result also prepares the next request.

        A halt goes with the first commit after it, since the hook that gave it will not run again once that is made.
        """
        seen = await self._look(facts)

        async def write() -> None:
            closed = {fact.call_id for fact in facts if isinstance(fact, ToolFinished)}
            opened = {id for fact in facts if isinstance(fact, ModelAnswered) for id in calls_in(fact, 0)}
            last = asking or (bool(closed) and closed >= opened | self.history.open_calls.keys())
            halted = [TurnHalted(reason=storable(halt))] if (halt := self._halt()) and not self.history.halt else []
            progress = await self._ledger.insist(
                sessions.commit_step,
                self._claim,
                self.history.seq,
                [*facts, *halted],
                asking=last,
                progressed=progressed,
                seen=seen,
            )
            self._take(progress, self.history.seq)
            self.clearance = progress if last else None

        await self._whole(write)

    async def report(self, facts: Sequence[Fact], approvals: Sequence[Approval] = ()) -> str | None:
        """For a driver whose agent goes on working, and so can read no message. Returns the budget that is spent."""
        seen = await self._look(facts)

        async def write() -> str | None:
            progress = await self._ledger.insist(
                sessions.report_progress, self._claim, self.history.seq, facts, approvals, seen
            )
            self._take(progress, self.history.seq)
            self.clearance = None
            return progress.exhausted

        return await self._whole(write)

    def obstacle(self) -> Failure | Parking | None:
        if self.clearance and self.clearance.exhausted:
            return Failure(Reason.BUDGET, f"It stopped at {self.clearance.exhausted}.")
        # Its next claim finds the limit spent, and waits for it.
        return Parking() if self.clearance and self.clearance.limited else None

    async def park(self, parking: Parking, seen: Sighting | None = None) -> bool:
        self.clearance = None  # if it does not park, that is for a message which the next request must carry
        return await self._whole(lambda: self._ledger.insist(sessions.park_turn, self._claim, parking, seen))

    async def finish(
        self,
        state: State,
        reason: Reason | None,
        result: Result,
        facts: Sequence[Fact] = (),
        seen: Sighting | None = None,
    ) -> bool:
        return await self._whole(
            lambda: self._ledger.insist(sessions.finish_turn, self._claim, state, reason, result, facts, seen)
        )

    def _take(self, progress: sessions.Progress, known: int) -> None:
        self.history.extend(progress.events)
        self.cancelled = progress.cancelled
        for event in progress.events:
            if event.seq > known:
                self._on_event(event)

    async def _whole(self, write: Callable[[], Awaitable[T]]) -> T:
        """One at a time, and to its end even if the turn is stopped meanwhile, so that `history` matches the ledger."""

        async def in_turn() -> T:
            async with self._committing:
                return await write()

        task = asyncio.create_task(in_turn())
        try:
            return await shielded(task)
        except asyncio.CancelledError:
            await asyncio.gather(task, return_exceptions=True)
            raise
