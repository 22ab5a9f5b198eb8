"""The tables of limits. A change here needs a migration."""

from sqlalchemy import (
    BigInteger,
    Double,
    Table,
)

from seams.ledger.db.columns import Document, key, metadata, required

limits = Table("limits", metadata, key("name"), required("spec", Document))

meters = Table("meters", metadata, key("name"), required("tokens", BigInteger), required("spend", Double))

slots = Table("slots", metadata, key("name"), key("run_id"))

starts = Table("starts", metadata, key("name"), key("time", Double), key("claim"))
