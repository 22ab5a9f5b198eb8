"""Python workflows. They share their kind with workflows of steps, but a worker claims them."""

from contextlib import suppress
from typing import Any

from seams.domain.metrics import LOST
from seams.errors import NotFound
from seams.ledger import jobs, runs, waits, workflows
from seams.ledger.db.transaction import Tx
from seams.ledger.functions import creation
from seams.ledger.runs import RunRow
from seams.records.notices import Channel
from seams.records.runs import Reason, Run, State
from seams.records.schedules import ScheduledWorkflow
from seams.records.waits import Wait, WaitKind


class FunctionHandler(workflows.WorkflowHandler):
    """It leaves a run that names no function to its base."""

    def created(self, tx: Tx, id: str, request: ScheduledWorkflow, delay: float = 0, **fields: Any) -> str:
        if spec := creation.target_of(tx, request):
            return creation.start(tx, id, spec, delay, **fields).id
        return super().created(tx, id, request, delay, **fields)

    def released(self, tx: Tx, run: RunRow) -> None:
        return runs.enqueue(tx, run) if run.memo.function else super().released(tx, run)

    def woken(self, tx: Tx, run: RunRow, due: list[Wait]) -> None:
        kinds = {wait.kind for wait in due}
        if run.memo.function and WaitKind.END in kinds:
            if run.worker_id:
                tx.tell(Channel.WORKER, run.worker_id)
            runs.fail(tx, run, Reason.TIMEOUT, "It ran past its timeout.")
        elif not run.memo.function or run.state is not State.RUNNING:
            super().woken(tx, run, due)
        elif not run.holder and kinds != {WaitKind.START}:
            waits.clear_holding(tx, run.id)
            runs.enqueue(tx, run)

    def abandoned(self, tx: Tx, run: RunRow, crashed: bool) -> None:
        tx.count(LOST, int(crashed), run.kind)
        runs.requeue(tx, run, run.crashes + crashed, pause=crashed)

    def retried(self, tx: Tx, id: str, old: RunRow, by: str) -> str:
        return creation.retry(tx, id, old, by) if old.memo.function else super().retried(tx, id, old, by)

    def child_retried(self, tx: Tx, run: RunRow, child: RunRow, by: str, repeat: bool) -> str | None:
        if run.memo.function:
            raise runs.CutOff(
                f"A Python workflow has been told that it failed. Retry that, {run.id}, once it has ended."
            )
        return super().child_retried(tx, run, child, by, repeat)

    def check_readable(self, tx: Tx, request: ScheduledWorkflow) -> None:
        with suppress(NotFound):  # its occurrences fail, and say so
            if request.steps or not creation.kept_function(tx, request.name or ""):
                super().check_readable(tx, request)

    def check(self, tx: Tx, request: ScheduledWorkflow) -> None:
        return creation.check(tx, spec) if (spec := creation.target_of(tx, request)) else super().check(tx, request)

    def shown(self, run: RunRow) -> dict[str, Any]:
        waiting = run.memo.waits_at and not run.state.final and run.state is not State.QUEUED
        return super().shown(run) | ({"waits_at": run.memo.waits_at} if waiting else {})

    def add_progress(self, tx: Tx, row: RunRow, run: Run) -> None:
        if row.memo.function:
            jobs.show_output(tx, row, run)
        super().add_progress(tx, row, run)

    def why(self, tx: Tx, row: RunRow, run: Run) -> str | None:
        if not row.memo.function:
            return super().why(tx, row, run)
        if not run.waits_at or row.state is not State.RUNNING or run.cancelled_by:
            return None
        holding = waits.holding(tx, row.id, 5)
        hints = {
            Reason.SLEEP: f"It sleeps for another {runs.time_left(tx, row)}.",
            Reason.CHILD: f"See `seams why {next((each.key for each in holding if each.key), '')}`.",
            Reason.APPROVAL: f"Answer with `seams approve {row.id}`, or `seams deny {row.id}`.",
            Reason.SIGNAL: f"Send it with `seams signal {row.id} NAME VALUE`.",
        }
        hint = next((text for reason, text in hints.items() if reason == row.reason), "")
        return f"It waits at {run.waits_at}. {hint}".strip()
