"""The few facts that the ledger keeps about itself."""

from sqlalchemy import delete, select, update

from seams.ledger.db.tables import facts
from seams.ledger.db.transaction import Tx


def fact(tx: Tx, name: str) -> str | None:
    value: str | None = tx(select(facts.c.value).where(facts.c.name == name)).scalar()
    return value


def establish(tx: Tx, name: str, value: str) -> str:
    """Set a fact unless it is set, and return it."""
    tx.add(facts, name=name, value=value)
    return fact(tx, name) or value


def take_turn(tx: Tx, duty: str, every: float) -> bool:
    """Of all who ask within that many seconds, it is true for the first."""
    name = f"last {duty}"
    if tx.add(facts, name=name, value=str(tx.now)):
        return True
    if 0 <= tx.now - float(last := fact(tx, name) or 0) < every:
        return False
    return bool(tx(update(facts).where(facts.c.name == name, facts.c.value == last).values(value=str(tx.now))).rowcount)


def pass_turn(tx: Tx, duty: str) -> None:
    """Leave it to the next who asks."""
    tx(delete(facts).where(facts.c.name == f"last {duty}"))
