"""Workflows that are Python functions: their recorded calls, their signals, and their lives between processes."""

from seams.ledger.functions.calls import Outcome, Pending, attend, cancel, ending, history, recall, record, start
from seams.ledger.functions.children import request_of
from seams.ledger.functions.creation import apply, kept_function, retry_corrected, start_function, with_inputs
from seams.ledger.functions.signals import send_signal
from seams.ledger.functions.transitions import Progress, finish, note_progress, replay, suspend
from seams.ledger.functions.views import calls_page

__all__ = [
    "Outcome",
    "Pending",
    "Progress",
    "apply",
    "attend",
    "calls_page",
    "cancel",
    "ending",
    "finish",
    "history",
    "kept_function",
    "note_progress",
    "recall",
    "record",
    "replay",
    "request_of",
    "retry_corrected",
    "send_signal",
    "start",
    "start_function",
    "suspend",
    "with_inputs",
]
