"""The tables of sets. A change here needs a migration."""

from sqlalchemy import Table, Text

from seams.ledger.db.columns import Key, key, metadata, required

# `identity` tells the thing that was made from another that has since been given its name.
made_by_sets = Table(
    "made_by_sets", metadata, key("kind"), key("name"), required("set_name", Key), required("identity", Text)
)
