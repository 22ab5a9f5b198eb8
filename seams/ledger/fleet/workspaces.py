"""The volume that each workspace is bound to."""

from sqlalchemy import (
    delete,
    select,
)

from seams.ledger.db.transaction import Tx
from seams.ledger.fleet.tables import workspaces


def volume_of(tx: Tx, workspace: str) -> str | None:
    volume: str | None = tx(select(workspaces.c.volume).where(workspaces.c.name == workspace)).scalar()
    return volume


def bind(tx: Tx, workspace: str, volume: str) -> str:
    """Bind a workspace to `volume` unless it is bound, and return where it is."""
    tx.add(workspaces, name=workspace, volume=volume, created_at=tx.now)
    return volume_of(tx, workspace) or volume


def forget_workspace(tx: Tx, name: str) -> None:
    tx(delete(workspaces).where(workspaces.c.name == name))
