"""Running a Python workflow for as long as it has a process: from its replay to its end or its next long wait."""

import asyncio
import json
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from seams.broker.listener import Bell
from seams.domain.previews import new_spill_id
from seams.errors import SeamsError
from seams.functions import exchange
from seams.ledger import Fenced, artifacts, functions
from seams.ledger.artifacts import Growth, SpillRow
from seams.ledger.runs import RunRow
from seams.records.functions import MAX_VALUE_BYTES
from seams.records.options import SandboxMode
from seams.records.python_workflows import PythonWorkflow
from seams.records.routes import Route
from seams.records.runs import Reason, Result, Stream
from seams.runtime.fault_points import fault_point
from seams.runtime.pipes import Pipes
from seams.secrets.definition import Secrets
from seams.shell.definition import Outcome, Process, ShellSpec
from seams.spill.capture import Capture
from seams.spill.definition import SpillStore
from seams.subprocess.definition import ProcessError
from seams.tools.definition import Folders
from seams.workspace.folders import remove_tree
from seams.workspace.volume import Volume

from .activity import Activity, Interrupt, Workplace
from .function_host import FunctionHost
from .output import FLUSH_EVERY
from .placement import shell_for
from .workflow_calls import WorkflowCalls

log = logging.getLogger(__name__)

MAX_CALL_BYTES = 2 * MAX_VALUE_BYTES
HISTORY_AT_ONCE = 500


class WorkflowActivity(Activity):
    def __init__(self, place: Workplace, run: RunRow, adopted: bool, host: FunctionHost, bell: Bell) -> None:
        """`bell` rings when a child has ended or a signal has come."""
        super().__init__(place, run, adopted)
        self.bell, self._host = bell, host
        self._folder = host.folder_of(f"{run.id}.epoch-{run.epoch}")
        self._scratch = self._folder.with_name(f"{self._folder.name}.scratch")
        self._stopping = asyncio.Event()
        self._captures: dict[Stream, Capture] = {}
        self._unrecorded: list[Growth] = []

    def interrupt(self, cause: Interrupt) -> None:
        self._stopping.set()

    async def perform(self, backlog: Callable[[], Sequence[str]]) -> None:
        ledger, nothing = self.place.ledger, functions.Progress(0, None)
        try:
            if self.run.cancelled_by or self._stopping.is_set():
                return await ledger.insist(functions.replay, self.claim, nothing, None)
            return await self._run_process()
        except Fenced:
            raise
        except Exception as error:
            if self._stopping.is_set() or isinstance(error, ProcessError):
                lost = None if self._stopping.is_set() else str(error)
                return await ledger.insist(functions.replay, self.claim, nothing, lost)
            if not isinstance(error, SeamsError | OSError):
                log.exception("Running %s broke", self.run.id)
            return await ledger.insist(functions.finish, self.claim, nothing, Result(error=str(error)), Reason.ERROR)
        finally:
            self._host.remove(self._folder)
            if self._scratch.exists():
                await asyncio.to_thread(remove_tree, self._scratch)

    async def _run_process(self) -> None:
        root, run, spec = self.place.root, self.run, PythonWorkflow.restore(self.run.spec)
        shell = shell_for(root, Route.parse(run.route or "").requirements)
        folders = (
            root[Volume].prepare(spec) if spec.placed else Folders(self._scratch, self._scratch / (spec.cwd or ""))
        )
        env, sandbox = spec.env | run.variables(), spec.sandbox or SandboxMode.FULL_ACCESS
        start = ShellSpec((), folders.cwd, folders.root, env, tuple(spec.secrets), sandbox, spec.network)
        if spec.hosts is not None:
            start = replace(start, hosts=tuple(spec.hosts))
        told = {"run_id": run.id, "stored": run.memo.position, "retried": bool(run.memo.earlier)}
        start = await self._host.command(shell, start, run, spec.function, self._folder, self._stopping.is_set, **told)
        if not spec.placed:
            folders.cwd.mkdir(parents=True, exist_ok=True)
            self._host.share(self._scratch)
        await self._write_history()
        calls = WorkflowCalls(self.place, run, spec, self._host, self.bell)
        with closing(Pipes(self._folder / exchange.REQUESTS, self._folder / exchange.REPLIES, MAX_CALL_BYTES)) as pipes:
            for name in (exchange.REQUESTS, exchange.REPLIES):
                self._host.share(self._folder / name)
            process = await shell.start(replace(start, masked=True))
            try:
                fault_point("workflow-started")
                suspended = await self._follow(process, calls, pipes)
                outcome = await process.wait()
            finally:
                await process.discard()
        await self._conclude(calls, outcome, suspended)

    async def _write_history(self) -> None:
        with (self._folder / exchange.HISTORY).open("w") as file:
            first, more = 0, self.run.epoch > 1
            while more:
                page = await self.place.ledger.consult(functions.history, self.run.id, first, HISTORY_AT_ONCE)
                file.writelines(json.dumps(each) + "\n" for each in page)
                first, more = first + len(page), len(page) == HISTORY_AT_ONCE

    async def _follow(self, process: Process, calls: WorkflowCalls, pipes: Pipes) -> bool:
        """Until the process has ended and its output is read. True if it was suspended."""
        serving, draining = asyncio.create_task(_serve(calls, pipes)), asyncio.create_task(self._drain(process, calls))
        stopping = asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait([serving, draining, stopping], return_when=asyncio.FIRST_COMPLETED)
            if serving.done():
                serving.result()
                await asyncio.wait([draining, stopping], return_when=asyncio.FIRST_COMPLETED)
            if not draining.done():
                await process.kill()
            await draining
            return serving.done()
        finally:
            for task in (serving, draining, stopping):
                task.cancel()

    async def _drain(self, process: Process, calls: WorkflowCalls) -> None:
        """Its output is stored together with its position, from which a replay knows what has been printed."""
        loop, noted, owed = asyncio.get_running_loop(), functions.Progress(0, self.run.memo.waits_at), False
        due = loop.time() + FLUSH_EVERY
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(due):
                    chunk = await process.read()
                if not chunk:
                    return
                await (await self._capture(chunk.stream, process)).write(chunk.data)
            if loop.time() < due:
                continue
            progress = await self._progress(calls, FLUSH_EVERY)
            # What it prints between two calls is behind its position only from the second on.
            moved = owed and progress.position != noted.position
            if progress.output or moved or (progress.waits_at, progress.advanced) != (noted.waits_at, noted.advanced):
                await self.place.ledger.insist(functions.note_progress, self.claim, progress)
                noted, owed = progress, bool(progress.output) or (owed and not moved)
            due = loop.time() + FLUSH_EVERY

    async def _capture(self, stream: Stream, process: Process) -> Capture:
        if stream not in self._captures:
            root, run = self.place.root, self.run
            stored = await self.place.ledger.consult(artifacts.output_of_attempt, run.id, run.attempt)
            spill = stored.get(stream) or SpillRow(new_spill_id(), run.id, run.attempt, stream)
            secrets = () if process.masked else root[Secrets].masked()
            capture = Capture(root[SpillStore], spill, secrets, self._keep, lambda: True, self._stopping.is_set)
            self._captures[stream] = capture.after_stored()
        return self._captures[stream]

    async def _keep(self, growth: Growth) -> None:
        self._unrecorded.append(growth)

    async def _progress(self, calls: WorkflowCalls, patience: float = 0) -> functions.Progress:
        """A wait counts once it has lasted for `patience`."""
        position, waiting = calls.position, calls.waiting
        for capture in self._captures.values():
            await capture.flush()
        output, self._unrecorded = self._unrecorded, []
        waits_at = None
        if waiting and time.monotonic() - waiting.since >= patience:
            waits_at = f"{waiting.call.line}, for {waiting.call.label}"
        return functions.Progress(position, waits_at, output, calls.advanced)

    async def _conclude(self, calls: WorkflowCalls, outcome: Outcome, suspended: bool) -> None:
        ledger, claim = self.place.ledger, self.claim
        for capture in self._captures.values():
            if growth := (await capture.close(""))[1]:
                self._unrecorded.append(growth)
        progress = await self._progress(calls)
        if suspended and calls.waiting:
            await ledger.insist(functions.suspend, claim, progress, calls.waiting.call, calls.waiting.deadline)
        elif result := await self._host.result(self.run, self._folder):
            result.exit_code = 1 if result.error else None
            await ledger.insist(functions.finish, claim, progress, result, Reason.EXIT if result.error else None)
        else:
            how = f"Signal {outcome.signal} ended it." if outcome.signal else f"It exited with {outcome.exit_code}."
            ours = outcome.cancelled or outcome.unconfirmed
            lost = (
                None if ours else "Its keeper went down." if outcome.lost else f"{how} See `seams logs {self.run.id}`."
            )
            await ledger.insist(functions.replay, claim, replace(progress, waits_at=None), lost)


async def _serve(calls: WorkflowCalls, pipes: Pipes) -> None:
    """Until the workflow is to be suspended, and has been told to leave."""
    while True:
        outcome = await calls.answer(json.loads(await pipes.receive()))
        pipes.send(json.dumps(outcome).encode() + b"\n")
        if outcome is None:
            return
