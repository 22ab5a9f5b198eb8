"""Workers joining, renewing, draining and leaving, and the takeover of what they leave behind."""

from collections.abc import Sequence

from seams.errors import NotFound
from seams.ledger.tables import runs, waits, workers
from seams.ledger.tables.runs import RunRow
from seams.ledger.transitions import claims, lifecycle
from seams.ledger.transitions.claims import Claimant
from seams.ledger.tx import Tx
from seams.records.fleet import WorkerFacts
from seams.records.notices import Channel
from seams.records.runs import State

CHUNK = 25


def join(tx: Tx, worker: Claimant, facts: WorkerFacts, lease: float, draining: bool = False) -> None:
    """The worker has the lock on its state folder, which proves that any earlier worker there is dead."""
    workers.remove_holder(tx, worker.holder)
    workers.add(tx, worker.id, worker.name, worker.holder, tx.now + lease, draining, facts.model_dump(mode="json"))


def renew(tx: Tx, worker_id: str, lease: float) -> None:
    workers.renew(tx, worker_id, tx.now + lease)


def drain(tx: Tx, name: str) -> Sequence[str]:
    if not (ids := workers.set_draining(tx, name.replace("\0", ""))):
        raise NotFound(f"No live worker is named {name!r}. `seams workers` lists them.")
    for id in ids:
        tx.tell(Channel.WORKER, id)
    return ids


def leave(tx: Tx, worker: Claimant) -> None:
    workers.remove_holder(tx, worker.holder)
    while take_over(tx, worker.holder, crashed=False):
        pass


def expire(tx: Tx, trusted_until: float) -> Sequence[str]:
    """Give up the workers whose lease has run out, unless the caller was itself away, and return their names."""
    return workers.remove_expired(tx) if tx.now < trusted_until else []


def take_over(tx: Tx, holder: str | None = None, crashed: bool = True) -> bool:
    """Deal with a chunk of the runs whose worker is gone. False if there were none."""
    abandoned = runs.abandoned(tx, CHUNK, holder)
    for id, epoch in sorted(abandoned):  # a scheduler and a restarted worker may be at the same runs
        run = runs.lock(tx, id)
        if not run or run.state is not State.RUNNING or run.epoch != epoch:
            continue
        if run.cancelled_by:
            lifecycle.end(tx, run, State.CANCELLED)
        else:
            lifecycle.HANDLERS[run.kind].abandoned(tx, run, crashed)
    return bool(abandoned)


def adopt(tx: Tx, worker: Claimant, run_id: str, epoch: int) -> RunRow | None:
    """Take up a run that this worker's state folder holds, unless it has moved on since the worker looked."""
    run = runs.lock(tx, run_id)
    if run is None or run.holder != worker.holder or run.epoch != epoch:
        return None
    if run.state is State.WAITING:
        waits.clear_holding(tx, run.id)
    claims.seize(tx, worker, run)
    return run
