"""Named workspaces, as the API shows them."""

from sqlalchemy import func, select

from seams.ledger import fleet
from seams.ledger.db.transaction import Tx
from seams.ledger.fleet.tables import workspace_uses, workspaces
from seams.records.base import Page
from seams.records.fleet import Workspace


def page(tx: Tx, limit: int, cursor: str | None) -> Page[Workspace]:
    """By name. A session's own folder is left out."""
    name, used = workspaces.c.name, func.coalesce(workspace_uses.c.used_at, workspaces.c.created_at)
    query = select(workspaces, used.label("last_used_at")).outerjoin(workspace_uses, workspace_uses.c.name == name)
    query = query.where(name > (cursor or ""), ~name.regexp_match("^ses_[a-z2-7]{16}$"))
    rows, live = tx(query.order_by(name).limit(limit + 1)).all(), fleet.members(tx)
    items = [
        Workspace(**row._mapping, workers=[each.name for each in live if each.volume == row.volume])
        for row in rows[:limit]
    ]
    return Page[Workspace](items=items, cursor=items[-1].name if rows[limit:] else None)
