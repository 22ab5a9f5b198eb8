"""Which workers may claim a route. Each says which routes it cannot, and one that has not answered yet counts."""

from sqlalchemy import Text, bindparam, cast, delete, exists, select

from seams.ledger.db.compiled import Compiled
from seams.ledger.db.transaction import Tx
from seams.ledger.fleet.tables import declines, mounts, workers
from seams.ledger.fleet.workers import Member, members
from seams.records.routes import Route

MAX_WITNESSES = 10_000

_ROUTE, _VOLUME = cast(bindparam("route"), Text), cast(bindparam("volume"), Text)
_ABLE = select(_ROUTE.label("route"), workers.c.id).where(
    workers.c.expires_at >= bindparam("now"),
    ~workers.c.draining,
    ~exists().where(declines.c.worker_id == workers.c.id, declines.c.route == _ROUTE),
    ~exists().where(mounts.c.worker_id == workers.c.id, mounts.c.volume != _VOLUME),
)
_THAT_ONE, _ANY = Compiled(_ABLE.where(workers.c.id == bindparam("worker"))), Compiled(_ABLE.limit(1))
_SAID = Compiled(select(declines.c.route, declines.c.reasons).where(declines.c.worker_id == bindparam("worker")))

_witnesses: dict[str, str] = {}
"""By route, the worker that last proved to serve it. Asking after that one first costs the same in any fleet."""


def served(tx: Tx, routes: set[str]) -> set[str]:
    """Those of the routes that some live worker may claim."""
    unknown = routes - tx.served.keys()
    for statement in (_THAT_ONE, _ANY):
        asked = [
            {"route": route, "volume": Route.parse(route).volume, "now": tx.now, "worker": _witnesses.get(route)}
            for route in unknown
            if statement is _ANY or route in _witnesses
        ]
        for route, worker in tx(statement, asked) if asked else ():
            if len(_witnesses) >= MAX_WITNESSES:
                _witnesses.clear()
            _witnesses[route], tx.served[route] = worker, True
            unknown.remove(route)
    tx.served |= dict.fromkeys(unknown, False)
    return {route for route in routes if tx.served[route]}


def set_declines(tx: Tx, id: str, reasons: dict[str, list[str]]) -> None:
    """It writes only what differs, since a whole fleet calls it at once for each new route."""
    said = {row.route: row.reasons for row in tx(_SAID, {"worker": id})}
    if stale := [route for route, why in said.items() if reasons.get(route) != why]:
        tx(delete(declines).where(declines.c.worker_id == id, declines.c.route.in_(stale)))
    if fresh := [route for route, why in reasons.items() if said.get(route) != why]:
        tx(declines.insert(), [{"worker_id": id, "route": route, "reasons": reasons[route]} for route in fresh])


def objections(tx: Tx, route: str) -> dict[Member, list[str]]:
    """Why each live worker would not claim it. The list is empty for one that would."""
    rows = tx(select(declines.c.worker_id, declines.c.reasons).where(declines.c.route == route))
    said, volume = {row.worker_id: row.reasons for row in rows}, Route.parse(route).volume

    def of(worker: Member) -> list[str]:
        if worker.draining:
            return ["it is draining"]
        if volume not in (None, worker.volume) and not worker.declines_volumes:
            return [f"it mounts the volume '{worker.volume}', not '{volume}'"]
        return list(said.get(worker.id, ()))

    return {worker: of(worker) for worker in members(tx)}
