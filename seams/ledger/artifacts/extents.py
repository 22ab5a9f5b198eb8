"""Kept files lie in a snapshot, and are served as one spill, end to end. Its extents say which blobs that takes."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select

from seams.ledger import fleet
from seams.ledger.artifacts.tables import extents
from seams.ledger.db.facts import establish, fact
from seams.ledger.db.transaction import Tx

_SERVED = "an API serves snapshots"


class Extent(NamedTuple):
    start: int
    size: int
    hash: str
    """Of the blob that holds it."""


def add_extents(tx: Tx, series: str, spill_id: str, new: Sequence[Extent]) -> None:
    if rows := [each._asdict() | {"series": series, "spill_id": spill_id} for each in new]:
        tx(tx.insert(extents).on_conflict_do_nothing(), rows)


def extents_from(tx: Tx, spill_id: str, offset: int, end: int, limit: int | None = None) -> list[Extent]:
    """In order, beginning with the one that holds the byte at `offset`, and for as long as they leave no gap."""
    mine, start = extents.c.spill_id == spill_id, extents.c.start
    first = select(start).where(mine, start <= offset).order_by(start.desc()).limit(1).correlate(None)
    query = select(*extents.c["start", "size", "hash"]).where(mine, start >= first.scalar_subquery(), start < end)
    found = []
    for each in (Extent(*row) for row in tx(query.order_by(start).limit(limit)).all()):
        if not each.start <= offset < each.start + each.size:
            break
        found.append(each)
        offset = each.start + each.size
    return found


def serve_snapshots(tx: Tx) -> None:
    establish(tx, _SERVED, "yes")


def all_read_snapshots(tx: Tx) -> bool:
    """If not, kept files are also needed in segments, which is all that the first release reads."""
    return bool(fleet.all_take_snapshots(tx) and fact(tx, _SERVED))
