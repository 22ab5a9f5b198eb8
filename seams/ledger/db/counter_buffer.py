"""What this process has counted and not yet added to the ledger's totals.

Totals that each transition updated itself would be one row that all of them wait for. So a process that is killed
loses its last second of counts.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from seams.domain.metrics import Measure, Series, amounts
from seams.errors import Unavailable

FLUSH_AFTER = 1.0

Count = tuple[Measure, float, tuple[str | None, ...]]
CLOSE_WITHIN = 1.0


class CounterBuffer:
    def __init__(self, store: Callable[[Mapping[Series, float]], None]) -> None:
        self._store = store
        self._lock, self._flushing = threading.Lock(), threading.Lock()
        self._unstored: defaultdict[Series, float] = defaultdict(float)
        self._timer: threading.Timer | None = None

    def count(self, measure: Measure, value: float, *labels: str | None) -> None:
        self.extend([(measure, value, labels)])

    def extend(self, counts: Iterable[Count]) -> None:
        self._keep([amount for count in counts for amount in amounts(*count)])

    def close(self) -> None:
        # A flush that outlived the ledger would leave its connection open.
        if self._flushing.acquire(timeout=CLOSE_WITHIN):
            self._flushing.release()
        with suppress(Unavailable):
            if unstored := self._take():
                self._store(unstored)

    def _keep(self, more: Iterable[tuple[Series, float]]) -> None:
        with self._lock:
            for series, amount in more:
                self._unstored[series] += amount
            if self._unstored and not self._timer:
                self._timer = threading.Timer(FLUSH_AFTER, self._flush)
                self._timer.daemon = True
                self._timer.start()

    def _take(self) -> Mapping[Series, float]:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            unstored, self._unstored, self._timer = self._unstored, defaultdict(float), None
            return unstored

    def _flush(self) -> None:
        try:
            with self._flushing:
                if unstored := self._take():
                    self._store(unstored)
        except Unavailable:
            self._keep(unstored.items())
