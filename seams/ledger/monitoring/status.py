"""The live workers, and how much work is under way."""

from sqlalchemy import func, select, text

from seams.ledger import fleet, runs
from seams.ledger.artifacts.tables import spills
from seams.ledger.db.transaction import Tx
from seams.ledger.runs.tables import runs as runs_table
from seams.records.fleet import Disk, Worker
from seams.records.routes import LaneName
from seams.records.runs import State


def live_workers(tx: Tx) -> list[Worker]:
    load = runs.load(tx)
    return [
        Worker(
            id=row.id,
            name=row.name,
            started_at=row.started_at,
            draining=row.draining,
            jobs=load.get((row.id, LaneName.JOB), 0),
            turns=load.get((row.id, LaneName.TURN), 0),
            **row.facts,
        )
        for row in fleet.live_rows(tx)
    ]


def disk(tx: Tx) -> Disk:
    pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    ledger = tx(text("SELECT pg_database_size(current_database())" if tx.postgres else pages)).scalar_one()
    return Disk(ledger=ledger, spills=tx(select(func.sum(spills.c.sealed))).scalar() or 0)


def queue_depths(tx: Tx) -> dict[str, int]:
    query = select(runs_table.c.route, func.count()).where(runs.in_state(State.QUEUED)).group_by(runs_table.c.route)
    return {row[0]: row[1] for row in tx(query)}


def open_counts(tx: Tx) -> dict[str, int]:
    def count(state: State) -> int:
        return tx(select(func.count()).where(runs.in_state(state)).select_from(runs_table)).scalar() or 0

    depths = queue_depths(tx)
    queued = sum(depths[route] for route in fleet.served(tx, set(depths)))
    waiting = count(State.WAITING) + sum(depths.values()) - queued
    return {State.WAITING: waiting, State.QUEUED: queued, State.RUNNING: count(State.RUNNING)}
