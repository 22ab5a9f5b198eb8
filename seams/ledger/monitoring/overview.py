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


def _points(tx: Tx, step: int) -> list[Point]:
    # The last step is that of the latest sample that can have been taken.
    start = (int(tx.now - 1.5 * samples.SAMPLE_EVERY) // step - POINTS + 1) * step
    points = [Point(time=start + number * step) for number in range(POINTS)]
    for number, state, total, peak in samples.by_step(tx, start, step):
        if number < POINTS and state in Point.model_fields:
            setattr(points[number], state, int(total if State(state).final else peak))
    return points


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
    return Stats(step=step, points=_points(tx, step), running=running, queued=queued, waiting=waiting, cap=CAP)
