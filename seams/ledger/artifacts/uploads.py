"""Uploads, as a kind of run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from seams.domain.previews import new_spill_id
from seams.errors import Conflict, InvalidInput
from seams.ledger import runs, waits
from seams.ledger.artifacts import files, spills
from seams.ledger.artifacts.extents import Extent, add_extents
from seams.ledger.artifacts.spills import Growth, Segment, SpillRow
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Handler, RunRow
from seams.records.base import Record
from seams.records.files import Upload
from seams.records.ids import RunId
from seams.records.runs import Kind, State
from seams.records.waits import Wait, WaitKind

UPLOAD_WITHIN = 24 * 3600


class UploadSpec(Record):
    spill: str
    """The id of the spill in which its files lie end to end."""
    bytes: int


class UploadHandler(Handler[UploadSpec]):
    """An upload is a run that runs nothing. It succeeds when all its bytes have come."""

    kind, spec_type = Kind.UPLOAD, UploadSpec

    def created(self, tx: Tx, id: str, request: Upload, delay: float = 0, **fields: Any) -> str:
        spec = UploadSpec(spill=new_spill_id(), bytes=sum(entry.bytes for entry in request.files))
        title = f"{len(request.files):,} {'entry' if len(request.files) == 1 else 'entries'}, {spec.bytes:,} bytes"
        runs.add(
            tx, run := RunRow(RunId(id), self.kind, spec.model_dump(), tx.now, State.RUNNING, title=title, **fields)
        )
        spills.grow_spill(tx, Growth(SpillRow(spec.spill, id, 1, None)))
        files.replace_files(tx, id, spec.spill, request.files)
        waits.add(tx, run, Wait(WaitKind.START, deadline=tx.now + UPLOAD_WITHIN))
        if not spec.bytes:
            runs.end(tx, run, State.SUCCEEDED)
        return id


def begin_upload(tx: Tx, upload: Upload, origin: Origin) -> RunRow:
    return runs.get(
        tx, once(tx, origin, "run", lambda id: UploadHandler().created(tx, id, upload, submitted_by=origin.by))
    )


def place_of(tx: Tx, given: str, offset: int, size: int) -> Segment | None:
    """Where a piece of an upload belongs. None if it has been received before."""
    run = runs.get(tx, given)
    if run.kind is not Kind.UPLOAD or not (spill := spills.find_spill(tx, (spec := UploadSpec(**run.spec)).spill)):
        raise InvalidInput(f"{run.id} is not an upload.")
    if offset + size <= spill.sealed:
        return None
    if run.state.final:
        raise Conflict(f"The upload {run.id} has ended as {run.state}. Begin another.")
    if offset != spill.sealed or offset + size > spec.bytes:
        raise Conflict(f"The upload has {spill.sealed} of its {spec.bytes} bytes. Send what comes next.")
    return Segment(spill.id, offset, size, spill.sealed_lines)


def add_piece(tx: Tx, given: str, offset: int, size: int, line_ends: int, extents: Sequence[Extent] = ()) -> RunRow:
    """It has been stored as those blobs, or else as a segment."""
    run = runs.lock_given(tx, given)
    if (segment := place_of(tx, run.id, offset, size)) and (spill := spills.find_spill(tx, segment.spill_id)):
        grown = replace(spill, sealed=offset + size, sealed_lines=spill.sealed_lines + line_ends)
        spills.grow_spill(tx, Growth(grown, () if extents else (segment,)))
        add_extents(tx, run.id, spill.id, extents)
        if grown.sealed == UploadSpec(**run.spec).bytes:
            runs.end(tx, run, State.SUCCEEDED)
    return run
