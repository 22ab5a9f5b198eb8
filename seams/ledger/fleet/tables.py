"""The tables of the fleet. A change here needs a migration."""

from sqlalchemy import (
    Boolean,
    Double,
    Table,
    Text,
)

from seams.ledger.db.columns import Document, Key, key, metadata, required

workers = Table(
    "workers",
    metadata,
    key("id"),
    required("name", Key),
    required("holder", Key),
    required("started_at", Double),
    required("expires_at", Double),
    required("draining", Boolean),
    required("facts", Document),
)

declines = Table("declines", metadata, key("worker_id"), key("route"), required("reasons", Document))

schedulers = Table("schedulers", metadata, key("id"), required("expires_at", Double))

workspaces = Table("workspaces", metadata, key("name"), required("volume", Text), required("created_at", Double))
