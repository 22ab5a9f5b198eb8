"""The snapshots that there are, and the marks that keep them."""

from dataclasses import dataclass

from sqlalchemy import bindparam, select

from seams.errors import Expired
from seams.ledger.db.compiled import Compiled, Upsert, upsert
from seams.ledger.db.transaction import Tx
from seams.ledger.snapshots.tables import marks, series, snapshots

EMPTY = "snap_empty"

BEGAN = "began"
ENDED = "ended"
HOME = "home"
"""Of a session's outside agent."""


@dataclass(frozen=True)
class SnapshotRow:
    id: str
    series: str
    root: str
    """The hash of its manifest's table of pages."""
    files: int
    bytes: int


def _marking(dialect: str) -> Upsert:
    statement = upsert(dialect, marks)
    return statement.on_conflict_do_update(
        index_elements=[marks.c.holder, marks.c.role], set_={"snapshot": statement.excluded.snapshot}
    )


_MARK = Compiled(_marking)
_MARKED = Compiled(
    select(marks.c.snapshot).where(marks.c.holder == bindparam("holder"), marks.c.role == bindparam("role"))
)
_SHARE = Compiled(
    select(series.c.id)
    .join(snapshots, snapshots.c.series == series.c.id)
    .where(snapshots.c.id == bindparam("snapshot"))
    .with_for_update(read=True, of=series)
)


def _expired(id: str) -> Expired:
    return Expired(f"The files of {id} have expired. SEAMS_RETENTION sets how long they are kept.")


def add(tx: Tx, snapshot: SnapshotRow) -> None:
    """Once its series uses all of its blobs."""
    if not tx(select(series.c.id).where(series.c.id == snapshot.series).with_for_update(read=True)).first():
        raise _expired(snapshot.series)
    tx.add(snapshots, **vars(snapshot))


def get(tx: Tx, id: str) -> SnapshotRow:
    if id == EMPTY:
        return SnapshotRow(EMPTY, "", "", 0, 0)
    if row := tx(select(snapshots).where(snapshots.c.id == id)).first():
        return SnapshotRow(**row._mapping)
    raise _expired(id)


def mark(tx: Tx, holder: str, role: str, snapshot: str) -> None:
    """It replaces the holder's mark of that role. The lock on the series keeps retention from taking it meanwhile."""
    if snapshot != EMPTY and not tx(_SHARE, {"snapshot": snapshot}):
        raise _expired(snapshot)
    tx(_MARK, {"holder": holder, "role": role, "snapshot": snapshot})


def marked(tx: Tx, holder: str, role: str) -> str | None:
    snapshot: str | None = tx(_MARKED, {"holder": holder, "role": role}).scalar()
    return snapshot
