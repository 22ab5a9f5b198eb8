"""The tables of waits. A change here needs a migration."""

from sqlalchemy import (
    Column,
    Double,
    Index,
    Integer,
    Table,
    text,
)

from seams.ledger.db.columns import key, metadata, partial_index, required

waits = Table(
    "waits",
    metadata,
    key("run_id"),
    key("kind"),
    key("key"),
    Column("deadline", Double),
    required("priority", Integer),
    required("since", Double),
    Index("waits_by_key", "kind", "key", text("priority DESC"), "since"),
    partial_index("waits_by_deadline", "deadline IS NOT NULL", "deadline"),
)
