"""Running one attempt of a task: a job whose command is a Python function."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from seams.ledger import runs
from seams.ledger.jobs import Ending
from seams.ledger.runs import RunRow
from seams.records.options import JobSpec
from seams.records.runs import Reason
from seams.shell.definition import Process, Shell, ShellSpec

from .activity import Workplace
from .function_host import FunctionHost
from .jobs import JobActivity


class TaskActivity(JobActivity):
    def __init__(self, place: Workplace, run: RunRow, adopted: bool, host: FunctionHost) -> None:
        super().__init__(place, run, adopted)
        self._host, self._folder = host, host.folder_of(self.handle)

    async def perform(self, backlog: Callable[[], Sequence[str]]) -> runs.Claimed | None:
        claimed = await super().perform(backlog)
        if not self._leaving:  # otherwise the worker that adopts it reads its result there
            self._host.remove(self._folder)
        return claimed

    async def _command(self, shell: Shell, spec: JobSpec, start: ShellSpec) -> ShellSpec:
        assert spec.function
        return await self._host.command(shell, start, self.run, spec.function, self._folder, self._stopped)

    async def _follow(self, process: Process, spec: JobSpec, provider: str) -> Ending:
        ending = await super()._follow(process, spec, provider)
        if ending.cancelled or ending.failure not in (None, Reason.EXIT):
            return ending
        result = ending.result
        if not (left := await self._host.result(self.run, self._folder)):
            result.error = result.error or "Its process ended before the function had returned."
            return replace(ending, failure=Reason.EXIT)
        result.output, result.output_locator, result.traceback = left.output, left.output_locator, left.traceback
        result.peak_memory = max(result.peak_memory or 0, left.peak_memory or 0)
        result.cpu_time = max(result.cpu_time or 0, left.cpu_time or 0)
        if left.error:
            result.error = f"{left.error} {result.error}" if result.unsent else left.error
        result.exit_code = int(bool(left.error))  # its proxy cannot tell, if the fork server has died
        return replace(ending, failure=Reason.EXIT if left.error else None)
