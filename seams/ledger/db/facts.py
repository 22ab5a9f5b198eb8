"""The few facts that the ledger keeps about itself."""

from sqlalchemy import select

from seams.ledger.db.tables import facts
from seams.ledger.db.transaction import Tx


def fact(tx: Tx, name: str) -> str | None:
    value: str | None = tx(select(facts.c.value).where(facts.c.name == name)).scalar()
    return value


def establish(tx: Tx, name: str, value: str) -> str:
    """Set a fact unless it is set, and return it."""
    tx.add(facts, name=name, value=value)
    return fact(tx, name) or value
