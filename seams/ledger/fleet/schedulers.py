"""Which schedulers are alive."""

from sqlalchemy import bindparam, delete, func, select

from seams.ledger.db.compiled import Compiled
from seams.ledger.db.transaction import Tx
from seams.ledger.fleet.tables import schedulers

_OUTDATED = Compiled(
    delete(schedulers).where((schedulers.c.id == bindparam("scheduler")) | (schedulers.c.expires_at < bindparam("now")))
)


def remove_scheduler(tx: Tx, id: str) -> None:
    """And with it, those whose lease has run out."""
    tx(_OUTDATED, {"scheduler": id, "now": tx.now})


def renew_scheduler(tx: Tx, id: str, expires_at: float) -> None:
    remove_scheduler(tx, id)
    tx.add(schedulers, id=id, expires_at=expires_at)


def count_schedulers(tx: Tx) -> int:
    return tx(select(func.count()).where(schedulers.c.expires_at >= tx.now)).scalar() or 0
