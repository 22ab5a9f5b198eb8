"""The index of what lies in the spill store: output, saved files and uploads."""

from seams.ledger.artifacts.extents import Extent, all_read_snapshots, extents_from, serve_snapshots
from seams.ledger.artifacts.files import entries_of, files_between, keep_files, page_of_files, role_of
from seams.ledger.artifacts.spills import (
    Growth,
    Segment,
    SpillRow,
    add_images,
    discard_unless_added,
    find_spill,
    forget_garbage,
    grow_spill,
    output_of_attempt,
    record_output,
    remove_spills,
    segment_before_line_end,
    segments_from,
    some_garbage,
)
from seams.ledger.artifacts.uploads import add_piece, begin_upload, place_of
from seams.ledger.artifacts.views import keepers, kept_snapshot, list_files

__all__ = [
    "Extent",
    "Growth",
    "Segment",
    "SpillRow",
    "add_images",
    "add_piece",
    "all_read_snapshots",
    "begin_upload",
    "discard_unless_added",
    "entries_of",
    "extents_from",
    "files_between",
    "find_spill",
    "forget_garbage",
    "grow_spill",
    "keep_files",
    "keepers",
    "kept_snapshot",
    "list_files",
    "output_of_attempt",
    "page_of_files",
    "place_of",
    "record_output",
    "remove_spills",
    "role_of",
    "segment_before_line_end",
    "segments_from",
    "serve_snapshots",
    "some_garbage",
]
