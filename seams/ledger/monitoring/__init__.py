"""Counters, samples and counts, for metrics, `seams status` and the console's overview."""

from seams.ledger.monitoring.counters import add_to_counters
from seams.ledger.monitoring.overview import stats
from seams.ledger.monitoring.samples import SAMPLE_EVERY, add_sample, count_ended
from seams.ledger.monitoring.status import disk, live_workers, open_counts

__all__ = [
    "SAMPLE_EVERY",
    "add_sample",
    "add_to_counters",
    "count_ended",
    "disk",
    "live_workers",
    "open_counts",
    "stats",
]
