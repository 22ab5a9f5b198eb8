"""Plugins' own small records."""

from typing import Any

from sqlalchemy import delete, select

from seams.ledger.db.transaction import Tx
from seams.ledger.storage.tables import storage


def get(tx: Tx, domain: str, key: str) -> Any:
    return tx(select(storage.c.value).where(storage.c.domain == domain, storage.c.key == key)).scalar()


def put(tx: Tx, domain: str, key: str, value: Any) -> None:
    """None deletes the record."""
    if value is None:
        tx(delete(storage).where(storage.c.domain == domain, storage.c.key == key))
        return
    statement = tx.insert(storage).values(domain=domain, key=key, value=value)
    tx(statement.on_conflict_do_update(index_elements=["domain", "key"], set_={"value": statement.excluded.value}))


def keys(tx: Tx, domain: str, after: str, limit: int) -> list[str]:
    query = select(storage.c.key).where(storage.c.domain == domain, storage.c.key > after)
    return list(tx(query.order_by(storage.c.key).limit(limit)).scalars())
