"""The webhook messages that are owed, and what became of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, insert, select, update

from seams.ledger.db.transaction import Tx
from seams.ledger.webhooks.tables import outbox
from seams.records.ids import new_id
from seams.records.notices import Channel
from seams.records.webhooks import Delivery, asks_for, receiver_of


@dataclass(frozen=True)
class OutboxRow:
    id: str
    run_id: str
    type: str
    approval_id: str | None
    receiver: str
    webhook: dict[str, Any]
    state: str
    tries: int
    error: str | None
    created_at: float
    next_at: float | None


def post(tx: Tx, run_id: str, webhook: dict[str, Any] | None, occasion: str, approval_id: str | None = None) -> bool:
    """In the transaction that brings the occasion about. False unless the run's webhook asks for it."""
    if not webhook or not asks_for(webhook, occasion):
        return False
    type = "approval.requested" if approval_id else f"run.{occasion}"
    address = receiver_of(webhook["url"]), webhook
    delivery = OutboxRow(new_id("msg"), run_id, type, approval_id, *address, "pending", 0, None, tx.now, tx.now)
    tx(insert(outbox), vars(delivery))
    tx.tell(Channel.OUTBOX, "")
    return True


def next_due(tx: Tx, busy: Collection[str]) -> float | None:
    query = select(func.min(outbox.c.next_at)).where(outbox.c.next_at.is_not(None), outbox.c.receiver.not_in(busy))
    due: float | None = tx(query).scalar()
    return due


def lock_due(tx: Tx, busy: Collection[str], limit: int) -> list[OutboxRow]:
    query = select(outbox).where(outbox.c.next_at <= tx.now, outbox.c.receiver.not_in(busy))
    rows = tx(query.order_by(outbox.c.next_at).limit(limit).with_for_update(skip_locked=True))
    return [OutboxRow(**row._mapping) for row in rows]


def change(tx: Tx, id: str, **values: Any) -> None:
    tx(update(outbox).where(outbox.c.id == id, outbox.c.state == "pending"), values)


def of_run(tx: Tx, run_id: str) -> Sequence[Delivery]:
    query = select(*outbox.c[*Delivery.model_fields]).where(outbox.c.run_id == run_id)
    return [Delivery(**row._mapping) for row in tx(query.order_by(outbox.c.created_at))]
