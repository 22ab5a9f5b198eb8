"""The tables that no feature owns."""

from sqlalchemy import (
    Double,
    Index,
    Table,
    Text,
)

from seams.ledger.db.columns import key, metadata, required

facts = Table("facts", metadata, key("name"), required("value", Text))

requests = Table(
    "requests",
    metadata,
    key("key"),
    required("digest", Text),
    required("result", Text),
    required("created_at", Double),
    Index("requests_by_age", "created_at"),
)
