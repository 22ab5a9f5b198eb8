"""The console's overview. Nothing here reads more than a bounded number of rows."""

from collections import Counter
from math import ceil

from sqlalchemy import ColumnElement, func, select

from seams.ledger import fleet, runs
from seams.ledger.db.transaction import Tx
from seams.ledger.monitoring import samples
from seams.ledger.runs import in_state
from seams.ledger.runs.tables import runs as runs_table
from seams.records.runs import Reason, State
from seams.records.stats import Point, Stats

POINTS = 60
CAP = 10_000


def _count(tx: Tx, *where: ColumnElement[bool]) -> int:
    return (
        tx(select(func.count()).select_from(select(runs_table.c.state).where(*where).limit(CAP).subquery())).scalar()
        or 0
    )


def _points(tx: Tx, step: int, open_now: dict[State, int]) -> list[Point]:
    """From the samples, and from the runs themselves for the time that no sample covers yet."""
    start, counted = (int(tx.now) // step - POINTS + 1) * step, samples.counted_until(tx)
    counts: list[Counter[str]] = [Counter() for _ in range(POINTS)]
    for number, state, total, peak in samples.by_step(tx, start, counted, step):
        if number < POINTS and state in Point.model_fields:
            counts[number][state] = int(total if State(state).final else peak)
    for second, state, total in samples.uncounted(tx, max(start, counted)):
        if state in Point.model_fields:
            counts[min(POINTS - 1, (second - start) // step)][state] += total
    for recent in counts[(samples.span_of(tx.now - 1.5 * samples.SAMPLE_EVERY) - start) // step :]:
        recent |= Counter({state.value: count for state, count in open_now.items()})
    return [Point.model_validate({"time": start + number * step, **each}) for number, each in enumerate(counts)]


def stats(tx: Tx, seconds: float) -> Stats:
    step = ceil(min(seconds, samples.KEPT) / POINTS / samples.SAMPLE_EVERY) * samples.SAMPLE_EVERY
    reasons = select(runs_table.c.reason).where(runs.shown_as(State.WAITING)).limit(CAP).subquery()
    counted = tx(select(reasons.c.reason, func.count()).group_by(reasons.c.reason))
    waiting = Counter({reason or Reason.DEPENDENCY: count for reason, count in counted})
    routes = set(runs.queued_routes(tx))
    served = fleet.served(tx, routes)
    queued, stranded = (
        _count(tx, in_state(State.QUEUED), runs_table.c.route.in_(each)) if each else 0
        for each in (served, routes - served)
    )
    waiting += Counter({Reason.NO_WORKER: stranded})
    running = _count(tx, runs.shown_as(State.RUNNING))
    points = _points(tx, step, {State.RUNNING: running, State.QUEUED: queued, State.WAITING: waiting.total()})
    return Stats(step=step, points=points, running=running, queued=queued, waiting=waiting, cap=CAP)
