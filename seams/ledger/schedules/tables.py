"""The tables of schedules. A change here needs a migration."""

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    Table,
    Text,
)

from seams.ledger.db.columns import Document, Key, key, metadata, partial_index, required

schedules = Table(
    "schedules",
    metadata,
    key("id"),
    Column("name", Key),
    required("paused", Boolean),
    Column("next_at", Double),
    required("fired", Integer),
    Column("last_run_id", Key),
    Column("owner_id", Key),
    Column("created_by", Text),
    required("created_at", Double),
    required("calendar", Document),
    required("spec", Document),
    Index("schedules_by_age", "created_at", "id"),
    Index("schedules_by_name", "name", unique=True),
    partial_index("schedules_due", "next_at IS NOT NULL", "next_at"),
    partial_index("schedules_by_owner", "owner_id IS NOT NULL", "owner_id"),
)

pauses = Table("pauses", metadata, key("schedule_id"), key("paused_at", Double), Column("resumed_at", Double))
