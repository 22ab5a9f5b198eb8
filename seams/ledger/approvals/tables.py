"""The tables of approvals. A change here needs a migration."""

from sqlalchemy import (
    Column,
    Double,
    Index,
    Table,
    Text,
)

from seams.ledger.db.columns import Document, Key, key, metadata, required

approvals = Table(
    "approvals",
    metadata,
    key("id"),
    required("run_id", Key),
    Column("session_id", Key),
    required("state", Key),
    required("prompt", Document),
    Column("tool", Text),
    Column("arguments", Document),
    Column("reason", Text),
    Column("decided_by", Text),
    required("created_at", Double),
    Column("expires_at", Double),
    Column("decided_at", Double),
    Index("approvals_by_run", "run_id"),
    Index("approvals_by_state", "state", "created_at", "id"),
)
