"""The folder of a job's attempt: what is laid out in it first, and what is kept from it afterwards."""

from collections.abc import Callable
from dataclasses import replace

from seams.errors import SeamsError, Unavailable
from seams.ledger import Fenced
from seams.ledger.jobs import Ending
from seams.ledger.runs import RunRow
from seams.ledger.snapshots import Sighting
from seams.records.options import JobSpec, SandboxMode
from seams.records.runs import Reason
from seams.shell.definition import Shell, World
from seams.tools.definition import Folders
from seams.workspace.own_folder import OwnFolder
from seams.workspace.results_file import ResultsFile
from seams.workspace.transfer import Transfer, check_reach
from seams.workspace.volume import Volume

from .activity import Workplace
from .scratch import scratch_of


class JobFiles:
    def __init__(
        self, place: Workplace, run: RunRow, spec: JobSpec, shell: Shell, handle: str, stopped: Callable[[], bool]
    ) -> None:
        self._place, self._run, self._spec, self._shell, self._stopped = place, run, spec, shell, stopped
        scratch = scratch_of(place.root, handle)
        top = scratch / "work" if run.memo.results else scratch
        self.folders = place.root[Volume].folders(spec) if spec.placed else Folders(top, top / (spec.cwd or ""))
        self._own = OwnFolder.of(place.root, run, stopped)
        self._results: ResultsFile | None = None
        if run.memo.results and shell.facts.world is not World.REMOTE:
            # A command that can see beyond its folder finds that as it left it, or empty, as `git clone .` needs.
            sees_all = shell.facts.world is World.HOST and spec.sandbox in (None, SandboxMode.FULL_ACCESS)
            self._results = ResultsFile(run, scratch if sees_all else self.folders.root, synced=False)
            self._scratch = scratch

    async def enter(self) -> bool:
        """False if its folder is on another volume."""
        return not self._own or await self._own.enter()

    async def lay_out(self) -> dict[str, str]:
        """Returns the variables that say where things are."""
        spec, root = self._spec, self._place.root
        if spec.placed:
            root[Volume].prepare(spec)
        else:
            self.folders.cwd.mkdir(parents=True, exist_ok=True)
        if spec.fetch or spec.save:
            check_reach(self._shell)
        if spec.fetch:
            await Transfer(root, self._run, self.folders, self._stopped, synced=spec.placed).fetch()
        if not self._results:
            return {}
        self._scratch.mkdir(parents=True, exist_ok=True)
        await self._results.write(self._place.ledger)
        return self._results.env

    async def keep(self, ending: Ending) -> Ending:
        if self._results:
            self._results.remove()
        if self._own:
            try:
                seen = await self._own.look(self._shell.facts.world is World.REMOTE)
            except Unavailable:
                seen = Sighting(self._own.name, self._place.ledger.now(), unkept="the spill store was down")
            ending = replace(ending, seen=seen)
        return await self._save(ending)

    async def _save(self, ending: Ending) -> Ending:
        """A job whose files cannot be saved fails, since what comes after it would go without them."""
        if ending.cancelled or ending.failure is Reason.LOST or not self._spec.save:
            return ending
        result = ending.result
        try:
            remark = await Transfer(self._place.root, self._run, self.folders, self._stopped).save()
        except Fenced:
            raise
        except (SeamsError, OSError) as error:
            remark, ending = (
                f"Its files could not be saved: {error}",
                replace(ending, failure=ending.failure or Reason.ERROR),
            )
        result.error = " ".join(filter(None, [result.error, remark])) or None
        return ending
