"""Running one attempt of a job, or adopting it."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import psutil

from seams.errors import SeamsError
from seams.ledger import Fenced, Ledger, artifacts, jobs, patiently, runs
from seams.ledger.jobs import Ending
from seams.ledger.runs import RunRow
from seams.records.durations import format_duration
from seams.records.options import JobSpec, SandboxMode
from seams.records.resources import format_memory
from seams.records.routes import Route
from seams.records.runs import Reason, Result
from seams.runtime.fault_points import fault_point
from seams.shell.definition import Lifetime, Outcome, Process, Shell, ShellSpec
from seams.shell.hints import hint_for
from seams.subprocess.definition import ProcessError, TooLate
from seams.workspace.preparation import Unprepared

from .activity import Activity, Interrupt, Workplace
from .job_files import JobFiles
from .output import JobOutput, secrets_given
from .placement import shell_for
from .scratch import remove_scratch

log = logging.getLogger(__name__)

START_WITHIN = 2.0
"""Seconds beyond half the grace, from the last check of a claim until the keeper has the request."""


def handle_of(run_id: str, attempt: int) -> str:
    """The key under which the keeper starts an attempt, at most once."""
    return f"{run_id}.{attempt}"


def booted_since(ledger: Ledger, run: RunRow) -> bool:
    """Whether this machine has started since the run was claimed. Its clock and the ledger's need not agree."""
    return time.time() - psutil.boot_time() < ledger.now() - (run.claimed_at or 0)


class JobActivity(Activity):
    def __init__(self, place: Workplace, run: RunRow, adopted: bool) -> None:
        super().__init__(place, run, adopted)
        self.handle = handle_of(run.id, run.attempt)
        place.allotments.take(self.handle, Route.parse(run.route or "").capacity.resources)
        self._cancelled, self._leaving = bool(run.cancelled_by), False
        self._process: Process | None = None
        self._killing: asyncio.Task[bool] | None = None
        self._following: asyncio.Task[object] | None = None

    def interrupt(self, cause: Interrupt) -> None:
        if cause is Interrupt.CANCEL:
            self._cancelled = True
            if self._process and not self._killing:
                self._killing = self.place.root.spawn(self._process.kill())
        elif not self._leaving:
            self._leaving = True
            if self._following:
                self._following.cancel()

    async def perform(self, backlog: Callable[[], Sequence[str]]) -> runs.Claimed | None:
        ledger, claimed, keep = self.place.ledger, None, True
        try:
            ending = await self._attempt()
            if ending or not self._process:
                self.place.allotments.give_back(self.handle)
            if ending is not None:
                claimed = await self._finish(ending, backlog())
                keep = ending.result.unsent
            elif not self._process:
                await ledger.insist(jobs.never_began if self.adopted else runs.hand_back, self.claim)
        finally:
            if self._process:
                await (self._process.release() if keep else self._process.discard())
        if not keep:
            await remove_scratch(self.place.root, self.handle)
        return claimed

    async def _finish(self, ending: Ending, routes: Sequence[str]) -> runs.Claimed | None:
        ledger, finish = self.place.ledger, (self.claim, ending, self.place.claimant, routes)
        if self.run.family or self.run.limit_names:
            return await patiently(lambda: ledger.awrite(jobs.finish_job, *finish))
        return await patiently(lambda: ledger.group_commit.abatch("finish_job", jobs.finish_jobs, finish))

    async def _attempt(self) -> Ending | None:
        """None if the job is left to the keeper, or never began."""
        try:
            spec = JobSpec.restore(self.run.spec)
            shell = shell_for(self.place.root, Route.parse(self.run.route or "").requirements)
            files = JobFiles(self.place, self.run, spec, shell, self.handle, self._stopped)
            self._process = await (shell.attach(self.handle) if self.adopted else self._start(shell, spec, files))
        except Fenced:
            raise
        except TooLate:
            return None
        except (SeamsError, OSError) as error:
            return Ending(Result(error=str(error)), Reason.ERROR, unprepared=isinstance(error, Unprepared))
        except Exception as error:  # a provider's bug, which would be the same each time that the job came back
            log.exception("Starting %s broke", self.run.id)
            return Ending(Result(error=f"{type(error).__name__}: {error}"), Reason.ERROR)
        if not self._process:
            # A spool is not synced to disk, so that it is missing proves nothing once the machine has restarted.
            unsure = self.adopted and (not shell.facts.adoptable or booted_since(self.place.ledger, self.run))
            return self._ending(spec, Outcome(lost=True), Result()) if unsure else None
        fault_point("job-started")
        if self._cancelled:
            self.interrupt(Interrupt.CANCEL)
        if self._leaving and shell.facts.adoptable:
            return None
        self._following = asyncio.current_task()
        try:
            return await files.keep(await self._follow(self._process, spec, shell.facts.name))
        except asyncio.CancelledError:
            if not self._leaving:
                raise
            return None
        finally:
            self._following = None

    def _stopped(self) -> bool:
        return self._cancelled or (self._leaving and not self._process)

    async def _start(self, shell: Shell, spec: JobSpec, files: JobFiles) -> Process | None:
        run, ledger, folders = self.run, self.place.ledger, files.folders
        sandbox = spec.sandbox or SandboxMode.FULL_ACCESS
        workspace = None if spec.placed and not spec.workspace else folders.root
        try:
            if not await files.enter():
                return None
            env = spec.env | await files.lay_out()
            env |= run.variables() | {"SEAMS_ATTEMPT": str(run.attempt)}
            start = ShellSpec(spec.to_run(), folders.cwd, workspace, env, tuple(spec.secrets), sandbox, spec.network)
            if spec.hosts is not None:
                start = replace(start, hosts=tuple(spec.hosts))
            if (gpus := self.place.allotments.record(self.handle)) is not None:
                start = replace(start, memory=spec.memory, gpus=gpus)
            await files.set_up(start)
            start = await self._command(shell, spec, start)
        except SeamsError:
            if self._stopped():
                return None
            raise
        # A pause of this process, before the check or after it, may have cost it the job.
        start = replace(start, start_by=time.monotonic() + ledger.grace / 2 + START_WITHIN)
        if ledger.now() - (run.claimed_at or 0) > ledger.lease / 2:
            await ledger.insist(runs.fence, self.claim)
        if self._leaving or self._cancelled:
            return None
        lifetime = Lifetime.CONFIRMED if jobs.may_retry(run, spec, Reason.LOST) else Lifetime.DETACHED
        return await shell.start(
            replace(
                start, timeout=spec.timeout, key=self.handle, lifetime=lifetime, scratch=not spec.placed, masked=True
            )
        )

    async def _command(self, shell: Shell, spec: JobSpec, start: ShellSpec) -> ShellSpec:
        """A task's is not the one in its spec."""
        return start

    async def _follow(self, process: Process, spec: JobSpec, provider: str) -> Ending:
        run = self.run
        stored = (
            await self.place.ledger.consult(artifacts.output_of_attempt, run.id, run.attempt) if self.adopted else None
        )
        exposed = self.adopted and spec.secrets and not process.masked
        given = await asyncio.to_thread(secrets_given, run.id, spec.secrets) if exposed else ()
        output = JobOutput(self.place, process, run.id, run.attempt, self.claim, stored, lambda: self._cancelled, given)
        unread = None
        try:
            await output.drain()
        except ProcessError as error:
            unread = str(error)  # its spool is gone, and adopting it again would not bring that back
        outcome = await process.wait()
        result, growths = await output.close()
        listed = await output.listed(result, growths) if run.memo.lists else None
        result.error, result.cut = result.error or unread, bool(unread or outcome.cut)
        result.provider, result.exit_code, result.signal = provider, outcome.exit_code, outcome.signal
        result.peak_memory, result.cpu_time = outcome.peak_memory, outcome.cpu_time
        return replace(self._ending(spec, outcome, result), output=growths, listed=listed)

    @staticmethod
    def _ending(spec: JobSpec, outcome: Outcome, result: Result) -> Ending:
        failure, remark = None, None
        if outcome.lost:
            failure, remark = Reason.LOST, "Its keeper or its machine went down, so the job's outcome is unknown."
        elif outcome.unconfirmed:
            failure, remark = Reason.LOST, "Its keeper ended it, having had no word from the worker for the grace."
        elif outcome.out_of_memory:
            peak, limit = format_memory(outcome.peak_memory or 0), format_memory(spec.memory or 0)
            failure, remark = Reason.MEMORY, f"It needed more than its {limit} of memory, and was ended at {peak}."
        elif outcome.timed_out and spec.timeout:
            failure, remark = Reason.TIMEOUT, f"It ran past its timeout of {format_duration(spec.timeout)}."
        elif outcome.exit_code != 0:
            said = result.stderr.preview if result.stderr else ""
            hint = hint_for(said, outcome.exit_code, strict=bool(spec.strict))
            failure, remark = Reason.EXIT, "The sandbox refused it something." if outcome.denied else hint
        cut = "Its output passed the cap or the floor of free disk, and keeps only its head and tail."
        result.error = " ".join(filter(None, [remark, result.error, cut if outcome.cut else None])) or None
        return Ending(result, failure, outcome.cancelled, outcome.unconfirmed)
