"""The tables of sessions. A change here needs a migration."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    Table,
    Text,
)

from seams.ledger.db.columns import Document, Key, key, metadata, required

sessions = Table(
    "sessions",
    metadata,
    key("id"),
    required("family", Key),
    required("agent", Key),
    Column("key", Key),
    Column("title", Text),
    Column("workspace", Text),
    Column("cwd", Text),
    Column("volume", Text),
    Column("parent_id", Key),
    Column("forked_from", Key),
    required("depth", Integer),
    Column("turn_id", Key),
    required("seq", Integer),
    required("history_from", Integer),
    required("wakeups", Integer),
    required("usage", Document),
    required("bounds", Document),
    required("created_at", Double),
    required("updated_at", Double),
    Index("sessions_by_age", "created_at", "id"),
    Index("sessions_by_family", "family"),
    Index("sessions_by_workspace", "workspace"),
    Index("sessions_by_key", "key", unique=True),
)

events = Table(
    "events",
    metadata,
    key("session_id"),
    key("seq", Integer),
    required("type", Text),
    required("time", Double),
    Column("run_id", Key),
    required("version", Integer),
    required("data", Document),
)

inbox = Table(
    "inbox",
    metadata,
    Column("id", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
    required("session_id", Key),
    Column("about", Key),
    required("message", Document),
    Index("inbox_by_session", "session_id", "id"),
)

# Its full-text index is each database's own, and is made by the migration.
passages = Table(
    "passages",
    metadata,
    Column("id", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
    required("session_id", Key),
    required("seq", Integer),
    required("type", Text),
    required("time", Double),
    required("text", Text),
    Index("passages_by_session", "session_id"),
)
