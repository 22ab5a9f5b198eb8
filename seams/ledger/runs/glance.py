"""What a worker asks the ledger after each renewal of its lease. For an idle one, this one statement is all."""

from typing import NamedTuple

from sqlalchemy import bindparam, exists, func, select

from seams.ledger.db.compiled import Compiled
from seams.ledger.db.transaction import Tx
from seams.ledger.fleet import Claimant
from seams.ledger.fleet.tables import old_folders, workers
from seams.ledger.runs.queries import in_state
from seams.ledger.runs.tables import runs
from seams.records.runs import State

_GLANCE = Compiled(
    select(
        workers.c.draining,
        exists().where(runs.c.holder == bindparam("holder")),
        # The least goes by the index. For EXISTS, a planner that expects many would read the table.
        select(func.min(runs.c.route)).where(in_state(State.QUEUED)).scalar_subquery().is_not(None),
        exists().where(old_folders.c.volume == bindparam("volume")),
    ).where(workers.c.id == bindparam("worker"))
)


class Glance(NamedTuple):
    draining: bool
    holds_runs: bool
    any_queued: bool
    has_old_folders: bool


def glance(tx: Tx, worker: Claimant) -> Glance | None:
    """None if the worker has not joined, or has been given up."""
    row = tx(_GLANCE, {"worker": worker.id, "holder": worker.holder, "volume": worker.volume}).first()
    return Glance(*map(bool, row)) if row else None
