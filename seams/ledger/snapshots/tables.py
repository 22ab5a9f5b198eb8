"""The tables of snapshots. A change here needs a migration."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, Text

from seams.ledger.db.columns import Key, key, metadata, required

series = Table("snapshot_series", metadata, key("id"))

snapshots = Table(
    "snapshots",
    metadata,
    key("id"),
    required("series", Key),
    required("root", Key),
    required("files", Integer),
    required("bytes", BigInteger),
    Index("snapshots_by_series", "series"),
)

marks = Table(
    "snapshot_marks",
    metadata,
    key("holder"),
    key("role"),
    required("snapshot", Key),
    Index("snapshot_marks_by_snapshot", "snapshot"),
)

packs = Table("packs", metadata, key("id"))

pack_uses = Table("pack_uses", metadata, key("series"), key("pack"), Index("pack_uses_by_pack", "pack"))

blobs = Table(
    "blobs",
    metadata,
    key("hash"),
    key("pack"),
    required("start", Integer),
    required("size", Integer),
    Index("blobs_by_pack", "pack"),
)

folders = Table(
    "folders",
    metadata,
    key("name"),
    required("snapshot", Key),
    required("seen_at", Double),
    Column("left_volume", Text),
    required("moved", Boolean),
    Column("unkept", Text),
    Column("delay", Text),
)
