"""The progress of a workflow that was started, and what its steps leave to those after them."""

from collections import Counter, defaultdict
from typing import Any

from seams.errors import InvalidInput
from seams.ledger import fleet, runs
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import RunRow
from seams.ledger.workflows import queries
from seams.ledger.workflows.spec import StartedWorkflow
from seams.records.base import Page
from seams.records.runs import Kind, Reason, State
from seams.records.workflows import Inputs, StepProgress

_LIVELIEST = (State.RUNNING, State.QUEUED, State.WAITING)


def progress(tx: Tx, given: str) -> Page[StepProgress]:
    run = runs.get(tx, given)
    if run.kind is not Kind.WORKFLOW:
        raise InvalidInput(f"{run.id} is a {run.kind}, and only a workflow has steps.")
    if not (started := StartedWorkflow.of(run)).workflow:  # an occurrence of a schedule that was skipped
        return Page[StepProgress](items=[])
    plan, rows, groups = started.plan(run.id), queries.steps_of(tx, run.id), queries.count_runs(tx, run.id)
    served = fleet.served(tx, {group.route for group in groups if group.state == State.QUEUED})
    tallies: defaultdict[str, Counter[tuple[State, str | None]]] = defaultdict(Counter)
    for group in groups:
        unserved = group.state == State.QUEUED and group.route not in served
        condition = (State.WAITING, Reason.NO_WORKER) if unserved else (State(group.state), group.reason)
        tallies[group.name][condition] += group.runs
    items = []
    for name, step in plan.steps.items():
        row, conditions, counts = rows[name], [each for each, _ in tallies[name].most_common()], Counter[State]()
        for (state, _), number in tallies[name].items():
            counts[state] += number
        live = [each for state in _LIVELIEST for each in conditions if each[0] is state]
        if row.state.final:
            state, reason = row.state, row.reason
        elif row.member_id and conditions:
            state, reason = conditions[0]
        elif run.state.final:
            state, reason = State.CANCELLED, None
        elif row.state is State.WAITING:
            state, reason = State.WAITING, Reason.DEPENDENCY
        else:
            state, reason = live[0] if live else (State.RUNNING, None)
        stated: dict[str, Any] = {"name": name, "kind": step.kind, "after": plan.after[name], "if": step.if_}
        stated |= {"for_each": step.for_each is not None, "allow_failure": step.allow_failure, "when": step.when}
        now = {"state": state, "reason": reason, "error": row.error, "run_id": row.member_id, "counts": counts}
        items.append(StepProgress.model_validate(stated | now))
    return Page[StepProgress](items=items)


def inputs_of(tx: Tx, given: str) -> Inputs:
    """Those of a Python workflow or a task are its function's arguments. Any other run has none."""
    spec = runs.get(tx, given).spec
    return Inputs(inputs=spec["function"].get("arguments", {}) if spec.get("function") else spec.get("inputs", {}))


def results(tx: Tx, step: str, after: float, limit: int) -> tuple[list[dict[str, Any]], float]:
    """Lines of `$SEAMS_RESULTS` for `RUN/STEP`, and where to go on."""
    workflow_id, _, name = step.partition("/")
    found = queries.step_runs_after(tx, workflow_id, name, after, limit)
    return [_result(tx, run) for run in found], found[-1].created_at if found else after


def _result(tx: Tx, run: RunRow) -> dict[str, Any]:
    result = run.result or {}
    if result.get("unsent"):  # a retry's copy does not learn when that has been sent
        result = runs.get(tx, run.maker_id).result or {}
    stdout = result.get("stdout") or {}
    said = result.get("answer") if result.get("output") is None else result["output"]
    return {
        "step": run.name,
        "item": run.memo.item,
        "state": run.state,
        "output": stdout.get("preview", "") if run.command else said,
        "run_id": run.id,
        "reason": run.reason,
        "locator": stdout.get("locator"),
        "incomplete": bool(result.get("unsent") or result.get("cut")),
        **{name: result.get(name) for name in ("exit_code", "error")},
    }
