"""`Jobs`, in the ledger."""

from typing import Any

from seams.jobs.definition import Jobs
from seams.kernel import Config, Context
from seams.ledger import Ledger, Tx, gather, runs, sessions
from seams.ledger.runs import Claim
from seams.records.base import Page
from seams.records.ids import RunId
from seams.records.runs import Run
from seams.tools.definition import ToolCall, Turn

inject = (Ledger,)


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(Jobs, LedgerJobs(ctx[Ledger]))


class LedgerJobs(Jobs):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def start(self, call: ToolCall, options: dict[str, Any]) -> RunId:
        turn = call.turn
        # The job would otherwise inherit the run's list, which its agent's may have narrowed.
        options = {"hosts": None if options.get("network") is False else turn.needs.hosts} | options
        # What a person allowed one command is not lent to the folder's `setup`, which may run what the agent wrote.
        sets_up = not turn.unconfined and all(options.get(name) == need for name, need in vars(turn.needs).items())
        claim = Claim(turn.run_id, turn.epoch)
        return RunId(await self._ledger.insist(sessions.start_job, claim, call.key, options, sets_up))

    async def get(self, turn: Turn, run_id: str) -> Run:
        run = await self._ledger.consult(lambda tx: runs.show(tx, sessions.readable(tx, turn.session_id, run_id)))
        if run.state.final:
            await self._ledger.insist(sessions.collect, Claim(turn.run_id, turn.epoch), run.id)
        return run

    async def started_by(self, turn: Turn) -> list[Run]:
        def page(tx: Tx, limit: int, cursor: str | None) -> Page[Run]:
            return runs.page(tx, runs.Filter(owner_id=turn.session_id), limit, cursor)

        return await self._ledger.consult(gather, page, sessions.MAX_OPEN)

    async def kill(self, turn: Turn, run_id: str) -> Run:
        return runs.present(await self._ledger.insist(sessions.kill_job, Claim(turn.run_id, turn.epoch), run_id))
