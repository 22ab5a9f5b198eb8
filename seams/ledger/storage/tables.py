"""The tables of storage. A change here needs a migration."""

from sqlalchemy import (
    Table,
)

from seams.ledger.db.columns import Document, key, metadata, required

storage = Table("storage", metadata, key("domain"), key("key"), required("value", Document))
