"""Taking webhook messages out of the outbox, and recording how their delivery went."""

import os
from base64 import b64encode
from collections import Counter

from seams.domain.backoff import backoff
from seams.ledger.db import facts
from seams.ledger.db.transaction import Tx
from seams.ledger.webhooks import outbox
from seams.ledger.webhooks.outbox import OutboxRow

PER_RECEIVER = 4
"""Deliveries at once to one host and port, so that one which hangs leaves room for the others."""
RESERVED_FOR = 30.0
LONGEST_PAUSE = 3600.0
GIVE_UP_AFTER = 3 * 24 * 3600.0

_SECRET = "webhook secret"


def signing_secret(tx: Tx) -> str:
    return facts.establish(tx, _SECRET, f"whsec_{b64encode(os.urandom(32)).decode()}")


def busy(under_way: Counter[str]) -> list[str]:
    return [receiver for receiver, count in under_way.items() if count >= PER_RECEIVER]


def reserve_deliveries(tx: Tx, under_way: Counter[str], most: int) -> list[OutboxRow]:
    """Reserve those that are due. If this scheduler dies, they fall due again."""
    taken, counts = [], under_way.copy()
    for delivery in outbox.lock_due(tx, busy(counts), most):
        if counts[delivery.receiver] < PER_RECEIVER:
            counts[delivery.receiver] += 1
            outbox.change(tx, delivery.id, next_at=tx.now + RESERVED_FOR)
            taken.append(delivery)
    return taken


def record_try(tx: Tx, delivery: OutboxRow, error: str | None, hopeless: bool) -> None:
    tries = delivery.tries + 1
    if error and not hopeless and tx.now - delivery.created_at < GIVE_UP_AFTER:
        outbox.change(tx, delivery.id, tries=tries, error=error, next_at=tx.now + backoff(tries, 1, LONGEST_PAUSE))
    else:
        # The URL is often a credential, and is needed no more.
        state = "failed" if error else "delivered"
        outbox.change(tx, delivery.id, tries=tries, error=error, next_at=None, state=state, webhook={})
