"""Live workers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, bindparam, case, delete, exists, select, update

from seams.ledger.db.compiled import Compiled
from seams.ledger.db.transaction import Tx
from seams.ledger.fleet.tables import declines, mounts, workers
from seams.records.routes import Route

# What an idle service runs every second or two.
_RENEW = Compiled(update(workers).where(workers.c.id == bindparam("worker")))
_EXPIRED = Compiled(select(workers.c.id).where(workers.c.expires_at < bindparam("now")).limit(1))
_LISTED = exists().where(mounts.c.worker_id == workers.c.id)
_MEMBERS = Compiled(
    select(*workers.c["id", "name", "draining"], mounts.c.volume, case((mounts.c.volume.is_(None), workers.c.facts)))
    .outerjoin(mounts, mounts.c.worker_id == workers.c.id)
    .where(workers.c.expires_at >= bindparam("now"))
    .order_by(workers.c.name, workers.c.id)
)


class Member(NamedTuple):
    id: str
    name: str
    draining: bool
    volume: str
    declines_volumes: bool
    """It says itself that it cannot take the routes of other volumes."""


def add(tx: Tx, id: str, name: str, holder: str, expires_at: float, draining: bool, facts: dict[str, Any]) -> None:
    tx.add(
        workers,
        id=id,
        name=name,
        holder=holder,
        started_at=tx.now,
        expires_at=expires_at,
        draining=draining,
        facts=facts,
    )
    if facts.get("snapshots"):
        # A row that a scheduler of the first release has left counts as an orphan until this commits.
        tx(delete(mounts).where(mounts.c.worker_id == id))
        tx.add(mounts, worker_id=id, volume=facts["volume"])


def renew(tx: Tx, id: str, expires_at: float) -> None:
    tx(_RENEW, {"worker": id, "expires_at": expires_at})


def set_facts(tx: Tx, id: str, facts: dict[str, Any]) -> None:
    tx(update(workers).where(workers.c.id == id).values(facts=facts))


def set_draining(tx: Tx, name: str) -> Sequence[str]:
    statement = update(workers).where((workers.c.name == name) | (workers.c.id == name)).values(draining=True)
    return tx(statement.returning(workers.c.id)).scalars().all()


def _remove(tx: Tx, where: ColumnElement[bool]) -> Sequence[str]:
    gone = tx(delete(workers).where(where).returning(workers.c.id, workers.c.name)).all()
    if gone:
        tx(delete(declines).where(declines.c.worker_id.in_([worker.id for worker in gone])))
        # Also of those that a scheduler of the first release has given up.
        orphans = select(mounts.c.worker_id).where(~exists().where(workers.c.id == mounts.c.worker_id))
        tx(delete(mounts).where(mounts.c.worker_id.in_(orphans.with_for_update(skip_locked=True))))
    return [worker.name for worker in gone]


def remove_holder(tx: Tx, holder: str) -> None:
    _remove(tx, workers.c.holder == holder)


def remove_expired(tx: Tx) -> Sequence[str]:
    return _remove(tx, workers.c.expires_at < tx.now)


def any_expired(tx: Tx) -> bool:
    return bool(tx(_EXPIRED, {"now": tx.now}))


def live_rows(tx: Tx, name: str | None = None) -> Sequence[Row[*tuple[Any, ...]]]:
    """All, or those with that name or id."""
    query = select(workers).where(workers.c.expires_at >= tx.now).order_by(workers.c.name, workers.c.id)
    return tx(query.where((workers.c.name == name) | (workers.c.id == name)) if name else query).all()


def members(tx: Tx) -> list[Member]:
    """The live workers, without their facts, which take ten times as long to read."""
    return [
        Member(id, name, draining, volume or facts.get("volume", ""), volume is None)
        for id, name, draining, volume, facts in tx(_MEMBERS, {"now": tx.now})
    ]


def facts_of(tx: Tx, ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    return {row.id: row.facts for row in tx(select(workers.c.id, workers.c.facts).where(workers.c.id.in_(ids)))}


def all_take_snapshots(tx: Tx) -> bool:
    """And there is a live worker at all. A worker of the first release takes none."""
    live = select(workers.c.id).where(workers.c.expires_at >= tx.now)
    return bool(tx(select(live.exists() & ~live.where(~_LISTED).exists())).scalar())


def on_volume(tx: Tx, volume: str) -> list[Member]:
    """The live workers that mount it."""
    return [worker for worker in members(tx) if worker.volume == volume]


def lost_volume(tx: Tx, route: str | None) -> str | None:
    """The volume that a route needs, if no live worker mounts it."""
    volume = Route.parse(route or "").volume
    return volume if volume and not on_volume(tx, volume) else None
