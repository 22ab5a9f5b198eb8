"""What users ask of a run of any kind: to cancel it, or to run it again."""

from seams.errors import Conflict
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import lifecycle, queries
from seams.ledger.runs.handler import CutOff
from seams.ledger.runs.row import RunRow
from seams.ledger.runs.wakeups import settle
from seams.records.runs import State


def cancel(tx: Tx, run_id: str, by: str) -> RunRow:
    """Cancelling a run that has ended changes nothing."""
    run = lifecycle.lock_given(tx, run_id)
    lifecycle.stop(tx, run, by)
    return run


def retry(tx: Tx, run_id: str, origin: Origin, in_workflow: bool = False) -> tuple[RunRow, list[str]]:
    """A failed run of a workflow is retried in its place. Where it cannot be, it runs alone, unless `in_workflow`."""
    warnings = []

    def create(id: str) -> str:
        old = queries.get(tx, run_id)
        if not old.state.final:
            raise Conflict(f"{old.id} is still {old.state}. Wait for it to end, or cancel it first.")
        try:
            if new := _retry_in_place(tx, old, origin.by, in_workflow):
                return new
            if in_workflow:
                succeeded = old.state is State.SUCCEEDED
                raise CutOff("It succeeded." if succeeded else "It is no step or item that was given to a worker.")
        except CutOff as cause:
            if in_workflow:
                raise Conflict(f"{old.id} cannot be retried in its workflow. {cause}") from None
            warnings.append(f"It runs alone, and no workflow takes up its result. {cause}")
        return lifecycle.HANDLERS[old.kind].retried(tx, id, old, origin.by)

    return current(tx, once(tx, origin, "run", create)), warnings


def _retry_in_place(tx: Tx, old: RunRow, by: str, repeat: bool) -> str | None:
    if old.route and old.state is not State.SUCCEEDED and (parent := queries.find(tx, old.parent_id or "")):
        return lifecycle.HANDLERS[parent.kind].child_retried(tx, parent, old, by, repeat)
    return None


def is_stopping(tx: Tx, run: RunRow) -> bool:
    """Whether it has ended, and a worker still runs a child that ends with it."""
    return (
        run.state.final and lifecycle.HANDLERS[run.kind].children_end_with_it and queries.has_running_child(tx, run.id)
    )


def current(tx: Tx, id: str) -> RunRow:
    """The run as the transaction will leave it."""
    settle(tx)
    return queries.get(tx, id)
