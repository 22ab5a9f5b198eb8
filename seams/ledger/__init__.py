"""The ledger: every run, session event and schedule, in one SQL database.

`tables/` holds the SQL, a module a subject. `transitions/` holds the changes, each a function that `Ledger.write` runs
as one transaction with no outside I/O. `views/` turns rows into what the API shows.

On PostgreSQL, locks are taken in this order: a schedule, a family of sessions (by its first session's row), a run, the
runs that wait for it, a workspace, limits by name. A cascade can run against that order; the deadlock is then retried
in `Ledger.write`.
"""

from seams.ledger import kinds
from seams.ledger.database import Ledger
from seams.ledger.tx import Fenced, Tx

__all__ = ["Fenced", "Ledger", "Tx"]

kinds.register()
