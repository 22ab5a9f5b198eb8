"""The files that runs keep: where in a spill each one's bytes are."""

from collections.abc import Sequence

from sqlalchemy import delete, insert, select

from seams.domain.previews import locator_of
from seams.ledger import runs
from seams.ledger.artifacts import spills
from seams.ledger.artifacts.spills import Growth, SpillRow
from seams.ledger.artifacts.tables import files
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Claim
from seams.records.base import Page
from seams.records.files import Entry, KeptFile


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


def keep_files(tx: Tx, held: Claim, spill: SpillRow, entries: Sequence[Entry]) -> None:
    """The list, once the bytes are in `spill`. It replaces an earlier attempt's."""
    runs.fence(tx, held)
    if not any(entry.bytes for entry in entries):
        spills.grow_spill(tx, Growth(spill))
    replace_files(tx, held.run_id, spill.id, entries)
