"""Keeping files: those that a run saves, and those that a user uploads. An upload is a run that runs nothing."""

from collections.abc import Sequence
from dataclasses import replace

from seams.errors import Conflict, InvalidInput
from seams.ledger.tables import files, runs, spills, waits
from seams.ledger.tables.requests import Origin, once
from seams.ledger.tables.runs import RunRow
from seams.ledger.tables.spills import Growth, Segment, SpillRow
from seams.ledger.transitions import lifecycle
from seams.ledger.transitions.lifecycle import Claim
from seams.ledger.tx import Tx
from seams.records.files import Entry, Upload
from seams.records.ids import RunId
from seams.records.previews import new_spill_id
from seams.records.runs import Kind, State
from seams.records.waits import Wait, WaitKind

UPLOAD_WITHIN = 24 * 3600


def keep_files(tx: Tx, held: Claim, spill: SpillRow, entries: Sequence[Entry]) -> None:
    """The list, once the bytes are in `spill`. It replaces an earlier attempt's."""
    lifecycle.fence(tx, held)
    if not any(entry.bytes for entry in entries):
        spills.grow(tx, Growth(spill))
    files.replace(tx, held.run_id, spill.id, entries)


def begin_upload(tx: Tx, upload: Upload, origin: Origin) -> RunRow:
    def create(id: str) -> str:
        spill, size = SpillRow(new_spill_id(), id, 1, None), sum(entry.bytes for entry in upload.files)
        title = f"{len(upload.files):,} entries, {size:,} bytes"
        spec = {"spill": spill.id, "bytes": size}
        run = RunRow(RunId(id), Kind.UPLOAD, spec, tx.now, State.RUNNING, title=title, submitted_by=origin.by)
        runs.add(tx, run)
        spills.grow(tx, Growth(spill))
        files.replace(tx, id, spill.id, upload.files)
        waits.add(tx, run, Wait(WaitKind.START, deadline=tx.now + UPLOAD_WITHIN))
        if not size:
            lifecycle.end(tx, run, State.SUCCEEDED)
        return id

    return runs.get(tx, once(tx, origin, "run", create))


def place_of(tx: Tx, given: str, offset: int, size: int) -> Segment | None:
    """Where a piece of an upload belongs. None if it has been received before."""
    run = runs.get(tx, given)
    if run.kind is not Kind.UPLOAD or not (spill := spills.find(tx, run.spec["spill"])):
        raise InvalidInput(f"{run.id} is not an upload.")
    if offset + size <= spill.sealed:
        return None
    if run.state.final:
        raise Conflict(f"The upload {run.id} has ended as {run.state}. Begin another.")
    if offset != spill.sealed or offset + size > run.spec["bytes"]:
        raise Conflict(f"The upload has {spill.sealed} of its {run.spec['bytes']} bytes. Send what comes next.")
    return Segment(spill.id, offset, size, spill.sealed_lines)


def add_piece(tx: Tx, given: str, offset: int, size: int, line_ends: int) -> RunRow:
    run = lifecycle.lock(tx, given)
    if (segment := place_of(tx, run.id, offset, size)) and (spill := spills.find(tx, segment.spill_id)):
        grown = replace(spill, sealed=offset + size, sealed_lines=spill.sealed_lines + line_ends)
        spills.grow(tx, Growth(grown, (segment,)))
        if grown.sealed == run.spec["bytes"]:
            lifecycle.end(tx, run, State.SUCCEEDED)
    return run
