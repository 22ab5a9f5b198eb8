"""The tables of webhooks. A change here needs a migration."""

from sqlalchemy import (
    Column,
    Double,
    Index,
    Integer,
    Table,
    Text,
)

from seams.ledger.db.columns import Document, Key, key, metadata, partial_index, required

outbox = Table(
    "outbox",
    metadata,
    key("id"),
    required("run_id", Key),
    required("type", Text),
    Column("approval_id", Key),
    required("receiver", Key),
    required("webhook", Document),
    required("state", Text),
    required("tries", Integer),
    Column("error", Text),
    required("created_at", Double),
    Column("next_at", Double),
    Index("outbox_by_run", "run_id"),
    partial_index("outbox_due", "next_at IS NOT NULL", "next_at"),
)
