"""Running a turn until it ends or parks, and stopping it when asked."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from seams.agent.runner import TurnRunner
from seams.ledger import Fenced
from seams.ledger.runs import RunRow
from seams.records.runs import Reason

from .activity import Activity, Interrupt, Workplace

log = logging.getLogger(__name__)


class TurnActivity(Activity):
    def __init__(self, place: Workplace, run: RunRow, adopted: bool) -> None:
        super().__init__(place, run, adopted)
        self.runner: TurnRunner | None = None
        self._cause: Interrupt | None = None
        self._stepping: asyncio.Task[None] | None = None

    def interrupt(self, cause: Interrupt) -> None:
        if self._cause is None and self._stepping:
            self._stepping.cancel()
        self._cause = self._cause or cause

    async def perform(self, backlog: Callable[[], Sequence[str]]) -> None:
        runner = self.runner = TurnRunner(self.place.root, self.run)
        try:
            if self._cause is None:
                self._stepping = asyncio.create_task(runner.run())
                await self._stepping
                return
        except asyncio.CancelledError:
            if self._cause is None:
                raise
        except Fenced:
            raise
        except Exception as error:
            log.exception("The turn %s broke", self.run.id)
            await runner.fail(Reason.ERROR, f"{type(error).__name__}: {error}")
            return
        if self._cause is not Interrupt.FENCED:
            await runner.hand_back()
