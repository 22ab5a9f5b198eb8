"""The tables of Python workflows. A change here needs a migration."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text

from seams.ledger.db.columns import Document, Key, key, metadata, partial_index, required

calls = Table(
    "calls",
    metadata,
    key("run_id"),
    key("number", Integer),
    required("key", Key),
    required("label", Text),
    required("line", Text),
    Column("child_id", Key),
    Column("deadline", Double),
    Column("outcome", Document),
    Index("calls_by_key", "key", "run_id"),
)

signals = Table(
    "signals",
    metadata,
    key("run_id"),
    key("name"),
    key("number", Integer),
    Column("value", Document),
    required("sent_at", Double),
    required("taken", Boolean),
    partial_index("signals_unread", "NOT taken", "run_id", "name", "number"),
)
