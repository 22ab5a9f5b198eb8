"""A worker's lease: joining, renewing, draining, and being given up."""

from collections.abc import Sequence
from dataclasses import dataclass

from seams.errors import NotFound
from seams.ledger.db.transaction import Tx
from seams.ledger.fleet import workers
from seams.records.fleet import WorkerFacts
from seams.records.notices import Channel


@dataclass(frozen=True)
class Claimant:
    id: str
    name: str
    holder: str
    volume: str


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


def expire(tx: Tx, trusted_until: float) -> Sequence[str]:
    """Give up the workers whose lease has run out, unless the caller was itself away, and return their names."""
    return workers.remove_expired(tx) if tx.now < trusted_until else []
