"""Deleting the snapshots that nothing keeps, and then the packs that no series uses.

It goes by what is left in the ledger, and not by what is being deleted, since a role of the first release deletes runs
and sessions without knowing of snapshots.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, ColumnElement, delete, exists, func, or_, select

from seams.ledger import runs
from seams.ledger.artifacts.tables import extents, garbage, spills
from seams.ledger.beginnings.tables import beginnings
from seams.ledger.db.transaction import Tx
from seams.ledger.fleet.tables import workspaces
from seams.ledger.retention.rules import pinned
from seams.ledger.runs.tables import runs as runs_table
from seams.ledger.schedules.tables import schedules
from seams.ledger.sessions.tables import sessions
from seams.ledger.snapshots.tables import blobs, folders, marks, pack_uses, packs, series, snapshots
from seams.ledger.workflows.tables import workflows
from seams.records.routes import ADRIFT

CHUNK = 100


@dataclass(frozen=True)
class Sweep:
    key: Column[Any]
    kept: ColumnElement[bool]
    remove: Callable[[Tx, Sequence[str]], None]


def _is_there(holder: ColumnElement[Any]) -> ColumnElement[bool]:
    prefix = runs.workflow_as_holder("")
    places = runs_table.c.id, sessions.c.id, sessions.c.workspace, schedules.c.id, spills.c.run_id
    return or_(
        *(exists().where(place == holder) for place in places),
        holder.startswith("ses_") & pinned(holder),
        holder.startswith(prefix) & exists().where(workflows.c.name == func.substr(holder, len(prefix) + 1)),
    )


def _remove_folders(tx: Tx, names: Sequence[str]) -> None:
    tx(delete(workspaces).where(workspaces.c.name.in_(names), workspaces.c.volume == ADRIFT))


def _remove_series(tx: Tx, ids: Sequence[str]) -> None:
    for table in (snapshots, pack_uses, extents):
        tx(delete(table).where(table.c.series.in_(ids)))


def _remove_packs(tx: Tx, ids: Sequence[str]) -> None:
    tx(delete(blobs).where(blobs.c.pack.in_(ids)))
    tx(tx.insert(garbage).on_conflict_do_nothing(), [{"spill_id": id} for id in ids])


_MARKED = exists().where(snapshots.c.series == series.c.id, marks.c.snapshot == snapshots.c.id)

SWEEPS = (
    Sweep(folders.c.name, _is_there(folders.c.name), _remove_folders),
    Sweep(beginnings.c.folder, _is_there(beginnings.c.folder), lambda tx, names: None),
    Sweep(marks.c.holder, _is_there(marks.c.holder), lambda tx, holders: None),
    Sweep(series.c.id, _is_there(series.c.id) | _MARKED, _remove_series),
    Sweep(packs.c.id, exists().where(pack_uses.c.pack == packs.c.id), _remove_packs),
)


def find_unkept(tx: Tx, sweep: Sweep, after: str) -> tuple[Sequence[str], str | None]:
    """Those among the next chunk of keys, and where the chunk ends. None after the last."""
    keys = tx(select(sweep.key).distinct().where(sweep.key > after).order_by(sweep.key).limit(CHUNK)).scalars().all()
    return _among(tx, sweep, keys), keys[-1] if keys else None


def _among(tx: Tx, sweep: Sweep, keys: Sequence[str]) -> Sequence[str]:
    return tx(select(sweep.key).distinct().where(sweep.key.in_(keys), ~sweep.kept)).scalars().all()


def remove_unkept(tx: Tx, sweep: Sweep, keys: Sequence[str]) -> None:
    """They are judged again once they are locked, since a writer may have come to use one."""
    locked = set(tx(select(sweep.key).where(sweep.key.in_(keys)).with_for_update(skip_locked=True)).scalars())
    if unkept := _among(tx, sweep, list(locked)):
        sweep.remove(tx, unkept)
        tx(delete(sweep.key.table).where(sweep.key.in_(unkept)))
