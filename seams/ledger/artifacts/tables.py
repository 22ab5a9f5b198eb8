"""The tables of artifacts. A change here needs a migration."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from seams.ledger.db.columns import Key, key, metadata, required

spills = Table(
    "spills",
    metadata,
    key("id"),
    required("run_id", Key),
    required("attempt", Integer),
    Column("stream", Text),
    required("created_at", Double),
    required("sealed", BigInteger),
    required("sealed_lines", BigInteger),
    required("tail", LargeBinary),
    Index("spills_by_run", "run_id", "attempt", "stream", unique=True),
)

segments = Table(
    "segments",
    metadata,
    key("spill_id"),
    key("start", BigInteger),
    required("size", Integer),
    required("lines_before", BigInteger),
    Index("segments_by_line", "spill_id", "lines_before", "start"),
)

extents = Table(
    "extents",
    metadata,
    key("spill_id"),
    key("start", BigInteger),
    required("size", Integer),
    required("hash", Key),
    required("series", Key),
    Index("extents_by_series", "series"),
)

garbage = Table("garbage", metadata, key("spill_id"))

files = Table(
    "files",
    metadata,
    key("run_id"),
    key("position", Integer),
    required("path", Text),
    required("type", Text),
    required("bytes", BigInteger),
    required("mode", Integer),
    Column("modified", Double),
    Column("target", Text),
    required("spill_id", Key),
    required("start", BigInteger),
)
