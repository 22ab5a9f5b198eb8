"""The files that runs keep: where in a spill each one's bytes are."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import delete, insert, select

from seams.domain.previews import locator_of
from seams.ledger import runs, snapshots
from seams.ledger.artifacts import spills
from seams.ledger.artifacts.extents import Extent, add_extents
from seams.ledger.artifacts.spills import Growth, SpillRow
from seams.ledger.artifacts.tables import files
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Claim
from seams.records.base import Page
from seams.records.files import Entry, KeptFile

_UNCOUNTED = 2**62
"""As a number of lines, it makes a reader look for any line from the start."""


def replace_files(tx: Tx, run_id: str, spill_id: str, entries: Sequence[Entry]) -> None:
    tx(delete(files).where(files.c.run_id == run_id))
    rows, start = [], 0
    for position, entry in enumerate(entries):
        rows.append(dict(entry) | {"run_id": run_id, "position": position, "spill_id": spill_id, "start": start})
        start += entry.bytes
    if rows:
        tx(insert(files), rows)


def page_of_files(tx: Tx, run_id: str, limit: int, first: int = 0) -> Page[KeptFile]:
    """In the order of their bytes."""
    query = select(files).where(files.c.run_id == run_id, files.c.position >= first).order_by(files.c.position)
    rows = tx(query.limit(limit + 1)).all()
    items = [
        KeptFile(
            **{name: row._mapping[name] for name in Entry.model_fields},
            locator=f"{locator_of(row.spill_id)}-{row.start}-{row.bytes}" if row.type == "file" else None,
        )
        for row in rows[:limit]
    ]
    return Page[KeptFile](items=items, cursor=str(rows[limit].position) if len(rows) > limit else None)


def spill_of(tx: Tx, run_id: str) -> str | None:
    id: str | None = tx(select(files.c.spill_id).where(files.c.run_id == run_id).limit(1)).scalar()
    return id


def entries_of(tx: Tx, run_id: str) -> list[Entry]:
    query = select(*files.c[*Entry.model_fields]).where(files.c.run_id == run_id).order_by(files.c.position)
    return [Entry.parse(dict(row)) for row in tx(query).mappings()]


def files_between(tx: Tx, run_id: str, start: int, end: int) -> list[tuple[int, int]]:
    """The start and the size of those that have bytes in that range of their spill."""
    within = files.c.run_id == run_id, files.c.start < end, files.c.start + files.c.bytes > start
    return [(row.start, row.bytes) for row in tx(select(files.c.start, files.c.bytes).where(*within))]


def role_of(spill_id: str) -> str:
    """Of the mark on a run's kept files. It names the spill, since a later attempt's worker may leave no mark."""
    return f"saved {spill_id}"


def keep_files(
    tx: Tx, held: Claim, spill: SpillRow, entries: Sequence[Entry], snapshot: str, extents: Sequence[Extent]
) -> None:
    """They replace an earlier attempt's. Without `extents`, their bytes are in the spill itself already."""
    runs.fence(tx, held)
    if size := sum(each.size for each in extents):
        spills.grow_spill(tx, Growth(replace(spill, sealed=size, sealed_lines=_UNCOUNTED)))
        add_extents(tx, held.run_id, spill.id, extents)
    elif not any(entry.bytes for entry in entries):
        spills.grow_spill(tx, Growth(spill))
    replace_files(tx, held.run_id, spill.id, entries)
    snapshots.mark(tx, held.run_id, role_of(spill.id), snapshot)
