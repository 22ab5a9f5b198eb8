"""Workflows, as a kind of run. No worker claims one: it runs for as long as it waits for its steps."""

from contextlib import suppress
from typing import Any

from seams.errors import InvalidInput, NotFound
from seams.ledger import runs, waits
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Handler, RunRow
from seams.ledger.workflows import creation, queries, step_retries, steps
from seams.ledger.workflows.spec import StartedWorkflow
from seams.ledger.workflows.views import progress
from seams.records.runs import Kind, Reason, Run, State, Usage
from seams.records.schedules import ScheduledWorkflow
from seams.records.waits import Wait, WaitKind

_NEEDS_SOMEONE = (Reason.NO_WORKER, Reason.BUDGET, Reason.APPROVAL)


class WorkflowHandler(Handler[StartedWorkflow]):
    kind, spec_type = Kind.WORKFLOW, StartedWorkflow
    has_children = children_end_with_it = True

    def created(self, tx: Tx, id: str, request: ScheduledWorkflow, delay: float = 0, **fields: Any) -> str:
        return creation.start(tx, id, creation.scheduled(tx, request), delay, **fields).id

    def released(self, tx: Tx, run: RunRow) -> None:
        runs.move(tx, run, State.RUNNING, started_at=tx.now)
        waits.add(tx, run, Wait(WaitKind.STEP, deadline=waits.WOKEN))

    def woken(self, tx: Tx, run: RunRow, due: list[Wait]) -> None:
        if run.state is State.RUNNING:
            steps.advance(tx, run, due)
        else:
            super().woken(tx, run, due)

    def wound_up(self, tx: Tx, run: RunRow) -> bool:
        return steps.wind_up(tx, run)

    def retried(self, tx: Tx, id: str, old: RunRow, by: str) -> str:
        if not self.spec(old).workflow:
            raise runs.not_repeatable(old)
        return step_retries.retry_workflow(tx, id, old, by)

    def child_retried(self, tx: Tx, run: RunRow, child: RunRow, by: str, repeat: bool) -> str | None:
        return step_retries.retry_step(tx, child, by, repeat)

    def check_readable(self, tx: Tx, request: ScheduledWorkflow) -> None:
        with suppress(NotFound):  # its occurrences fail, and say so
            creation.definition_of(tx, request)

    def check(self, tx: Tx, request: ScheduledWorkflow) -> None:
        creation.check(tx, creation.scheduled(tx, request))

    def draft(self, tx: Tx, id: str, request: ScheduledWorkflow) -> RunRow:
        return creation.unstarted(tx, id, request)

    def file_keepers(self, tx: Tx, run: RunRow, step: str | None) -> list[str]:
        names = [step] if step else self.spec(run).workflow.get("steps", ())
        return [id for name in names for id in queries.step_run_ids(tx, run.id, name)]

    def check_fetch(self, run: RunRow, step: str | None) -> None:
        if step not in self.spec(run).workflow.get("steps", ()):
            super().check_fetch(run, step)

    def shown(self, run: RunRow) -> dict[str, Any]:
        return super().shown(run) | {"usage": Usage(**run.usage or {})}

    def add_progress(self, tx: Tx, row: RunRow, run: Run) -> None:
        """Cancelling is passed down. So is a timeout, and the failure of a Python workflow."""
        failed_early = row.state is State.FAILED and (row.reason == Reason.TIMEOUT or row.memo.function)
        if (row.state is State.CANCELLED or failed_early) and (ids := runs.may_still_run_below(tx, row.id, 5)):
            doubt = f"A worker was lost before it could stop {', '.join(sorted(ids))}, which may still be running."
            run.may_still_run, run.error = True, " ".join(filter(None, [run.error, doubt]))

    def why(self, tx: Tx, row: RunRow, run: Run) -> str | None:
        return _under_way(tx, run) if run.state is State.RUNNING else None


def _under_way(tx: Tx, workflow: Run) -> str:
    try:
        unended = [step for step in progress(tx, workflow.id).items if not step.state.final]
    except InvalidInput as error:
        return f"Only a scheduler of a newer release can take it further, since this one cannot read it: {error}"
    live = [step for step in unended if step.reason != Reason.DEPENDENCY or step.error][:20]
    said = (f"{step.name} is {step.state}{f' ({step.reason})' if step.reason else ''}" for step in live)
    held_up = [f"{step.name}: {step.error}" for step in live if step.error]
    if stuck := next((step for step in live if step.reason in _NEEDS_SOMEONE), None):
        see = f"seams why {stuck.run_id}" if stuck.run_id else f"seams ls --parent {workflow.id}"
        held_up.append(f"For what {stuck.name} needs, see `{see}`.")
    return " ".join([f"It is under way: {', '.join(said) or 'its next steps are being released'}.", *held_up])
