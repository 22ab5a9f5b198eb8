"""The tables of workflows. A change here needs a migration."""

from sqlalchemy import (
    Column,
    Double,
    Integer,
    Table,
    Text,
)

from seams.ledger.db.columns import Document, Key, key, metadata, required

workflows = Table(
    "workflows",
    metadata,
    key("name"),
    Column("schedule_id", Key),
    required("created_at", Double),
    required("updated_at", Double),
    required("spec", Document),
)

steps = Table(
    "steps",
    metadata,
    key("run_id"),
    key("name"),
    required("state", Text),
    Column("reason", Text),
    Column("error", Text),
    Column("member_id", Key),
    required("total", Integer),
    required("made", Integer),
    Column("earlier_id", Key),
    Column("items", Document),
)
