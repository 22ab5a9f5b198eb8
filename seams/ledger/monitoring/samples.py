"""Counts of runs, taken every few seconds, so that a chart costs the same however many runs there are. 0 has no row."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import BigInteger, Row, cast, delete, func, select

from seams.ledger.db.transaction import Tx
from seams.ledger.monitoring.tables import samples
from seams.ledger.runs.tables import runs

SAMPLE_EVERY = 10
KEPT = 7 * 86400
MAX_UNCOUNTED = 50_000


def counted_until(tx: Tx) -> int:
    """Where the latest sample ends. Every run that ended before that has been counted."""
    latest = tx(select(func.max(samples.c.time)).where(samples.c.time <= tx.now)).scalar()
    return max(span_of(tx.now - KEPT), latest + SAMPLE_EVERY if latest else 0)


def span_of(time: float) -> int:
    return int(time) // SAMPLE_EVERY * SAMPLE_EVERY


def next_to_count(tx: Tx, start: int, latest: int) -> int:
    """The first span from `start` on in which a run ended, or else `latest`."""
    first = tx(select(func.min(runs.c.finished_at)).where(runs.c.finished_at >= start)).scalar()
    return max(start, min(latest, span_of(first) if first else latest))


def count_ended(tx: Tx, start: int) -> dict[str, int]:
    within = (runs.c.finished_at >= start, runs.c.finished_at < start + SAMPLE_EVERY)
    query = select(runs.c.state, func.count()).where(*within).group_by(runs.c.state)
    return {row[0]: row[1] for row in tx(query)}


def add_sample(tx: Tx, time: int, counts: Mapping[str, int]) -> None:
    """Of several schedulers, the first wins."""
    rows = [{"time": time, "state": state, "runs": counts[state]} for state in sorted(counts)]
    tx(tx.insert(samples).on_conflict_do_nothing(), rows)
    tx(delete(samples).where(samples.c.time < time - KEPT))


def by_step(tx: Tx, start: int, end: int, step: int) -> Sequence[Row[*tuple[Any, ...]]]:
    """The step's number, the state, and the sum and the peak of its samples."""
    number = ((samples.c.time - start) // step).label("number")
    query = select(number, samples.c.state, func.sum(samples.c.runs), func.max(samples.c.runs))
    return tx(query.where(samples.c.time >= start, samples.c.time < end).group_by("number", samples.c.state)).all()


def uncounted(tx: Tx, start: int) -> Sequence[Row[*tuple[Any, ...]]]:
    """The second, the state and the number of the runs that have ended since `start`."""
    ended = select(runs.c.finished_at, runs.c.state).where(runs.c.finished_at >= start).limit(MAX_UNCOUNTED).subquery()
    second = cast(func.floor(ended.c.finished_at) if tx.postgres else ended.c.finished_at, BigInteger).label("second")
    return tx(select(second, ended.c.state, func.count()).group_by("second", ended.c.state)).all()
