"""The folder of a job's attempt: what is laid out in it first, and what is kept from it afterwards."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cached_property, partial

from seams.errors import SeamsError, Unavailable
from seams.ledger import Fenced, runs
from seams.ledger.jobs import Ending
from seams.ledger.runs import RunRow
from seams.ledger.snapshots import Sighting
from seams.records.durations import format_duration
from seams.records.options import JobSpec, SandboxMode
from seams.records.runs import Reason, Result
from seams.runtime.host import Host
from seams.runtime.job_user import acting_as
from seams.shell.definition import Shell, ShellSpec, World
from seams.tools.definition import Folders
from seams.workspace.own_folder import OwnFolder
from seams.workspace.preparation import Preparation, Unprepared, run_setup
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
        self._kept = not self._own and runs.keeps_folder(run) and shell.facts.world is not World.REMOTE
        self._results: ResultsFile | None = None
        if run.memo.results and shell.facts.world is not World.REMOTE:
            # A command that can see beyond its folder finds that as it left it, or empty, as `git clone .` needs.
            sees_all = shell.facts.world is World.HOST and spec.sandbox in (None, SandboxMode.FULL_ACCESS)
            user = place.root[Host].job_user
            self._results = ResultsFile(run, scratch if sees_all else self.folders.root, user, synced=False)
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
            if spec.prefilled:
                await self._unless_stopped(self._preparation.fill(self._shell))
            self.folders.root.mkdir(parents=True, exist_ok=True)
            if (user := root[Host].job_user) and not spec.prefilled:
                user.take(self.folders.root)
            with acting_as(user):
                self.folders.cwd.mkdir(parents=True, exist_ok=True)
        if spec.fetch or spec.save:
            check_reach(self._shell)
        if spec.fetch:
            await Transfer(root, self._run, self.folders, self._stopped, synced=spec.placed).fetch()
        if self._kept:
            await self._unless_stopped(self._preparation.record_start())
        if not self._results:
            return {}
        self._scratch.mkdir(parents=True, exist_ok=True)
        await self._results.write(self._place.ledger)
        return self._results.env

    @cached_property
    def _preparation(self) -> Preparation:
        return Preparation(self._place.root, self._run, self._spec, self.folders.root)

    async def set_up(self, command: ShellSpec) -> None:
        if self._spec.setup:
            setup = replace(command, command=self._spec.setup)
            await self._unless_stopped(
                run_setup(self._place.root, self._shell, setup, fresh=self._spec.clones and not self._spec.fetch)
            )
        elif self._own and (after_move := self._run.memo.setup):
            await self._unless_stopped(self._own.set_up(partial(self._try_setup, replace(command, command=after_move))))

    async def _try_setup(self, setup: ShellSpec) -> str | None:
        """The job goes on after a failure, as a turn does."""
        try:
            await run_setup(self._place.root, self._shell, setup, fresh=False)
        except Unprepared as error:
            return str(error)
        return None

    async def _unless_stopped(self, work: Awaitable[None], *, timed: bool = True) -> None:
        """No keeper watches this work, so the job's `timeout` is held here."""
        task, timeout = asyncio.ensure_future(work), self._spec.timeout if timed else None
        until = time.monotonic() + (timeout.total_seconds() if timeout else math.inf)
        try:
            while not (await asyncio.wait([task], timeout=0.1))[0]:
                if self._stopped():
                    raise SeamsError("The run was stopped first.")
                if timeout and time.monotonic() > until:
                    raise Unprepared(f"Preparing its folder took more than its timeout of {format_duration(timeout)}.")
            task.result()
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def keep(self, ending: Ending) -> Ending:
        if self._results:
            self._results.remove()
        if self._own:
            try:
                seen = await self._own.look(self._shell.facts.world is World.REMOTE)
            except Unavailable:
                seen = Sighting(self._own.name, self._place.ledger.now(), unkept="the spill store was down")
            ending = replace(ending, seen=seen)
        elif self._kept and not ending.cancelled and ending.failure is not Reason.LOST:
            await self._keep_folder(ending.result)
        return await self._save(ending)

    async def _keep_folder(self, result: Result) -> None:
        """The job has done its work, so it does not fail for this. A run that starts from it does."""
        try:
            await self._unless_stopped(self._preparation.record_end(), timed=False)
        except Fenced:
            raise
        except (SeamsError, OSError) as error:
            result.error = " ".join(filter(None, [result.error, f"Its folder could not be kept: {error}"]))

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
