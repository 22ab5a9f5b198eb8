"""Waits: the one way in which a run waits, for a key of some kind and until a deadline."""

from seams.ledger.waits.queries import (
    WOKEN,
    add,
    add_each,
    clear,
    clear_holding,
    count_by_key,
    due_runs,
    holding,
    next_deadline,
    next_key,
    take_due,
    wake,
    wake_first,
    wake_run,
)

__all__ = [
    "WOKEN",
    "add",
    "add_each",
    "clear",
    "clear_holding",
    "count_by_key",
    "due_runs",
    "holding",
    "next_deadline",
    "next_key",
    "take_due",
    "wake",
    "wake_first",
    "wake_run",
]
