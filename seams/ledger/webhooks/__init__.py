"""The outbox of webhooks."""

from seams.ledger.webhooks.deliveries import busy, record_try, reserve_deliveries, signing_secret
from seams.ledger.webhooks.outbox import OutboxRow, next_due, of_run, post

__all__ = ["OutboxRow", "busy", "next_due", "of_run", "post", "record_try", "reserve_deliveries", "signing_secret"]
