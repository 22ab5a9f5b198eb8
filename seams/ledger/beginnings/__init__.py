"""What folders begin as: a clone, or a copy of what another run left. A session's is kept for all its turns."""

from seams.ledger.beginnings.folders import BeginningRow, copy, find, finish, for_turn, plan
from seams.ledger.beginnings.spans import Source, left_by, record_end, record_start, span_of_folder, span_of_run

__all__ = [
    "BeginningRow",
    "Source",
    "copy",
    "find",
    "finish",
    "for_turn",
    "left_by",
    "plan",
    "record_end",
    "record_start",
    "span_of_folder",
    "span_of_run",
]
