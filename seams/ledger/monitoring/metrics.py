"""The fleet's state and totals, as Prometheus metrics."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString
from sqlalchemy import func, select

from seams.domain.metrics import MEASURES, SECONDS, Measure, Series
from seams.ledger import fleet, runs
from seams.ledger.db.transaction import Tx
from seams.ledger.monitoring import counters, status
from seams.ledger.runs.tables import runs as runs_table
from seams.records.routes import PLAIN_JOBS, LaneName, Route
from seams.records.runs import State


def metrics(tx: Tx) -> list[Metric]:
    totals = counters.totals(tx)
    return [*_queues(tx), _waiting(tx), *_fleet(tx), *(_family(measure, totals) for measure in MEASURES)]


def _queues(tx: Tx) -> Iterator[Metric]:
    labels = ["kind", "route"]
    depth = GaugeMetricFamily("seams_queue_depth", "Runs that wait only for a slot.", labels=labels)
    age = GaugeMetricFamily("seams_queue_age_seconds", "Since the oldest of them was created.", labels=labels)
    served = GaugeMetricFamily("seams_queue_served", "1 if some live worker can claim the route.", labels=labels)
    query = select(runs_table.c.route, func.count(), func.min(runs_table.c.created_at)).where(
        runs.in_state(State.QUEUED)
    )
    queues = {row[0]: (row[1], tx.now - row[2]) for row in tx(query.group_by(runs_table.c.route))}
    # An empty queue is a zero and not a gap, at least for the route that every worker serves.
    queues.setdefault(PLAIN_JOBS, (0, 0))
    claimable = fleet.served(tx, set(queues))
    for route, (count, oldest) in queues.items():
        for family, value in ((depth, count), (age, oldest), (served, route in claimable)):
            family.add_metric([Route.parse(route).capacity.lane, route], value)
    yield from (depth, age, served)


def _waiting(tx: Tx) -> Metric:
    family = GaugeMetricFamily("seams_runs_waiting", "Runs that wait, and hold no slot.", labels=["kind", "reason"])
    query = select(runs_table.c.kind, runs_table.c.reason, func.count()).where(runs.shown_as(State.WAITING))
    for kind, reason, count in tx(query.group_by(runs_table.c.kind, runs_table.c.reason)):
        family.add_metric([kind, reason or ""], count)
    return family


def _fleet(tx: Tx) -> Iterator[Metric]:
    live, labels = status.live_workers(tx), ["worker", "worker_id", "kind"]
    slots = GaugeMetricFamily("seams_slots", "A worker's slots. One that drains has none.", labels=labels)
    busy = GaugeMetricFamily("seams_slots_busy", "The runs that a worker has.", labels=labels)
    for worker in live:
        for kind, size, used in (
            (LaneName.JOB, worker.job_slots, worker.jobs),
            (LaneName.TURN, worker.turn_slots, worker.turns),
        ):
            slots.add_metric([worker.name, worker.id, kind], 0 if worker.draining else size)
            busy.add_metric([worker.name, worker.id, kind], used)
    yield from (slots, busy, GaugeMetricFamily("seams_workers", "Live workers.", len(live)))
    yield GaugeMetricFamily("seams_schedulers", "Live schedulers.", fleet.count_schedulers(tx))


def _family(measure: Measure, totals: Mapping[Series, float]) -> Metric:
    found: defaultdict[tuple[str, ...], dict[str, float]] = defaultdict(dict)
    for series, total in totals.items():
        if series.measure == measure.name:
            found[series.labels][series.bucket] = total
    if not measure.timed:
        counter = CounterMetricFamily(measure.name, measure.help, labels=measure.labels)
        for labels, parts in found.items():
            counter.add_metric(labels, parts[""])
        return counter
    histogram = HistogramMetricFamily(measure.name, measure.help, labels=measure.labels)
    for labels, parts in found.items():
        counts = accumulate(parts.get(str(bound), 0) for bound in SECONDS)
        histogram.add_metric(labels, list(zip(map(floatToGoString, SECONDS), counts, strict=True)), parts[""])
    return histogram
