"""The tables of the fleet. A change here needs a migration."""

from sqlalchemy import (
    Boolean,
    Double,
    Index,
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

declines = Table(
    "declines",
    metadata,
    key("worker_id"),
    key("route"),
    required("reasons", Document),
    Index("declines_by_route", "route", "worker_id"),
)

# A worker that is listed here leaves the routes of other volumes alone, without declining each. One of the first
# release is not listed.
mounts = Table("mounts", metadata, key("worker_id"), required("volume", Key))

schedulers = Table("schedulers", metadata, key("id"), required("expires_at", Double))

workspaces = Table("workspaces", metadata, key("name"), required("volume", Text), required("created_at", Double))

workspace_uses = Table("workspace_uses", metadata, key("name"), required("used_at", Double))

# Folders that are no workspace's any more, until a worker on their volume has cleared them away.
old_folders = Table("old_folders", metadata, key("volume"), key("name"), required("keep", Boolean))
