"""A session's own folder: its last snapshot, and which snapshot it was at when.

Subagents, forks and jobs may share the folder, so its snapshots make one sequence. They are ordered by when their scan
began, since a later scan has seen all that an earlier one was taken for.
"""

import re
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, bindparam, insert, literal, select, update

from seams.ledger.db.compiled import Compiled
from seams.ledger.db.transaction import Tx
from seams.ledger.snapshots.marks import EMPTY, ENDED, mark
from seams.ledger.snapshots.tables import folders, marks

_OWN = re.compile(r"ses_[a-z2-7]{16}")
_NAMED = select(folders).where(folders.c.name == bindparam("folder"))
_FIND, _LOCK = Compiled(_NAMED), Compiled(_NAMED.with_for_update())
_CHANGE = Compiled(update(folders).where(folders.c.name == bindparam("folder")))


@dataclass(frozen=True)
class FolderRow:
    name: str
    snapshot: str
    seen_at: float
    """When the scan began that last found it at `snapshot`, or found it `unkept`."""
    left_volume: str | None = None
    """While it is adrift: the volume whose copy is still the latest."""
    moved: bool = False
    """It has been restored on a volume, and what no snapshot holds has not been brought back since."""
    unkept: str | None = None
    """Why it has changed in ways that no snapshot holds."""
    delay: str | None = None
    """The failure of the spill store that its runs wait out."""


@dataclass(frozen=True)
class Sighting:
    """What a worker found in a folder. It has either a snapshot, or the reason why there is none."""

    folder: str
    at: float
    snapshot: str | None = None
    unkept: str | None = None


def is_own(workspace: str | None) -> bool:
    return bool(workspace and _OWN.fullmatch(workspace))


def find_folder(tx: Tx, name: str, *, locked: bool = False) -> FolderRow | None:
    row = tx(_LOCK if locked else _FIND, {"folder": name}).first()
    return FolderRow(**row._asdict()) if row else None


def change_folder(tx: Tx, name: str, /, **values: Any) -> None:
    tx(_CHANGE, values | {"folder": name})


def _moment(time: float) -> str:
    return f"at {time:018.6f}"


def _until(time: float) -> ColumnElement[bool]:
    """Not with BETWEEN, where PostgreSQL refuses the collation that SQLAlchemy gives the bounds."""
    return (marks.c.role >= _moment(0)) & (marks.c.role <= _moment(time))


def record(tx: Tx, run_id: str | None, seen: Sighting | None) -> None:
    """In the commit of whatever it follows. The run is at that snapshot, until a later one is recorded for it."""
    if not seen:
        return
    if not (was := find_folder(tx, seen.folder, locked=True)):
        tx.add(folders, **vars(FolderRow(seen.folder, EMPTY, 0)))
        was = find_folder(tx, seen.folder, locked=True)
        assert was
    if seen.at >= was.seen_at:
        now = seen.snapshot or was.snapshot
        change_folder(tx, was.name, snapshot=now, seen_at=seen.at, unkept=seen.unkept, delay=None)
        if seen.unkept and not was.unkept:
            tx.add(marks, holder=was.name, role=_moment(tx.now), snapshot="")
        elif seen.snapshot and (seen.snapshot != was.snapshot or was.unkept):
            mark(tx, was.name, _moment(tx.now), now)
    if run_id and seen.snapshot:
        mark(tx, run_id, ENDED, seen.snapshot)


def folder_at(tx: Tx, name: str, time: float) -> str | None:
    """Its snapshot at that time. None if it was unkept then."""
    query = select(marks.c.snapshot).where(marks.c.holder == name, _until(time))
    found: str | None = tx(query.order_by(marks.c.role.desc()).limit(1)).scalar()
    return EMPTY if found is None else found or None


def copy_history(tx: Tx, source: str, target: str, until: float) -> None:
    """So that a fork of a fork finds the folder as it was before the first."""
    theirs = select(literal(target), marks.c.role, marks.c.snapshot).where(marks.c.holder == source)
    earlier = theirs.where(_until(until))
    tx(insert(marks).from_select(["holder", "role", "snapshot"], earlier))


def remark_on(tx: Tx, workspace: str | None) -> str | None:
    """What the owner of a run in that workspace should know."""
    if not (workspace and is_own(workspace) and (row := find_folder(tx, workspace))):
        return None
    if row.delay:
        return f"Its folder waits for the spill store. {row.delay}"
    return row.unkept and f"Its folder has no current snapshot, and so stays on its volume: {row.unkept}."
