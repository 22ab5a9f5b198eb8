"""What becomes of the runs of a worker that is gone: they are taken over, or adopted when it is back."""

from seams.ledger import fleet, waits
from seams.ledger.db.transaction import Tx
from seams.ledger.fleet import Claimant
from seams.ledger.runs import claims, lifecycle, queries
from seams.ledger.runs.row import RunRow
from seams.records.runs import State

CHUNK = 25


def leave(tx: Tx, worker: Claimant) -> None:
    fleet.remove_holder(tx, worker.holder)
    while take_over(tx, worker.holder, crashed=False):
        pass


def take_over(tx: Tx, holder: str | None = None, crashed: bool = True) -> bool:
    """Deal with a chunk of the runs whose worker is gone. False if there were none."""
    abandoned = queries.abandoned(tx, CHUNK, holder)
    for id, epoch in sorted(abandoned):  # a scheduler and a restarted worker may be at the same runs
        run = queries.lock(tx, id)
        if not run or run.state is not State.RUNNING or run.epoch != epoch:
            continue
        if run.cancelled_by:
            lifecycle.end_unattended(tx, run)
        else:
            lifecycle.HANDLERS[run.kind].abandoned(tx, run, crashed)
    return bool(abandoned)


def adopt(tx: Tx, worker: Claimant, run_id: str, epoch: int) -> RunRow | None:
    """Take up a run that this worker's state folder holds, unless it has moved on since the worker looked."""
    run = queries.lock(tx, run_id)
    if run is None or run.holder != worker.holder or run.epoch != epoch:
        return None
    if run.state is State.WAITING:
        waits.clear_holding(tx, run.id)
    claims.seize(tx, worker, run)
    return run
