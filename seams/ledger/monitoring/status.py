"""The live workers, and how much work is under way."""

from typing import Any

from sqlalchemy import Select, func, literal, null, select, text, union_all

from seams.ledger import fleet, runs
from seams.ledger.artifacts.tables import extents, spills
from seams.ledger.db.transaction import Tx
from seams.ledger.runs.tables import runs as runs_table
from seams.ledger.snapshots.tables import blobs
from seams.records.fleet import Disk, Worker
from seams.records.routes import LaneName
from seams.records.runs import State


def _failed(plugins: list[dict[str, Any]]) -> list[dict[str, Any]]:
    within = [found for each in plugins if each.get("children") for found in _failed(each["children"])]
    return [each | {"children": []} for each in plugins if each["status"] == "failed"] + within


def _brief(facts: dict[str, Any]) -> dict[str, Any]:
    agents = [agent | {"tools": []} for agent in facts.get("agents", ())]
    return facts | {"plugins": _failed(facts.get("plugins", [])), "agents": agents}


def live_workers(tx: Tx, name: str | None = None, brief: bool = False) -> list[Worker]:
    load = runs.load(tx)
    return [
        Worker(
            id=row.id,
            name=row.name,
            started_at=row.started_at,
            draining=row.draining,
            jobs=load.get((row.id, LaneName.JOB), 0),
            turns=load.get((row.id, LaneName.TURN), 0),
            **(_brief(row.facts) if brief else row.facts),
        )
        for row in fleet.live_rows(tx, name)
    ]


def disk(tx: Tx) -> Disk:
    pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    ledger = tx(text("SELECT pg_database_size(current_database())" if tx.postgres else pages)).scalar_one()
    sealed, served, packed = (
        tx(select(func.sum(each))).scalar() or 0 for each in (spills.c.sealed, extents.c.size, blobs.c.size)
    )
    return Disk(ledger=ledger, spills=max(0, sealed - served) + packed)


def open_counts(tx: Tx) -> dict[str, int]:
    """In one statement, since a run that moved between two would be counted twice or not at all."""

    def count(state: State) -> Select[str, Any, int]:
        route = runs_table.c.route if state is State.QUEUED else null()
        query = select(literal(state.value), route, func.count()).select_from(runs_table).where(runs.shown_as(state))
        return query.group_by(route) if state is State.QUEUED else query

    counts: dict[str, int] = dict.fromkeys((State.WAITING, State.QUEUED, State.RUNNING), 0)
    rows = tx(union_all(count(State.QUEUED), count(State.WAITING), count(State.RUNNING))).all()
    served = fleet.served(tx, {route for _, route, _ in rows if route})
    for state, route, number in rows:
        counts[state if route is None or route in served else State.WAITING] += number
    return counts
