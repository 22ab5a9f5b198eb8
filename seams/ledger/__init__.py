"""The ledger: every run, session event and schedule, in one SQL database.

A folder is a feature, and its `__init__.py` lists what others may call. Inside, `tables.py` declares its tables,
`queries.py` holds their SQL, `views.py` turns rows into what the API shows, and `handler.py` is its kind of run. The
rest are transitions: functions that `Ledger.write` runs as one transaction, with no outside I/O.

On PostgreSQL, locks are taken in this order: a schedule, a family of sessions (by its first session's row), a run, the
runs that wait for it, a workspace, limits by name. A cascade can run against that order; the deadlock is then retried
in `Ledger.write`.
"""

from seams.ledger import kinds
from seams.ledger.database import Ledger, patiently
from seams.ledger.db.facts import establish, fact, pass_turn, take_turn
from seams.ledger.db.idempotency_keys import Origin
from seams.ledger.db.paging import gather
from seams.ledger.db.stalls import evict_stalled
from seams.ledger.db.transaction import Fenced, Tx

__all__ = [
    "Fenced",
    "Ledger",
    "Origin",
    "Tx",
    "establish",
    "evict_stalled",
    "fact",
    "gather",
    "pass_turn",
    "patiently",
    "take_turn",
]

kinds.register()
