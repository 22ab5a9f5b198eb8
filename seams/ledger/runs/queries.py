"""The SQL of runs, their tags and their earlier attempts."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Row,
    Text,
    bindparam,
    column,
    exists,
    func,
    insert,
    literal_column,
    select,
    table,
    text,
    tuple_,
    type_coerce,
    update,
)

from seams.errors import NotFound
from seams.ledger.db import paging
from seams.ledger.db.compiled import Compiled
from seams.ledger.db.transaction import Tx
from seams.ledger.fleet.tables import workers
from seams.ledger.runs import pins
from seams.ledger.runs.row import COLUMNS, RunRow
from seams.ledger.runs.tables import attempts, run_tags, runs
from seams.records.ids import RunId
from seams.records.runs import Kind, State
from seams.runtime.tracing import traceparent


def in_state(state: State) -> ColumnElement[bool]:
    """Spelled out, since neither database uses a partial index for a parameter."""
    return runs.c.state == literal_column(f"'{state}'")


def shown_as(state: State) -> ColumnElement[bool]:
    """A Python workflow that is suspended is stored as running, with a reason, and counts as waiting."""
    if state is State.WAITING:
        return in_state(state) | (in_state(State.RUNNING) & runs.c.reason.is_not(None))
    return in_state(state) & runs.c.reason.is_(None) if state is State.RUNNING else in_state(state)


_PARENTS_AT_ONCE = 500

_THAT = runs.c.id == bindparam("run")
_INSERT = Compiled(insert(runs))
_UPDATE = Compiled(update(runs).where(_THAT))
_GET = Compiled(select(runs).where(_THAT))
_LOCK = Compiled(select(runs).where(_THAT).with_for_update())
_ENDING = Compiled(select(*runs.c["kind", "finished_at", "cancelled_by", "worker_id"]).where(_THAT))
_AWAIT = Compiled(update(runs).where(_THAT).returning(runs.c.state))
_FAMILY = select(runs.c.family).where(_THAT).scalar_subquery()
_SESSION = table("sessions", column("id")).c.id  # by its name, since sessions are built on runs
_LOCK_FAMILY = Compiled(select(_SESSION).where(_SESSION == _FAMILY).with_for_update(), unread=True)
_BEST = Compiled(
    select(runs)
    .where(in_state(State.QUEUED), runs.c.route == bindparam("route"))
    .where(exists().where(workers.c.id == bindparam("worker"), ~workers.c.draining))
    .order_by(runs.c.priority.desc(), runs.c.created_at)
    .limit(bindparam("count"))
    .with_for_update(skip_locked=True, of=runs)
)
_RANK = Compiled(
    select(runs.c.priority, runs.c.created_at)
    .where(in_state(State.QUEUED), runs.c.route == bindparam("route"))
    .order_by(runs.c.priority.desc(), runs.c.created_at)
    .limit(1)
)
# Hops from route to route through the index, so that it costs the same with a million runs queued.
_HOPS = text("""
    WITH RECURSIVE found(route) AS (
        SELECT min(route) FROM runs WHERE state = 'queued'
        UNION ALL
        SELECT (SELECT min(route) FROM runs WHERE state = 'queued' AND route > found.route)
        FROM found WHERE found.route IS NOT NULL
    )
    SELECT route FROM found WHERE route IS NOT NULL
""")
_QUEUED_ROUTES = Compiled(_HOPS.columns(runs.c.route))
_ABANDONED = (
    select(runs.c.id, runs.c.epoch)
    .where(in_state(State.RUNNING), runs.c.holder.is_not(None), ~exists().where(workers.c.id == runs.c.worker_id))
    .limit(bindparam("count"))
)
_ALL_ABANDONED = Compiled(_ABANDONED)
_HELD = Compiled(
    select(*runs.c["id", "kind", "state", "epoch", "attempt", "worker_id", "cancelled_by"]).where(
        runs.c.holder == bindparam("holder")
    )
)


def _stored(values: dict[str, Any]) -> dict[str, Any]:
    return values | {"memo": values["memo"].model_dump(exclude_defaults=True)} if "memo" in values else values


def add(tx: Tx, *new: RunRow) -> None:
    if trace := traceparent():
        for run in new:
            run.memo = run.memo.but(trace=run.memo.trace or trace)
    tx(_INSERT, [_stored({name: getattr(run, name) for name in COLUMNS}) for run in new])
    if tags := [{"tag": tag, "created_at": run.created_at, "run_id": run.id} for run in new for tag in set(run.tags)]:
        tx(insert(run_tags), tags)
    for run in new:
        if not run.parent_id:  # what a child names, its workflow or its session has named
            pins.pin(tx, run.id, run.spec, but=run.family)


def change(tx: Tx, run: RunRow, **values: Any) -> None:
    tx(_UPDATE, _stored(values | {"run": run.id}))
    for name, value in values.items():
        setattr(run, name, value)


def relabel(tx: Tx, run: RunRow, title: str, tags: list[str]) -> None:
    """`tags` includes those that it has."""
    if new := [{"tag": tag, "created_at": run.created_at, "run_id": run.id} for tag in set(tags) - set(run.tags)]:
        tx(insert(run_tags), new)
    change(tx, run, title=title, tags=tags)


def note(tx: Tx, run: RunRow, **changes: Any) -> None:
    change(tx, run, memo=run.memo.but(**changes))


def find(tx: Tx, id: str) -> RunRow | None:
    row = tx(_GET, {"run": id}).first()
    return RunRow.of(row) if row else None


def resolve(tx: Tx, given: str) -> RunId:
    return RunId(paging.resolve(tx, runs, "run", "run", given))


def get(tx: Tx, given: str) -> RunRow:
    """By its id, or a unique prefix."""
    run = (given.isidentifier() and find(tx, given)) or find(tx, resolve(tx, given))
    if not run:
        raise NotFound(f"There is no run {given!r}.")
    return run


def lock(tx: Tx, id: str, *, family: bool = True) -> RunRow | None:
    """Lock a run, and first its family, unless the caller knows that it has none."""
    if family:
        lock_family(tx, id)
    row = tx(_LOCK, {"run": id}).first()
    return RunRow.of(row) if row else None


def lock_family(tx: Tx, id: str) -> None:
    if tx.postgres:
        tx(_LOCK_FAMILY, {"run": id})


def lock_all(tx: Tx, ids: Sequence[str]) -> dict[str, RunRow]:
    """Runs that have no family, in one round trip."""
    return {row.id: RunRow.of(row) for row in tx(_LOCK, [{"run": id} for id in ids])}


def ending_of(tx: Tx, id: str) -> Row[*tuple[Any, ...]] | None:
    """Its `kind`, `finished_at`, `cancelled_by` and `worker_id`, without its large columns."""
    if id not in tx.endings:
        tx.endings[id] = tx(_ENDING, {"run": id}).first()
    row: Row[*tuple[Any, ...]] | None = tx.endings[id]
    return row


def has_running_child(tx: Tx, parent_id: str) -> bool:
    return bool(open_children(tx, parent_id, 1, runs.c.holder.is_not(None), in_state(State.RUNNING)))


def mark_awaited(tx: Tx, id: str) -> State | None:
    """The run's state, which cannot change before this transaction ends."""
    state = tx(_AWAIT, {"run": id, "awaited": True}).scalar()
    return State(state) if state else None


def lock_best(tx: Tx, route: str, worker_id: str, count: int) -> Sequence[Sequence[Any]]:
    """The rows of the first queued runs of a route. None for a worker that drains, or that has been given up."""
    return tx(_BEST, {"route": route, "worker": worker_id, "count": count})


def rank_of_best(tx: Tx, route: str) -> tuple[int, float] | None:
    """The place in line of a route's first run. The lowest goes first."""
    best = tx(_RANK, {"route": route}).first()
    return (-best.priority, best.created_at) if best else None


def queued_routes(tx: Tx) -> list[str]:
    return [row.route for row in tx(_QUEUED_ROUTES)]


def running_routes(tx: Tx, worker_id: str) -> Sequence[str]:
    """One for each of its runs."""
    return tx(select(runs.c.route).where(in_state(State.RUNNING), runs.c.worker_id == worker_id)).scalars().all()


def held(tx: Tx, holder: str) -> Sequence[Row[*tuple[Any, ...]]]:
    return tx(_HELD, {"holder": holder})


def abandoned(tx: Tx, limit: int, holder: str | None = None) -> Sequence[Row[*tuple[Any, ...]]]:
    """Running under a worker that is gone."""
    if holder:
        return tx(_ABANDONED.where(runs.c.holder == holder), {"count": limit}).all()
    return tx(_ALL_ABANDONED, {"count": limit})


def open_children(tx: Tx, parent_id: str, limit: int, *where: ColumnElement[bool]) -> Sequence[RunId]:
    query = select(runs.c.id).where(runs.c.parent_id == parent_id, runs.c.finished_at.is_(None), *where)
    return tx(query.limit(limit)).scalars().all()


def may_still_run_below(tx: Tx, parent_id: str, limit: int) -> Sequence[RunId]:
    """Its descendants that were cancelled while their worker was lost."""
    cut_short = runs.c.state.in_([State.CANCELLED, State.FAILED]), runs.c.started_at.is_not(None)
    doubtful = type_coerce(runs.c.result, Text).like('%"may_still_run":true%').label("doubtful")
    query = select(runs.c.id, doubtful).where(*cut_short, doubtful | (runs.c.kind != Kind.JOB))
    found: list[RunId] = []
    parents = [parent_id]
    while parents and len(found) < limit:
        rows = tx(query.where(runs.c.parent_id.in_(parents[-_PARENTS_AT_ONCE:]))).all()
        found += [row.id for row in rows if row.doubtful]
        parents = parents[:-_PARENTS_AT_ONCE] + [row.id for row in rows if not row.doubtful]
    return found[:limit]


def children_to_cancel(tx: Tx, parent_id: str, kinds: Sequence[Kind], limit: int) -> Sequence[RunId]:
    return open_children(tx, parent_id, limit, runs.c.kind.in_(kinds), runs.c.cancelled_by.is_(None))


def count_open_owned(tx: Tx, owner_id: str) -> int:
    return tx(select(func.count()).where(runs.c.owner_id == owner_id, runs.c.finished_at.is_(None))).scalar() or 0


def open_scheduled(tx: Tx, schedule_id: str, limit: int, before: RunRow | None = None) -> Sequence[RunId]:
    """A schedule's runs that have not ended, latest first."""
    query = select(runs.c.id).where(runs.c.schedule_id == schedule_id, runs.c.finished_at.is_(None))
    if before:
        query = query.where(tuple_(runs.c.created_at, runs.c.due_at) < tuple_(before.created_at, before.due_at))
    return tx(query.order_by(runs.c.created_at.desc(), runs.c.due_at.desc()).limit(limit)).scalars().all()


def occurrences_run(tx: Tx, schedule_id: str, start: float, end: float) -> set[float]:
    ran = (runs.c.schedule_id == schedule_id, runs.c.due_at.between(start, end), ~in_state(State.SKIPPED))
    return set(tx(select(runs.c.due_at).where(*ran)).scalars())


def latest_retry(tx: Tx, id: RunId) -> RunId:
    query = select(runs.c.id).where(runs.c.retry_of == bindparam("run")).order_by(runs.c.created_at.desc()).limit(1)
    while later := tx(query, {"run": id}).scalar():
        id = later
    return id


def keep_attempt(tx: Tx, run_id: str, attempt: int, record: dict[str, Any]) -> None:
    statement = tx.insert(attempts).values(run_id=run_id, attempt=attempt, record=record)
    tx(statement.on_conflict_do_update(index_elements=attempts.primary_key.columns, set_={"record": record}))


def earlier_attempts(tx: Tx, run_id: str) -> dict[int, dict[str, Any]]:
    query = select(attempts.c.attempt, attempts.c.record).where(attempts.c.run_id == run_id)
    return {row.attempt: row.record for row in tx(query.order_by(attempts.c.attempt))}


def load(tx: Tx) -> dict[tuple[str, str], int]:
    """How many runs each worker has, by its id and their kind."""
    query = select(runs.c.worker_id, runs.c.kind, func.count()).where(runs.c.holder.is_not(None))
    return {(id, kind): count for id, kind, count in tx(query.group_by(runs.c.worker_id, runs.c.kind))}


def has_unconfirmed(tx: Tx, run_ids: Sequence[str], kinds: Sequence[Kind], adopted_within: float) -> bool:
    """Whether any of the runs, or of their steps, is one that no worker has seen running since its own was lost."""
    settled = (workers.c.started_at <= runs.c.claimed_at) | (workers.c.started_at < tx.now - adopted_within)
    watched = exists().where(workers.c.id == runs.c.worker_id, workers.c.expires_at >= tx.now, settled)
    theirs = runs.c.id.in_(run_ids) | (runs.c.parent_id.in_(run_ids) & runs.c.owner_id.is_(None))
    query = select(runs.c.id).where(runs.c.holder.is_not(None), runs.c.kind.in_(kinds), theirs, ~watched)
    return tx(query.limit(1)).first() is not None
