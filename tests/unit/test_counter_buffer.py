"""Counts that are on their way to the ledger as it is closed."""

import threading
import time

from seams.domain.metrics import LOST
from seams.ledger.db import counter_buffer


def test_closing_waits_for_a_flush_that_is_under_way(monkeypatch):
    monkeypatch.setattr(counter_buffer, "FLUSH_AFTER", 0)
    monkeypatch.setattr(counter_buffer, "CLOSE_WITHIN", 60)
    began, stored = threading.Event(), []

    def store(counts):
        began.set()
        time.sleep(0.1)
        stored.extend(counts.values())

    buffer = counter_buffer.CounterBuffer(store)
    buffer.count(LOST, 1, "job")
    assert began.wait(60)
    buffer.close()
    assert stored == [1]
