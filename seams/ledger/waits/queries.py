"""Waits. A wait is *due* once its deadline has passed, and waking one sets its deadline to the beginning of time."""

from collections.abc import Sequence
from typing import Any, Protocol

from sqlalchemy import ColumnElement, Row, bindparam, delete, func, literal_column, select, update

from seams.ledger.db.compiled import Compiled, Upsert, upsert
from seams.ledger.db.transaction import Tx
from seams.ledger.waits.tables import waits
from seams.records.ids import RunId
from seams.records.notices import Channel
from seams.records.waits import Wait, WaitKind

WOKEN = 0.0

_HOLDING = waits.c.kind.not_in([WaitKind.START, WaitKind.END, WaitKind.AFTERMATH])
# As an expression, since a database would otherwise go by the index of kinds, and not by that of deadlines.
# A kind of wait that only a later release knows is left to that.
_KNOWN = (waits.c.kind + "").in_([literal_column(f"'{kind}'") for kind in WaitKind])
_KNOWN_BUT_ADOPTION = _KNOWN & (waits.c.kind != WaitKind.ADOPTION)


class Waiter(Protocol):
    """A run, as far as its place in a line goes."""

    id: RunId
    priority: int
    created_at: float


def _adding(dialect: str) -> Upsert:
    statement = upsert(dialect, waits)
    changed = {"deadline": statement.excluded.deadline}
    return statement.on_conflict_do_update(index_elements=waits.primary_key.columns, set_=changed)


_ADD = Compiled(_adding)
_CLEAR = Compiled(delete(waits).where(waits.c.run_id == bindparam("run")))
_WAKE = Compiled(
    update(waits)
    .where(waits.c.kind == bindparam("of_kind"), waits.c.key == bindparam("of_key"))
    .returning(waits.c.run_id)
)
_TAKE_DUE = {
    adoptions: Compiled(
        delete(waits)
        .where(waits.c.run_id == bindparam("run"), waits.c.deadline <= bindparam("now"), known)
        .returning(*waits.c["kind", "key", "deadline"])
    )
    for adoptions, known in ((True, _KNOWN), (False, _KNOWN_BUT_ADOPTION))
}
_NEXT_KEY = Compiled(
    select(func.min(waits.c.key)).where(waits.c.kind == bindparam("kind"), waits.c.key > bindparam("after"))
)


def add(tx: Tx, run: Waiter, *new: Wait, ahead: bool = False) -> None:
    """Waiters line up by age; one that goes `ahead` counts as a century older."""
    _add(tx, [run], list({(wait.kind, wait.key): wait for wait in new}.values()), ahead)


def add_each(tx: Tx, runs: Sequence[Waiter], wait: Wait) -> None:
    _add(tx, runs, [wait], False)


def _add(tx: Tx, runs: Sequence[Waiter], new: Sequence[Wait], ahead: bool) -> None:
    if not new:
        return
    tx(
        _ADD,
        [
            {"run_id": run.id, "priority": run.priority, "since": run.created_at - ahead * 3e9}
            | {"kind": wait.kind, "key": wait.key, "deadline": wait.deadline}
            for run in runs
            for wait in new
        ],
    )
    if deadlines := [wait.deadline for wait in new if wait.deadline is not None]:
        _arm(tx, [run.id for run in runs], min(deadlines))


def _arm(tx: Tx, run_ids: Sequence[str], deadline: float) -> None:
    if deadline <= tx.now:
        tx.due.extend(run_ids)
    elif run_ids:
        tx.tell(Channel.CLOCK, str(deadline))


def _set_deadline(tx: Tx, deadline: float, *where: ColumnElement[bool]) -> None:
    _arm(
        tx,
        tx(update(waits).where(*where).values(deadline=deadline).returning(waits.c.run_id)).scalars().all(),
        deadline,
    )


def wake(tx: Tx, key: str, *kinds: WaitKind) -> None:
    woken = tx(_WAKE, [{"of_kind": kind, "of_key": key, "deadline": WOKEN} for kind in kinds])
    _arm(tx, [row.run_id for row in woken], WOKEN)


def wake_first(tx: Tx, kind: WaitKind, key: str, count: int, *, at: float = WOKEN, by_priority: bool = True) -> None:
    """Wake the waiters that are next in line, leaving out those that are awake already."""
    here = (waits.c.kind == kind, waits.c.key == key)
    order = (waits.c.priority.desc(), waits.c.since) if by_priority else (waits.c.since,)
    asleep = waits.c.deadline.is_(None) | (waits.c.deadline > WOKEN)
    first = tx(select(waits.c.run_id).where(*here, asleep).order_by(*order).limit(count)).scalars().all()
    if first:
        _set_deadline(tx, at, *here, waits.c.run_id.in_(first))


def wake_run(tx: Tx, run_id: str) -> None:
    _set_deadline(tx, WOKEN, waits.c.run_id == run_id, _HOLDING)


def take_due(tx: Tx, run_id: str, *, adoptions: bool) -> list[Wait]:
    """Remove and return a run's due waits."""
    taken = tx(_TAKE_DUE[adoptions], {"run": run_id, "now": tx.now})
    return [Wait(WaitKind(row.kind), row.key, row.deadline) for row in taken]


def _due(tx: Tx, adoptions: bool) -> list[ColumnElement[bool]]:
    return [waits.c.deadline <= tx.now, _KNOWN if adoptions else _KNOWN_BUT_ADOPTION]


def due_runs(tx: Tx, limit: int, *, adoptions: bool) -> list[str]:
    query = select(waits.c.run_id).where(*_due(tx, adoptions)).order_by(waits.c.deadline).limit(limit)
    return list(dict.fromkeys(tx(query).scalars()))


def next_deadline(tx: Tx, *, adoptions: bool) -> float | None:
    query = select(waits.c.deadline).where(waits.c.deadline.is_not(None), *_due(tx, adoptions)[1:])
    deadline: float | None = tx(query.order_by(waits.c.deadline).limit(1)).scalar()
    return deadline


def holding(tx: Tx, run_id: str, limit: int = 1) -> Sequence[Row[*tuple[Any, ...]]]:
    """Some of the waits that keep a run from being queued."""
    return tx(select(waits).where(waits.c.run_id == run_id, _HOLDING).limit(limit)).all()


def clear(tx: Tx, run_id: str) -> None:
    tx(_CLEAR, {"run": run_id})


def clear_holding(tx: Tx, run_id: str) -> None:
    tx(delete(waits).where(waits.c.run_id == run_id, _HOLDING))


def count_by_key(tx: Tx, kind: WaitKind) -> dict[str, int]:
    query = select(waits.c.key, func.count()).where(waits.c.kind == kind).group_by(waits.c.key)
    return {key: count for key, count in tx(query)}  # noqa: C416  (a result has `keys`, which misleads `dict`)


def count(tx: Tx, kind: WaitKind, key: str) -> int:
    return tx(select(func.count()).where(waits.c.kind == kind, waits.c.key == key)).scalar() or 0


def next_key(tx: Tx, kind: WaitKind, after: str) -> str | None:
    key: str | None = tx(_NEXT_KEY, {"kind": kind, "after": after}).scalar()
    return key
