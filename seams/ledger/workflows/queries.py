"""The SQL of kept workflows, and of the steps of those that were started."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Row,
    Text,
    bindparam,
    delete,
    func,
    insert,
    literal_column,
    select,
    type_coerce,
    update,
)

from seams.errors import NotFound
from seams.ledger.db import paging
from seams.ledger.db.compiled import Compiled
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import RunRow, in_state
from seams.ledger.runs.tables import runs
from seams.ledger.waits.tables import waits
from seams.ledger.workflows.tables import steps, workflows
from seams.records.ids import RunId
from seams.records.runs import Kind, State

Rows = Sequence[Row[*tuple[Any, ...]]]

SET_ASIDE = " (replaced)"


@dataclass
class StepRow:
    run_id: RunId
    """The workflow's."""
    name: str
    state: State = State.WAITING
    """`waiting` for the steps before it, `running` once they have ended, and then how it ended itself."""
    reason: str | None = None
    error: str | None = None
    member_id: RunId | None = None
    """Its one run. A fan-out has none."""
    total: int = 0
    """How many items a fan-out has."""
    made: int = 0
    """How many of them have their run."""
    earlier_id: RunId | None = None
    """The workflow whose successful runs of this fan-out are kept, in a retry."""


_OF_RUN = steps.c.run_id == bindparam("run")
_STEPS = Compiled(select(*(steps.c[each.name] for each in fields(StepRow)[1:])).where(_OF_RUN))
_CHANGE = Compiled(update(steps).where(_OF_RUN, steps.c.name == bindparam("step")))
_STATES = {state.value: state for state in State}


def _step(step: StepRow) -> tuple[ColumnElement[bool], ...]:
    return steps.c.run_id == step.run_id, steps.c.name == step.name


def _of_step(workflow_id: str, name: str) -> tuple[ColumnElement[bool], ...]:
    return runs.c.parent_id == workflow_id, runs.c.name == name


def add_steps(tx: Tx, new: Sequence[StepRow], items: dict[str, list[Any]]) -> None:
    tx(insert(steps), [vars(step) | {"items": items.get(step.name)} for step in new])


def steps_of(tx: Tx, run_id: str) -> dict[str, StepRow]:
    rows = tx(_STEPS, {"run": run_id})
    return {name: StepRow(RunId(run_id), name, _STATES[state], *rest) for name, state, *rest in rows}


def change_step(tx: Tx, step: StepRow, **values: Any) -> None:
    tx(_CHANGE, values | {"run": step.run_id, "step": step.name})
    vars(step).update({name: value for name, value in values.items() if name != "items"})


def items_of(tx: Tx, step: StepRow) -> list[Any]:
    return tx(select(steps.c["items"]).where(*_step(step))).scalar() or []


def step_runs_after(tx: Tx, workflow_id: str, name: str, after: float, limit: int) -> list[RunRow]:
    """A step's runs that were created later than `after`, in the order of their items."""
    query = select(runs).where(*_of_step(workflow_id, name), runs.c.created_at > after)
    return [RunRow.of(row) for row in tx(query.order_by(runs.c.created_at).limit(limit))]


def step_run_ids(tx: Tx, workflow_id: str, name: str) -> Sequence[RunId]:
    return tx(select(runs.c.id).where(*_of_step(workflow_id, name)).order_by(runs.c.created_at)).scalars().all()


def succeeded_among(tx: Tx, ids: Sequence[str]) -> dict[str, RunRow]:
    found = map(RunRow.of, tx(select(runs).where(runs.c.id.in_(ids))))
    return {run.id: run for run in found if run.state is State.SUCCEEDED}


def set_aside(tx: Tx, run: RunRow) -> None:
    """It is its step's no longer."""
    tx(update(runs).where(runs.c.id == run.id).values(name=f"{run.name}{SET_ASIDE}"))


def latest_stand_in(tx: Tx, id: RunId) -> RunId:
    """Among the copies of a step's run, and the runs that took their place. A retry that ran alone is none of them."""
    query = select(runs.c.id).where(runs.c.retry_of == bindparam("run"), runs.c.parent_id.is_not(None))
    while later := tx(query.order_by(runs.c.created_at.desc()).limit(1), {"run": id}).scalar():
        id = later
    return id


def last_retry(tx: Tx, workflow_id: str) -> RunRow | None:
    row = tx(select(runs).where(runs.c.retry_of == workflow_id).order_by(runs.c.created_at.desc()).limit(1)).first()
    return RunRow.of(row) if row else None


def failed_runs(tx: Tx, workflow_id: str, limit: int) -> list[RunRow]:
    """Those of its jobs and turns that were released, did not succeed, and have not been replaced."""
    failed = runs.c.state.in_([State.FAILED, State.CANCELLED]), runs.c.route.is_not(None)
    query = select(runs).where(runs.c.parent_id == workflow_id, *failed, ~runs.c.name.endswith(SET_ASIDE))
    return [RunRow.of(row) for row in tx(query.order_by(runs.c.created_at).limit(limit))]


def last_open(tx: Tx, step: StepRow, *, lock: bool) -> RunId | None:
    """With `lock`, it passes over the runs that another transaction holds."""
    query = select(runs.c.id).where(*_of_step(step.run_id, step.name), runs.c.finished_at.is_(None))
    query = query.order_by(runs.c.created_at.desc()).limit(1)
    id: RunId | None = tx(query.with_for_update(skip_locked=True) if lock else query).scalar()
    return id


def count_runs(tx: Tx, workflow_id: str, name: str | None = None) -> Rows:
    """How many runs each step has in each state, by reason and route."""
    groups = runs.c["name", "state", "reason", "route"]
    where = _of_step(workflow_id, name) if name else [runs.c.parent_id == workflow_id]
    return tx(select(*groups, func.count().label("runs")).where(*where).group_by(*groups)).all()


def usages(tx: Tx, workflow_id: str) -> Sequence[dict[str, Any]]:
    query = select(runs.c.usage).where(runs.c.parent_id == workflow_id, runs.c.usage.is_not(None))
    return tx(query).scalars().all()


def cancel_unstarted(tx: Tx, workflow_id: str, by: str, limit: int) -> Sequence[RunId]:
    """End a chunk of a workflow's jobs at one stroke: those that never began, and of which nobody wants to hear."""
    idle = select(runs.c.id).where(
        runs.c.parent_id == workflow_id,
        runs.c.finished_at.is_(None),
        runs.c.started_at.is_(None),
        runs.c.kind == literal_column(f"'{Kind.JOB}'"),
        ~in_state(State.RUNNING),
        ~runs.c.awaited,
        type_coerce(runs.c.spec, Text).not_like('%"webhook":%'),
    )
    ids = tx(idle.limit(limit).with_for_update(skip_locked=True)).scalars().all()
    ended = {"state": State.CANCELLED, "reason": None, "cancelled_by": by, "finished_at": tx.now}
    if ids:
        tx(update(runs).where(runs.c.id.in_(ids)).values(ended))
        tx(delete(waits).where(waits.c.run_id.in_(ids)))
    return ids


def to_cancel(tx: Tx, workflow_id: str, limit: int, *, held: bool) -> Sequence[RunId]:
    """Those that a worker has, or else those that none has."""
    left = runs.c.parent_id == workflow_id, runs.c.finished_at.is_(None), runs.c.cancelled_by.is_(None)
    where = runs.c.holder.is_not(None) if held else runs.c.holder.is_(None)
    return tx(select(runs.c.id).where(*left, where).limit(limit)).scalars().all()


def has_unsent(tx: Tx, workflow_id: str, name: str) -> bool:
    """Whether some of a step's output is still on a worker. A retry's copy of a run never learns otherwise."""
    marked = type_coerce(runs.c.result, Text).like('%"unsent":true%')
    makers = [
        RunRow.of(row).maker_id for row in tx(select(runs).where(*_of_step(workflow_id, name), marked).limit(100))
    ]
    return bool(makers and tx(select(runs.c.id).where(runs.c.id.in_(makers), marked)).first())


@dataclass
class KeptRow:
    name: str
    spec: dict[str, Any]
    created_at: float
    updated_at: float
    schedule_id: str | None = None


def add_kept(tx: Tx, kept: KeptRow) -> bool:
    """False if its name is taken."""
    return tx.add(workflows, **vars(kept))


def change_kept(tx: Tx, kept: KeptRow, **values: Any) -> None:
    tx(update(workflows).where(workflows.c.name == kept.name), values)
    vars(kept).update(values)


def get_kept(tx: Tx, name: str, *, lock: bool = False) -> KeptRow:
    query = select(workflows).where(workflows.c.name == name.replace("\0", ""))
    if row := tx(query.with_for_update() if lock else query).first():
        return KeptRow(**row._mapping)
    raise NotFound(f"No workflow named {name!r:.110} is kept. `seams workflow ls` lists them.")


def kept_page(tx: Tx, limit: int, after: str | None) -> tuple[list[KeptRow], str | None]:
    rows, cursor = paging.ascending(tx, select(workflows).where(workflows.c.name > (after or "")), "name", limit)
    return [KeptRow(**row) for row in rows], cursor


def remove_kept(tx: Tx, name: str) -> None:
    tx(delete(workflows).where(workflows.c.name == name))
