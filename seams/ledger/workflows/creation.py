"""Starting a workflow, and starting one again."""

from collections.abc import Mapping
from typing import Any

from seams.domain.plans import Checked, Plan, checked
from seams.domain.refusals import about
from seams.errors import Conflict, NotFound
from seams.ledger import limits, runs, waits
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import RunRow
from seams.ledger.workflows import queries
from seams.ledger.workflows.queries import StepRow
from seams.ledger.workflows.spec import StartedWorkflow
from seams.ledger.workflows.step_runs import StepRuns, kept_copy
from seams.records.ids import RunId
from seams.records.options import SPEC_VERSION
from seams.records.runs import Kind, Reason, State
from seams.records.schedules import ScheduledWorkflow
from seams.records.waits import Wait, WaitKind
from seams.records.workflows import WorkflowSpec

MAX_LINEAGE = 100


def check(tx: Tx, flow: Checked) -> None:
    """Refuse what names something that is not there, and spell out the ids of runs in full."""
    spec = flow.plan.spec
    for name, step in spec.steps.items():
        with about(f"steps.{name}.limits" if "limits" in step.model_fields_set else "defaults.limits"):
            limits.require(tx, flow.limits.get(name, ()))
    for place, options in [
        ("defaults", spec.defaults),
        *((f"steps.{name}", step) for name, step in spec.steps.items()),
    ]:
        with about(place):
            if options.fetch:
                options.fetch = [each if each in spec.steps else runs.fetch_source(tx, each) for each in options.fetch]
            if options.start_from and options.start_from not in spec.steps:
                options.start_from = runs.start_source(tx, options.start_from)
            if options.attach:
                options.attach = [runs.resolve(tx, each) for each in options.attach]


def definition_of(tx: Tx, target: ScheduledWorkflow) -> WorkflowSpec:
    """A schedule's target, as it is kept now or as the schedule spells it out."""
    return WorkflowSpec.parse(target.model_dump(exclude_unset=True) if target.steps else _kept(tx, target.name or ""))


def scheduled(tx: Tx, target: ScheduledWorkflow) -> Checked:
    return checked(definition_of(tx, target), {} if target.steps else target.inputs)


def unstarted(tx: Tx, id: str, target: ScheduledWorkflow) -> RunRow:
    """The record of an occurrence that starts no workflow. It has no steps, but its webhook is told."""
    try:
        webhook = (target.model_dump() if target.steps else _kept(tx, target.name or "")).get("webhook")
    except NotFound:
        webhook = None
    return RunRow(RunId(id), Kind.WORKFLOW, StartedWorkflow(webhook=webhook).stored(), tx.now, name=target.name)


def _kept(tx: Tx, name: str) -> dict[str, Any]:
    return queries.get_kept(tx, name).spec


def read_kept(tx: Tx, name: str) -> WorkflowSpec:
    return WorkflowSpec.parse(_kept(tx, name))


def start_workflow(tx: Tx, flow: Checked, origin: Origin) -> str:
    return once(tx, origin, "run", lambda id: start(tx, id, flow, submitted_by=origin.by).id)


def start(tx: Tx, id: str, flow: Checked, delay: float = 0, **fields: Any) -> RunRow:
    check(tx, flow)
    definition = flow.plan.stored()
    for field in ("schedule", "trigger"):
        definition.pop(field, None)
    # The run's row is read at every step, so the items lie elsewhere.
    items = {name: step.for_each for name, step in flow.plan.steps.items() if isinstance(step.for_each, list)}
    for name in items:
        definition["steps"][name]["for_each"] = []
    spec = StartedWorkflow(
        workflow=definition, inputs=flow.inputs, version=SPEC_VERSION, webhook=definition.get("webhook")
    )
    fields |= {"name": flow.plan.spec.name or fields.get("name"), "tags": flow.plan.spec.tags}
    fields.setdefault("created_at", tx.now)
    return launch(tx, RunRow(RunId(id), Kind.WORKFLOW, spec.stored(), **fields), flow.plan, items, {}, delay)


def retry(tx: Tx, id: str, old: RunRow, by: str) -> RunRow:
    """With the definition and the inputs of `old`. A run that succeeded is kept, unless one before it runs again."""
    started = StartedWorkflow.of(old)
    plan, before = started.plan(old.id), queries.steps_of(tx, old.id)
    items = {name: queries.items_of(tx, step) for name, step in before.items() if not step.member_id}
    # A workflow that was cancelled may not have learnt how its last runs ended.
    states = {name: (runs.get(tx, step.member_id) if step.member_id else step).state for name, step in before.items()}
    failed = {name for name, state in states.items() if state not in (State.SUCCEEDED, State.SKIPPED)}
    if not failed and old.state is State.SUCCEEDED:
        raise Conflict(f"There is nothing to do: no step of {old.id} failed. `seams workflow start` runs it afresh.")
    outdated = plan.following(failed)
    before = {name: step for name, step in before.items() if name not in outdated}
    done = [name for name in before if states[name] is State.SUCCEEDED]
    return launch(tx, successor(tx, id, old, by, done), plan, items, before)


def successor(tx: Tx, id: str, old: RunRow, by: str, kept: list[str]) -> RunRow:
    """The draft of a retry."""
    started = StartedWorkflow.of(old)
    spec = started.model_copy(update={"earlier": [old.id, *started.earlier][:MAX_LINEAGE], "kept": kept}).stored()
    run = RunRow(RunId(id), Kind.WORKFLOW, spec, tx.now, name=old.name, tags=old.tags, retry_of=old.id, submitted_by=by)
    run.due_at = old.due_at
    return run


def launch(
    tx: Tx,
    run: RunRow,
    plan: Plan,
    items: dict[str, list[Any]],
    before: Mapping[str, StepRow],
    delay: float = 0,
    carried: Mapping[str, StepRow] = {},
) -> RunRow:
    """The steps in `before` keep the runs that succeeded. Those in `carried` are over, and have their runs."""
    steps, children = {name: carried.get(name) or StepRow(run.id, name) for name in plan.steps}, []
    for number, (name, step) in enumerate(steps.items(), 1):
        if name in carried:
            continue
        old, created_at = before.get(name), tx.now + number * runs.TICK
        if plan.steps[name].for_each is not None:
            step.total = len(items.get(name, ()))
            step.earlier_id = (old.run_id if old.made else old.earlier_id) if old else None
            continue
        old_run = runs.find(tx, old.member_id) if old and old.member_id else None
        if old_run and old_run.state is State.SUCCEEDED:
            children.append(kept_copy(old_run, parent_id=run.id, created_at=created_at))
        else:
            children.append(StepRuns(tx, run, plan, name, steps).waiting(created_at))
        step.member_id = children[-1].id
    run.reason, run.title = Reason.SLEEP, runs.title_of(plan.spec.description or "")
    runs.add(tx, run, *children)
    queries.add_steps(tx, list(steps.values()), items)
    if delay:
        waits.add(tx, run, Wait(WaitKind.TIMER, deadline=tx.now + delay))
    else:
        runs.release(tx, run)
    return run
