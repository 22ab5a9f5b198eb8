"""Counters, samples and counts, for metrics, `seams status` and the console's overview."""

from seams.ledger.monitoring.counters import add_to_counters
from seams.ledger.monitoring.overview import stats
from seams.ledger.monitoring.samples import SAMPLE_EVERY, add_sample, count_ended, counted_until, next_to_count, span_of
from seams.ledger.monitoring.status import disk, live_workers, open_counts

__all__ = [
    "SAMPLE_EVERY",
    "add_sample",
    "add_to_counters",
    "count_ended",
    "counted_until",
    "disk",
    "live_workers",
    "next_to_count",
    "open_counts",
    "span_of",
    "stats",
]
