"""Retrying one step or item, so that its workflow takes up the result.

A final state never changes. So a new run takes the failed one's place in a workflow that is under way, and one that has
ended is first copied into a retry. The run that has been replaced stays its workflow's child, under a name that no step
can have. That hides it from every release's count of the step.
"""

from dataclasses import replace

from seams.domain.plans import Plan
from seams.errors import Conflict
from seams.ledger import runs
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import CutOff, Memo, RunRow
from seams.ledger.workflows import creation, outputs, queries
from seams.ledger.workflows.queries import StepRow
from seams.ledger.workflows.spec import StartedWorkflow
from seams.ledger.workflows.step_runs import StepRuns, kept_copy
from seams.records.ids import new_id
from seams.records.runs import State
from seams.records.waits import Wait, WaitKind

MAX_COPIED = 20_000
"""Runs of a workflow that has ended. They are copied in one transaction."""
MAX_TAKEN_UP = 100
"""Failures that the retry of a whole workflow adds to a partial one that is under way."""
_AT_ONCE = 500


def retry_workflow(tx: Tx, id: str, given: RunRow, by: str) -> str:
    """It goes on from what the retries of its runs have done, or the steps after those would run twice."""
    workflow = runs.lock_given(tx, given.id)
    while (later := queries.last_retry(tx, workflow.id)) and later.memo.partial:
        workflow = runs.lock_given(tx, later.id)
    if workflow.id == given.id:
        return creation.retry(tx, id, workflow, by).id
    failed = queries.failed_runs(tx, workflow.id, MAX_TAKEN_UP + 1)
    if workflow.state.final:
        done = workflow.state is State.SUCCEEDED and not failed
        return workflow.id if done else creation.retry(tx, id, workflow, by).id
    try:
        if len(failed) > MAX_TAKEN_UP:
            raise CutOff(f"More than {MAX_TAKEN_UP} of its runs have failed. Retry it when that has ended.")
        for run in failed:
            retry_step(tx, run, by, repeat=False)
    except CutOff as cause:
        raise Conflict(f"{given.id} is being retried in part, as {workflow.id}. {cause}") from None
    return workflow.id


def retry_step(tx: Tx, given: RunRow, by: str, repeat: bool) -> str:
    """With `repeat`, later steps that have run on the failure run again. `CutOff` is raised before any change."""
    workflow, old = _latest(tx, given)
    plan, steps = StartedWorkflow.of(workflow).plan(workflow.id), queries.steps_of(tx, workflow.id)
    later = plan.following([name := old.name or ""])
    whole = f"Retry the workflow, {workflow.id}"
    if workflow.state.final and not all(step.state.final for step in steps.values()):
        raise CutOff(f"Its workflow was stopped before its steps had ended. {whole}.")
    begun = ", ".join(each for each in plan.order if each in later and _has_begun(tx, steps[each]))
    if begun and not workflow.state.final:
        raise CutOff(f"Its workflow has gone on to {begun:.200} without it. Retry it when that has ended.")
    if begun and not repeat:
        raise CutOff(f"{begun:.200} has run since it failed. To run that again too, retry it with --in-workflow.")
    if workflow.state.final:
        if sum(step.made for step in steps.values()) > MAX_COPIED:
            raise CutOff(f"Its workflow has more than {MAX_COPIED:,} items. {whole}.")
        workflow = _copy(tx, workflow, plan, steps, later, by)
        steps, old = queries.steps_of(tx, workflow.id), runs.get(tx, queries.latest_stand_in(tx, old.id))
    for each in later.difference(StartedWorkflow.of(workflow).kept):
        _put_back(tx, StepRuns(tx, workflow, plan, each, steps), workflow, steps[each], by)
    return _replace(tx, workflow, plan, steps, steps[name], old, by)


def _latest(tx: Tx, given: RunRow) -> tuple[RunRow, RunRow]:
    """The locked workflow, and the run in it that stands for `given`: retries of its siblings may have copied that."""
    workflow = None
    while True:
        run = runs.get(tx, queries.latest_stand_in(tx, given.id))
        if not run.parent_id or run.state not in (State.FAILED, State.CANCELLED):
            raise CutOff(f"It has been retried already, as {run.id}.")
        if workflow and workflow.id == run.parent_id:
            break
        workflow = runs.lock_given(tx, run.parent_id)
    if (retry := runs.latest_retry(tx, workflow.id)) != workflow.id:
        raise CutOff(f"Its workflow has been retried already, as {retry}.")
    if (run.name or "").endswith(queries.SET_ASIDE):
        raise CutOff(f"Another run has taken its place in {workflow.id}.")
    return workflow, run


def _has_begun(tx: Tx, step: StepRow) -> bool:
    """A gate has no route, and may be asked again."""
    return bool(runs.get(tx, step.member_id).route if step.member_id else step.made)


def _copy(tx: Tx, old: RunRow, plan: Plan, before: dict[str, StepRow], later: set[str], by: str) -> RunRow:
    """A retry in which only the `later` steps are still to run. The others are as they ended, also if they failed."""
    workflow = creation.successor(tx, new_id("run"), old, by, kept=[])
    workflow.memo = Memo(partial=True)
    items = {name: queries.items_of(tx, step) for name, step in before.items() if not step.member_id}
    carried, created_at = {}, tx.now
    for name in (each for each in plan.steps if each not in later):
        step, after = replace(before[name], run_id=workflow.id, earlier_id=None), 0.0
        while some := queries.step_runs_after(tx, old.id, name, after, _AT_ONCE):
            copies = [
                kept_copy(run, parent_id=workflow.id, created_at=(created_at := created_at + runs.TICK)) for run in some
            ]
            runs.add(tx, *copies)
            step.member_id, after = step.member_id and copies[0].id, some[-1].created_at
        carried[name] = step
    return creation.launch(tx, workflow, plan, items, {}, carried=carried)


def _put_back(tx: Tx, maker: StepRuns, workflow: RunRow, step: StepRow, by: str) -> None:
    """A later step that was judged on the failure is judged afresh. One that somebody cancelled stays so."""
    if step.state in (State.WAITING, State.CANCELLED):
        return
    member_id = None
    if step.member_id:
        runs.stop(tx, old := runs.lock_given(tx, step.member_id), by)
        queries.set_aside(tx, old)
        runs.add(tx, new := maker.waiting(old.created_at))
        runs.watch(tx, workflow, Wait(WaitKind.RUN, member_id := new.id))
    queries.change_step(tx, step, state=State.WAITING, reason=None, error=None, member_id=member_id)


def _replace(
    tx: Tx, workflow: RunRow, plan: Plan, steps: dict[str, StepRow], step: StepRow, old: RunRow, by: str
) -> str:
    named = {name: outputs.output_of(tx, steps[name]) for name in plan.outputs[step.name]}
    queries.set_aside(tx, old)
    new = StepRuns(tx, workflow, plan, step.name, steps, named).again(old, by)
    # A fan-out that could not make all of its runs fails whatever becomes of those that it made.
    error = step.error if not step.member_id and step.total < len(queries.items_of(tx, step)) else None
    queries.change_step(tx, step, state=State.RUNNING, reason=None, error=error, member_id=step.member_id and new.id)
    runs.watch(tx, workflow, Wait(WaitKind.RUN, new.id))
    return new.id
