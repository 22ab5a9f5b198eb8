"""The tables of monitoring. A change here needs a migration."""

from sqlalchemy import (
    BigInteger,
    Double,
    Integer,
    Table,
)

from seams.ledger.db.columns import key, metadata, required

tallies = Table("tallies", metadata, key("series"), required("total", Double))

samples = Table("samples", metadata, key("time", BigInteger), key("state"), required("runs", Integer))
