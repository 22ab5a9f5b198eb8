"""The table of what sessions' folders begin as. A change here needs a migration."""

from sqlalchemy import Boolean, Column, Table, Text

from seams.ledger.db.columns import Document, key, metadata, required

beginnings = Table(
    "beginnings",
    metadata,
    key("folder"),
    required("options", Document),
    required("begun", Boolean),
    Column("origin", Text),
    Column("commit_id", Text),
)
