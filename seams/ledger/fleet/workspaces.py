"""The volume that each workspace is bound to, and the folders that workspaces have left behind."""

from sqlalchemy import (
    delete,
    select,
)

from seams.ledger.db.transaction import Tx
from seams.ledger.fleet.tables import old_folders, workspace_uses, workspaces


def volume_of(tx: Tx, workspace: str) -> str | None:
    volume: str | None = tx(select(workspaces.c.volume).where(workspaces.c.name == workspace)).scalar()
    return volume


def bind(tx: Tx, workspace: str, volume: str) -> str:
    """Bind a workspace to `volume` unless it is bound, and return where it is."""
    tx.add(workspaces, name=workspace, volume=volume, created_at=tx.now)
    return volume_of(tx, workspace) or volume


def forget_workspace(tx: Tx, name: str) -> None:
    tx(delete(workspaces).where(workspaces.c.name == name))
    tx(delete(workspace_uses).where(workspace_uses.c.name == name))


def note_use(tx: Tx, name: str) -> None:
    statement = tx.insert(workspace_uses).values(name=name, used_at=tx.now)
    tx(statement.on_conflict_do_update(index_elements=["name"], set_={"used_at": tx.now}))


def leave_folder(tx: Tx, volume: str, name: str, *, keep: bool) -> None:
    """A worker on the volume is to delete the folder, or with `keep` to set it aside under another name."""
    tx(tx.insert(old_folders).values(volume=volume, name=name, keep=keep).on_conflict_do_nothing())


def old_folders_on(tx: Tx, volume: str) -> dict[str, bool]:
    """By name, whether each is to be kept."""
    return {row.name: row.keep for row in tx(select(old_folders).where(old_folders.c.volume == volume))}


def forget_old_folder(tx: Tx, volume: str, name: str) -> None:
    tx(delete(old_folders).where(old_folders.c.volume == volume, old_folders.c.name == name))
