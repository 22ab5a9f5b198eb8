"""The tables of tokens and sign-ins. A change here needs a migration."""

from sqlalchemy import (
    Column,
    Double,
    Index,
    Table,
    Text,
)

from seams.ledger.db.columns import Document, Key, key, metadata, required

tokens = Table(
    "tokens",
    metadata,
    key("id"),
    required("name", Key),
    required("digest", Key),
    required("scopes", Document),
    required("created_by", Text),
    required("created_at", Double),
    Column("expires_at", Double),
    Index("tokens_by_name", "name", unique=True),
    Index("tokens_by_digest", "digest", unique=True),
)

sign_ins = Table("sign_ins", metadata, key("digest"), required("token", Key), required("expires_at", Double))
