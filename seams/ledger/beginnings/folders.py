"""A session's own folder begins once, in the first turn that gets so far. Its `setup` stays, for its moves."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, select, update

from seams.errors import Conflict
from seams.ledger import runs, snapshots
from seams.ledger.beginnings.tables import beginnings
from seams.ledger.db.compiled import Compiled
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Claim
from seams.records.options import BEGINNING, Beginning

_FIND = Compiled(select(beginnings).where(beginnings.c.folder == bindparam("name")))


@dataclass(frozen=True)
class BeginningRow:
    folder: str
    options: dict[str, str]
    begun: bool = False
    origin: str | None = None
    commit_id: str | None = None


def find(tx: Tx, folder: str) -> BeginningRow | None:
    row = tx(_FIND, {"name": folder}).first()
    return BeginningRow(*row) if row else None


def change(tx: Tx, folder: str, **values: Any) -> None:
    tx(update(beginnings).where(beginnings.c.folder == folder).values(values))


def plan(tx: Tx, folder: str, spec: Beginning, *, untouched: bool) -> BeginningRow | None:
    """Note what a session or one of its messages asks for. To ask again for what it began as changes nothing."""
    row = find(tx, folder)
    if not (asked := {name: value for name in sorted(BEGINNING) if (value := getattr(spec, name))}):
        return row
    known = row.options if row else {}
    if spec.prefilled and any(asked.get(name) != known.get(name) for name in ("repo", "ref", "start_from")):
        if not untouched or (row and row.begun):
            option = "start_from" if spec.start_from else "repo"
            raise Conflict(f"{option}: the session's folder has begun another way. Leave it out, or use a new session.")
        known = {name: value for name, value in known.items() if name == "setup"}
    if row:
        change(tx, folder, options=known | asked)
    else:
        tx.add(beginnings, folder=folder, options=asked, begun=False)
    return find(tx, folder)


def for_turn(row: BeginningRow) -> dict[str, str | None]:
    """The options of a turn in the folder. Once that has begun, its worker needs neither the remote nor its secret."""
    return {name: row.options.get(name) if name == "setup" or not row.begun else None for name in BEGINNING}


def finish(tx: Tx, held: Claim) -> None:
    """The turn's folder is filled and set up."""
    folder = runs.fence(tx, held).spec["workspace"]
    change(tx, folder, begun=True)
    snapshots.change_folder(tx, folder, moved=False)


def copy(tx: Tx, source: str, target: str, *, filled: bool) -> None:
    """For a fork with a folder of its own. Unless that is `filled` from the source's, it has yet to begin."""
    if row := find(tx, source):
        tx.add(beginnings, **vars(row) | {"folder": target, "begun": row.begun and filled})
    if filled and (began := snapshots.marked(tx, source, snapshots.BEGAN)):
        snapshots.mark(tx, target, snapshots.BEGAN, began)
