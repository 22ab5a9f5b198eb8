"""Jobs, as a kind of run."""

from typing import Any

from seams.domain.previews import locator_of
from seams.ledger import artifacts, runs
from seams.ledger.db.transaction import Tx
from seams.ledger.jobs import transitions
from seams.ledger.runs import Handler, RunRow
from seams.records.options import JobSpec
from seams.records.runs import Kind, Output, Reason, Run, State, Stream
from seams.records.waits import Wait, WaitKind

KILL_MARGIN = 5.0
"""The ledger waits this much longer than the keeper, which after the grace sends TERM and, 3 s later, KILL."""


class JobHandler(Handler[JobSpec]):
    kind, spec_type = Kind.JOB, JobSpec
    waits_while_running = False
    outlives_its_worker = True

    def created(self, tx: Tx, id: str, request: JobSpec, delay: float = 0, **fields: Any) -> str:
        return transitions.new_job(tx, id, request, delay, **fields).id

    def resumed(self, tx: Tx, run: RunRow, due: list[Wait]) -> None:
        if any(wait.kind is WaitKind.ADOPTION for wait in due):
            transitions.give_up(tx, run)
        else:
            super().resumed(tx, run, due)

    def abandoned(self, tx: Tx, run: RunRow, crashed: bool) -> None:
        """It is left to its keeper, for a worker to adopt."""
        adoption = Wait(WaitKind.ADOPTION, deadline=tx.now + tx.grace + KILL_MARGIN)
        runs.hold(tx, run, Reason.WORKER_LOST, adoption, worker_id=None, crashes=run.crashes + crashed)

    def retried(self, tx: Tx, id: str, old: RunRow, by: str) -> str:
        stored, fields = runs.options_to_repeat(tx, old, by)
        return self.created(tx, id, JobSpec.restore(stored), agent=old.agent, **fields)

    def check(self, tx: Tx, request: JobSpec) -> None:
        runs.check_options(tx, request)

    def draft(self, tx: Tx, id: str, request: JobSpec) -> RunRow:
        return transitions.draft_job(tx, id, request)

    def shown(self, run: RunRow) -> dict[str, Any]:
        return dict.fromkeys(Stream, Output())

    def add_progress(self, tx: Tx, row: RunRow, run: Run) -> None:
        show_output(tx, row, run)

    def why(self, tx: Tx, row: RunRow, run: Run) -> str | None:
        if run.state is State.FAILED and run.reason == Reason.EXIT and not run.traceback:
            how = f"was ended by signal {run.signal}" if run.signal else f"exited with code {run.exit_code}"
            return " ".join(filter(None, [f"It failed: the command {how}.", run.error, f"See `seams logs {run.id}`."]))
        if run.reason == Reason.WORKER_LOST:
            left = runs.time_left(tx, row)
            return f"Its worker, {row.worker}, is gone. Restarted on the same home within {left}, it adopts the job."
        return None


def show_output(tx: Tx, row: RunRow, run: Run) -> None:
    """Where its result does not hold it."""
    if row.started_at and "stdout" not in (row.result or {}):
        for stream, spill in artifacts.output_of_attempt(tx, row.id, row.attempt).items():
            setattr(run, stream, _so_far(spill))


def _so_far(spill: artifacts.SpillRow) -> Output:
    """Of a job that runs, or that was lost: the part that the ledger has."""
    tail = spill.tail.decode(errors="replace")
    if not spill.sealed:
        return Output(preview=tail, bytes=spill.size)
    locator = locator_of(spill.id)
    return Output(preview=f"[{spill.sealed:,} bytes come first: {locator}]\n{tail}", bytes=spill.size, locator=locator)
