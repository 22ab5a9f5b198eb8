"""Live workers, and the routes that they decline."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, bindparam, delete, exists, select, update

from seams.ledger.db.compiled import Compiled
from seams.ledger.db.transaction import Tx
from seams.ledger.fleet.tables import declines, workers
from seams.records.routes import ADRIFT, Route

_SERVING = Compiled(
    select(workers.c.id)
    .where(workers.c.expires_at >= bindparam("now"), ~workers.c.draining)
    .where(~exists().where(declines.c.worker_id == workers.c.id, declines.c.route == bindparam("route")))
    .limit(1)
)
# What an idle service runs every second or two.
_RENEW = Compiled(update(workers).where(workers.c.id == bindparam("worker")))
_DRAINING = Compiled(select(workers.c.draining).where(workers.c.id == bindparam("worker")))
_EXPIRED = Compiled(select(workers.c.id).where(workers.c.expires_at < bindparam("now")).limit(1))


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


def renew(tx: Tx, id: str, expires_at: float) -> None:
    tx(_RENEW, {"worker": id, "expires_at": expires_at})


def is_draining(tx: Tx, id: str) -> bool | None:
    """None if the worker has not joined, or has been given up."""
    draining: bool | None = tx(_DRAINING, {"worker": id}).scalar()
    return draining


def set_facts(tx: Tx, id: str, facts: dict[str, Any]) -> None:
    tx(update(workers).where(workers.c.id == id).values(facts=facts))


def set_draining(tx: Tx, name: str) -> Sequence[str]:
    statement = update(workers).where((workers.c.name == name) | (workers.c.id == name)).values(draining=True)
    return tx(statement.returning(workers.c.id)).scalars().all()


def _remove(tx: Tx, where: ColumnElement[bool]) -> Sequence[str]:
    gone = tx(delete(workers).where(where).returning(workers.c.id, workers.c.name)).all()
    tx(delete(declines).where(declines.c.worker_id.in_([worker.id for worker in gone])))
    return [worker.name for worker in gone]


def remove_holder(tx: Tx, holder: str) -> None:
    _remove(tx, workers.c.holder == holder)


def remove_expired(tx: Tx) -> Sequence[str]:
    return _remove(tx, workers.c.expires_at < tx.now)


def any_expired(tx: Tx) -> bool:
    return bool(tx(_EXPIRED, {"now": tx.now}))


def live_rows(tx: Tx) -> Sequence[Row[*tuple[Any, ...]]]:
    return tx(select(workers).where(workers.c.expires_at >= tx.now).order_by(workers.c.name, workers.c.id)).all()


def on_volume(tx: Tx, volume: str) -> list[Row[*tuple[Any, ...]]]:
    """The live workers that mount it."""
    return [worker for worker in live_rows(tx) if worker.facts.get("volume") == volume]


def lost_volume(tx: Tx, route: str | None) -> str | None:
    """The volume that a route needs, if no live worker mounts it."""
    volume = Route.parse(route or "").affinity.volume
    return volume if volume and volume != ADRIFT and not on_volume(tx, volume) else None


def set_declines(tx: Tx, id: str, reasons: dict[str, list[str]]) -> None:
    tx(delete(declines).where(declines.c.worker_id == id))
    if reasons:
        tx(declines.insert(), [{"worker_id": id, "route": route, "reasons": why} for route, why in reasons.items()])


def declined(tx: Tx, route: str) -> dict[str, list[str]]:
    return {row.worker_id: row.reasons for row in tx(select(declines).where(declines.c.route == route))}


def served(tx: Tx, routes: set[str]) -> set[str]:
    """Those of the routes that some live worker may claim. One that has not answered yet counts."""
    if len(routes) <= 1:
        for route in routes - tx.served.keys():
            tx.served[route] = bool(tx(_SERVING, {"route": route, "now": tx.now}))
        return {route for route in routes if tx.served[route]}
    query = (
        select(workers.c.id, declines.c.route)
        .outerjoin(declines, (declines.c.worker_id == workers.c.id) & declines.c.route.in_(routes))
        .where(workers.c.expires_at >= tx.now, ~workers.c.draining)
    )
    answers = {(row.id, row.route) for row in tx(query)}
    able = {id for id, _ in answers}
    return {route for route in routes if any((id, route) not in answers for id in able)}
