"""Sets: making the workflows, schedules and limits match what a folder declares."""

from seams.ledger.sets.transitions import apply_set, remove_limit

__all__ = ["apply_set", "remove_limit"]
