"""What happens when a wait is over.

A transaction goes on with the runs that it woke, up to a bound. The rest stay due, and the scheduler's sweep takes them
a chunk at a time: so no cascade makes a long transaction, and none is lost in a crash.
"""

import logging
from dataclasses import replace

from sqlalchemy.exc import DBAPIError

from seams.ledger import waits
from seams.ledger.db.compiled import verbatim
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import lifecycle, queries
from seams.ledger.runs.row import RunRow
from seams.records.notices import Channel
from seams.records.waits import Wait

log = logging.getLogger(__name__)

CHUNK = 25
PUT_OFF = 60.0


def settle(tx: Tx, *, adoptions: bool = False) -> None:
    for _ in range(CHUNK):
        if not tx.due:
            return
        if (run := queries.lock(tx, tx.due.popleft())) and (due := waits.take_due(tx, run.id, adoptions=adoptions)):
            _advance_alone(tx, run, due)
    if tx.due:
        tx.due.clear()
        tx.tell(Channel.CLOCK, str(waits.WOKEN))


def wake_due(tx: Tx, trusted_until: float) -> bool:
    """One chunk of the sweep. False if nothing was due.

    Jobs that nobody adopted are given up only before `trusted_until`, past which the caller may itself have been away.
    """
    adoptions = tx.now < trusted_until
    tx.due.extend(due := waits.due_runs(tx, CHUNK, adoptions=adoptions))
    settle(tx, adoptions=adoptions)
    return bool(due)


def _advance_alone(tx: Tx, run: RunRow, due: list[Wait]) -> None:
    """A run that cannot be advanced is tried again later. It must not hold up the sweep, or the run that woke it."""
    tx(verbatim("SAVEPOINT advance"))
    try:
        _advance(tx, run, due)
    except DBAPIError:
        raise
    except Exception:
        log.exception("Advancing %s broke. It is tried again in %g s", run.id, PUT_OFF)
        tx(verbatim("ROLLBACK TO advance"))
        waits.add(tx, run, *(replace(wait, deadline=tx.now + PUT_OFF) for wait in due))


def _advance(tx: Tx, run: RunRow, due: list[Wait]) -> None:
    handler = lifecycle.HANDLERS[run.kind]
    if not run.state.final:
        handler.woken(tx, run, due)
    elif handler.wound_up(tx, run) and run.owner_id and not run.memo.collected:
        for parent in filter(None, [queries.find(tx, run.parent_id or "")]):
            lifecycle.HANDLERS[parent.kind].child_ended(tx, parent, run)
