"""Starting a Python workflow, keeping one by name, and starting one again."""

from collections.abc import Mapping
from typing import Any

from seams.domain.inputs import fitted
from seams.errors import Conflict, InvalidInput
from seams.ledger import runs, waits, workflows
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.ledger.functions import queries
from seams.ledger.runs import Memo, RunRow
from seams.records.options import JobSpec
from seams.records.python_workflows import Correction, PythonWorkflow
from seams.records.routes import LaneName
from seams.records.runs import Kind, State
from seams.records.schedules import ScheduledWorkflow
from seams.records.waits import Wait, WaitKind
from seams.records.workflows import Workflow

MAX_LINEAGE = 100

JOB, TURN, WORKFLOW, GATE = Kind.JOB, Kind.TURN, Kind.WORKFLOW, Kind.GATE


def with_inputs(spec: PythonWorkflow, inputs: Mapping[str, Any]) -> PythonWorkflow:
    """What a run stores of it."""
    checked = dict(inputs) if spec.input_schema is None else fitted(spec.input_schema, inputs)
    function = spec.function.model_copy(update={"arguments": checked})
    return spec.model_copy(update={"function": function, "input_schema": None, "schedule": None})


def kept_function(tx: Tx, name: str) -> PythonWorkflow | None:
    """None if the workflow of this name is one of steps."""
    stored = workflows.get_kept(tx, name).spec
    own = {field: value for field, value in stored.items() if field not in ("steps", "inputs")}
    return PythonWorkflow.restore(own) if "function" in stored else None


def target_of(tx: Tx, target: ScheduledWorkflow) -> PythonWorkflow | None:
    kept = None if target.steps else kept_function(tx, target.name or "")
    return kept and with_inputs(kept, target.inputs)


def check(tx: Tx, spec: PythonWorkflow) -> None:
    runs.check_options(tx, spec)
    spec.function.code = runs.resolve(tx, spec.function.code)


def start(tx: Tx, id: str, spec: PythonWorkflow, delay: float = 0, **fields: Any) -> RunRow:
    check(tx, spec)
    fields["memo"] = fields.get("memo", Memo()).but(function=spec.function.label)
    fields |= {"name": spec.function.name, "route": runs.route_of(LaneName.WORKFLOW, spec)}
    run = runs.draft(tx, id, WORKFLOW, spec, spec.description or spec.function.label, **fields)
    runs.launch(tx, run, spec, delay, direct=True)
    if spec.timeout:
        waits.add(tx, run, Wait(WaitKind.END, deadline=tx.now + delay + spec.timeout.total_seconds()))
    return run


def start_function(tx: Tx, spec: PythonWorkflow, origin: Origin, kept: bool = False) -> str:
    return once(tx, origin, "run", lambda id: start(tx, id, spec, submitted_by=origin.by, memo=Memo(from_kept=kept)).id)


def apply(tx: Tx, name: str, spec: PythonWorkflow, by: str, dry_run: bool) -> Workflow:
    check(tx, spec)
    declared = (spec.input_schema or {}).get("properties", {})
    # With `steps`, which every release expects of a kept workflow.
    shown = {"name": name, "steps": {}, "inputs": {each: declared[each].get("default") for each in declared}}
    return workflows.apply_stored(tx, name, spec.stored() | shown, by, dry_run)


def retry(tx: Tx, id: str, old: RunRow, by: str, correction: Correction | None = None) -> str:
    """The calls that it makes again keep their results, if they had succeeded."""
    if old.state is State.SUCCEEDED and not correction:
        raise Conflict(f"There is nothing to do: {old.id} succeeded. `seams workflow start` runs it afresh.")
    stored, fields = runs.options_to_repeat(tx, old, by)
    memo = Memo(earlier=(old.id, *old.memo.earlier)[:MAX_LINEAGE])
    start(tx, id, PythonWorkflow.restore(_corrected(stored, correction)), memo=memo, **fields)
    queries.copy_signals(tx, old.id, id)
    return id


def _corrected(stored: dict[str, Any], correction: Correction | None) -> dict[str, Any]:
    if not correction:
        return stored
    function = stored["function"] | correction.model_dump(include={"code", "module"})
    env = stored.get("env", {}) | correction.options.get("env", {})
    return stored | correction.options | {"function": function, "env": env, "schedule": None}


def retry_corrected(tx: Tx, run_id: str, correction: Correction, origin: Origin) -> RunRow:
    def create(id: str) -> str:
        old = runs.get(tx, run_id)
        if not old.memo.function:
            raise InvalidInput(f"{old.id} is no Python workflow or task, so it has no code to correct.")
        if not old.state.final:
            raise Conflict(f"{old.id} has not ended. Wait for that, or cancel it first.")
        runs.check_variables(tx, old, {"env": correction.options.get("env", {})}, origin)
        if old.kind is WORKFLOW:
            return retry(tx, id, old, origin.by, correction)
        stored, fields = runs.options_to_repeat(tx, old, origin.by)
        stored = {name: value for name, value in _corrected(stored, correction).items() if name != "schedule"}
        return runs.HANDLERS[old.kind].created(tx, id, JobSpec.restore(stored), **fields)

    return runs.current(tx, once(tx, origin, "run", create))
