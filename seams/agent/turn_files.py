"""The files of a turn: what is laid out before its first request, and what is kept at its end."""

import os

from seams.agent.folder_setup import begin_folder
from seams.agent.turn import AgentTurn
from seams.errors import SeamsError
from seams.kernel import Context
from seams.ledger import Fenced, Ledger, runs, sessions
from seams.ledger.runs import Claim, RunRow
from seams.records.options import TurnSpec
from seams.runtime.host import Host
from seams.spill.definition import Owner, Spill
from seams.workspace.results_file import ResultsFile
from seams.workspace.transfer import Transfer, check_reach
from seams.workspace.volume import Volume


class TurnFiles:
    def __init__(self, root: Context, run: RunRow, spec: TurnSpec) -> None:
        self._root, self._run, self._spec = root, run, spec
        self.results = ResultsFile(run, root[Volume].folders(spec).root, root[Host].job_user)
        self._save_failed = False

    async def lay_out(self, turn: AgentTurn) -> list[str]:
        """Returns what the model should be told."""
        if self._spec.fetch or self._spec.save:
            check_reach(turn.shell())

        async def fetch() -> None:
            if self._spec.fetch:
                await Transfer(self._root, self._run, await turn.folders()).fetch()
                if turn.own:
                    turn.own.touch()

        notes = await begin_folder(self._root, self._run, turn, fetch)
        if not self.results.env:
            return notes
        await turn.folders()
        copy = turn.ctx[Spill].writer(Owner(turn.run_id, turn.session_id))
        await self.results.write(self._root[Ledger], copy)
        where = f"the file $SEAMS_RESULTS ({self.results.env['SEAMS_RESULTS']})"
        return [
            *notes,
            f"The results of the earlier steps are in {where}, a line an item:\n{(await copy.close()).preview}",
        ]

    async def lay_out_again(self, turn: AgentTurn) -> None:
        """What a turn that resumes lacks after a move: all of it in an empty folder, and otherwise its results."""
        if not turn.own:
            return
        ledger = self._root[Ledger]
        if self._spec.fetch or self._spec.prefilled or self.results.env:
            await turn.folders()
        if (await ledger.consult(runs.get, self._run.id)).memo.moved:
            await self.lay_out(turn)
            if seen := await turn.own.look(turn, ()):
                await ledger.insist(sessions.catch_up, Claim.of(self._run), seen)
            await ledger.insist(sessions.move_in, Claim.of(self._run))
        elif self.results.env and not os.path.exists(self.results.env["SEAMS_RESULTS"]):
            await self.results.write(ledger)

    async def keep(self, turn: AgentTurn) -> str | None:
        """Returns a remark for the run's owner, if there is one to make."""
        if not self._spec.save or self._save_failed:
            return None
        try:
            return await Transfer(self._root, self._run, await turn.folders()).save()
        except Fenced:
            raise
        except (SeamsError, OSError) as error:
            self._save_failed = True
            raise SeamsError(f"Its files could not be saved: {error}") from None
