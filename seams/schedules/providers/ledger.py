"""`Schedules`, in the ledger, with a quota for each session."""

from datetime import timedelta
from functools import partial
from itertools import islice, pairwise
from typing import Any

from pydantic import Field

from seams import kernel
from seams.domain.calendar import Calendar
from seams.errors import InvalidInput
from seams.ledger import Ledger, gather, schedules
from seams.ledger.runs import Claim
from seams.records.durations import Duration, format_duration
from seams.records.schedules import Schedule, Timing
from seams.schedules.definition import Schedules
from seams.tools.definition import ToolCall, Turn

inject = (Ledger,)


class Config(kernel.Config):
    quota: int = Field(default=20, ge=0, le=500)
    """How many schedules that have not ended a session and its subagents may have."""
    shortest: Duration = timedelta(minutes=1)
    """The least time between the occurrences of one."""


def apply(ctx: kernel.Context, config: Config) -> None:
    ctx.provide(Schedules, LedgerSchedules(ctx[Ledger], config))


class LedgerSchedules(Schedules):
    def __init__(self, ledger: Ledger, config: Config) -> None:
        self._ledger, self._config = ledger, config

    async def create(self, call: ToolCall, timing: dict[str, Any], prompt: str) -> Schedule:
        now, shortest = self._ledger.now(), self._config.shortest
        calendar = Calendar.of(Timing.parse({name: timing[name] for name in timing.keys() - {"count"}}), now)
        if any(b - a < shortest.total_seconds() - 0.01 for a, b in pairwise(islice(calendar.after(now), 60))):
            raise InvalidInput(f"An agent's schedule may fire once in {format_duration(shortest)} at most.")
        claim, quota = Claim(call.turn.run_id, call.turn.epoch), self._config.quota
        made = await self._ledger.insist(schedules.create_follow_up, claim, call.key, timing, {"text": prompt}, quota)
        return await self._ledger.consult(schedules.present, made)

    async def made_by(self, turn: Turn) -> list[Schedule]:
        return await self._ledger.consult(gather, partial(schedules.page, owner_id=turn.session_id), 500)

    async def delete(self, turn: Turn, schedule_id: str) -> None:
        await self._ledger.insist(schedules.remove_follow_up, Claim(turn.run_id, turn.epoch), schedule_id)
