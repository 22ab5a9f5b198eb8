"""Limits, and what has been used of them. A limit's name may hold a `*`; a meter's never does."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, column, delete, exists, func, insert, select, table, update

from seams.ledger.db.transaction import Tx
from seams.ledger.limits.tables import limits, meters, slots, starts
from seams.ledger.waits.tables import waits
from seams.records.limits import LimitSpec
from seams.records.runs import Reason, Usage
from seams.records.waits import WaitKind


def every(tx: Tx) -> dict[str, LimitSpec]:
    return {row.name: LimitSpec.lenient(row.spec) for row in tx(select(limits).order_by(limits.c.name))}


def candidates(tx: Tx, name: str) -> dict[str, dict[str, Any]]:
    """The limit of this name, and all patterns."""
    query = select(limits).where((limits.c.name == name) | limits.c.name.contains("*"))
    return {row.name: row.spec for row in tx(query)}


def put(tx: Tx, name: str, spec: LimitSpec) -> None:
    values = {"spec": spec.model_dump(mode="json", exclude_none=True)}
    tx(tx.insert(limits).values(name=name, **values).on_conflict_do_update(index_elements=["name"], set_=values))


def remove(tx: Tx, name: str) -> bool:
    return tx(delete(limits).where(limits.c.name == name)).rowcount > 0


def lock_meter(tx: Tx, name: str) -> Row[*tuple[Any, ...]]:
    query = select(meters).where(meters.c.name == name).with_for_update()
    while not (meter := tx(query).first()):  # retention may take one that another has just added
        tx.add(meters, name=name, tokens=0, spend=0)
    return meter


def lock_unspent(tx: Tx, after: str, count: int) -> Sequence[str]:
    """The names of the next meters that have counted no tokens and no money, and that nobody has locked."""
    query = select(meters.c.name).where(meters.c.name > after, meters.c.tokens == 0, meters.c.spend == 0)
    return tx(query.order_by(meters.c.name).limit(count).with_for_update(skip_locked=True)).scalars().all()


def idle(tx: Tx, names: Sequence[str]) -> dict[str, float | None]:
    """Those under which nothing runs or waits, each with its last start that a rate counted."""
    name = meters.c.name
    last = select(func.max(starts.c.time)).where(starts.c.name == name).scalar_subquery()
    waited_for = exists().where(waits.c.kind == WaitKind.LIMIT, waits.c.key == name)
    query = select(name, last).where(name.in_(names), ~exists().where(slots.c.name == name), ~waited_for)
    return {row[0]: row[1] for row in tx(query)}


def all_meters(tx: Tx) -> Sequence[Row[*tuple[Any, ...]]]:
    return tx(select(meters)).all()


def remove_meter(tx: Tx, name: str) -> None:
    tx(delete(meters).where(meters.c.name == name))
    tx(delete(starts).where(starts.c.name == name))


def charge(tx: Tx, name: str, usage: Usage) -> None:
    totals = {"tokens": meters.c.tokens + usage.tokens, "spend": meters.c.spend + usage.cost}
    tx(update(meters).where(meters.c.name == name).values(totals))


def relabel(tx: Tx, name: str, reason: Reason) -> None:
    """Change the reason that the runs which wait for a limit give."""
    runs = table("runs", column("id"), column("reason"))  # by its name, since runs are built on limits
    waiting = select(waits.c.run_id).where(waits.c.kind == WaitKind.LIMIT, waits.c.key == name)
    stale = select(runs.c.id).where(runs.c.id.in_(waiting), runs.c.reason != reason).with_for_update(skip_locked=True)
    tx(update(runs).where(runs.c.id.in_(stale.correlate(None))).values(reason=reason))


def count_slots(tx: Tx, name: str) -> int:
    return tx(select(func.count()).where(slots.c.name == name)).scalar() or 0


def slots_by_name(tx: Tx) -> dict[str, int]:
    return {row[0]: row[1] for row in tx(select(slots.c.name, func.count()).group_by(slots.c.name))}


def take_slot(tx: Tx, name: str, run_id: str) -> None:
    tx.add(slots, name=name, run_id=run_id)


def free_slot(tx: Tx, name: str, run_id: str) -> None:
    tx(delete(slots).where(slots.c.name == name, slots.c.run_id == run_id))


def starts_since(tx: Tx, name: str, time: float) -> tuple[int, float | None]:
    """How many runs started after `time`, and when the first of them did."""
    query = select(func.count(), func.min(starts.c.time)).where(starts.c.name == name, starts.c.time > time)
    count, first = tx(query).one()
    return count, first


def record_start(tx: Tx, name: str, claim: str, forget_before: float) -> None:
    tx(delete(starts).where(starts.c.name == name, starts.c.time <= forget_before))
    tx(insert(starts).values(name=name, time=tx.now, claim=claim))
