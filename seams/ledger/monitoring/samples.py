"""Counts of runs, taken every few seconds, so that a chart costs the same however many runs there are. 0 has no row."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Row, delete, func, select

from seams.ledger.db.transaction import Tx
from seams.ledger.monitoring.tables import samples
from seams.ledger.runs.tables import runs

SAMPLE_EVERY = 10
KEPT = 7 * 86400


def count_ended(tx: Tx, start: int) -> dict[str, int]:
    within = (runs.c.finished_at >= start, runs.c.finished_at < start + SAMPLE_EVERY)
    query = select(runs.c.state, func.count()).where(*within).group_by(runs.c.state)
    return {row[0]: row[1] for row in tx(query)}


def add_sample(tx: Tx, time: int, counts: Mapping[str, int]) -> None:
    """Of several schedulers, the first wins."""
    rows = [{"time": time, "state": state, "runs": counts[state]} for state in sorted(counts)]
    tx(tx.insert(samples).on_conflict_do_nothing(), rows)
    tx(delete(samples).where(samples.c.time < time - KEPT))


def by_step(tx: Tx, start: int, step: int) -> Sequence[Row[*tuple[Any, ...]]]:
    """The step's number, the state, and the sum and the peak of its samples."""
    number = ((samples.c.time - start) // step).label("number")
    query = select(number, samples.c.state, func.sum(samples.c.runs), func.max(samples.c.runs))
    return tx(query.where(samples.c.time >= start).group_by("number", samples.c.state)).all()
