"""What differs between kinds of run. Each kind has one subclass of `Handler`, listed in `seams.ledger.kinds`.

A method runs inside a transaction. Except for those that only show a run, it has the run locked.
"""

from typing import Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel

from seams.errors import Conflict, InvalidInput
from seams.ledger import waits
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import lifecycle, queries
from seams.ledger.runs.row import RunRow
from seams.records.notices import Channel
from seams.records.runs import Kind, Reason, Run, State
from seams.records.waits import Wait, WaitKind

Spec = TypeVar("Spec", bound=BaseModel)


class CutOff(Conflict):
    """A workflow cannot take up the retry of one of its runs."""


class Handler(Generic[Spec]):
    """As it stands, it suits a run that is queued once its waits are over, and that a worker then claims."""

    kind: ClassVar[Kind]
    spec_type: type[Spec]
    waits_while_running: ClassVar[bool] = True
    """False spares the ending of a running run the statement that clears its waits."""
    outlives_its_worker: ClassVar[bool] = False
    has_children: ClassVar[bool] = False
    """`wound_up` is called unless it has succeeded."""
    children_end_with_it: ClassVar[bool] = False
    """However it ends. Otherwise they all do only when it is cancelled."""

    def spec(self, run: RunRow) -> Spec:
        return self.spec_type.model_validate(run.spec, extra="ignore")

    # Its life

    def created(self, tx: Tx, id: str, request: Any, delay: float = 0, **fields: Any) -> str:
        """Make a run of what was asked for, and return the run that will do it. `fields` are those of its row."""
        raise NotImplementedError

    def released(self, tx: Tx, run: RunRow) -> None:
        """Nothing that it came after holds it any longer."""
        lifecycle.enqueue(tx, run)

    def queued(self, tx: Tx, run: RunRow) -> None:
        """It has been put in its route's queue, for the first time or again."""

    def binds_workspace_when_claimed(self, workspace: str) -> bool:
        return True

    def woken(self, tx: Tx, run: RunRow, due: list[Wait]) -> None:
        """Some of its waits are over, and it has not ended."""
        kinds = {wait.kind for wait in due}
        if WaitKind.START in kinds and run.started_at is None:
            lifecycle.fail(tx, run, Reason.TIMEOUT, "It did not start within its start_timeout.")
        elif WaitKind.END in kinds and run.state is not State.RUNNING:
            lifecycle.fail(tx, run, Reason.TIMEOUT, "It ran out of time while it waited.")
        elif run.state is State.WAITING and not kinds <= {WaitKind.START, WaitKind.END}:
            self.resumed(tx, run, due)

    def resumed(self, tx: Tx, run: RunRow, due: list[Wait]) -> None:
        """It waits, and some of what holds it is over. It goes on once all of that is."""
        for wait in due:
            needed = queries.find(tx, wait.key) if wait.kind is WaitKind.RUN else None
            if needed and needed.state is not State.SUCCEEDED:
                error = f"It needed {needed.id}, which ended as {needed.state}."
                return lifecycle.fail(tx, run, Reason.DEPENDENCY, error)
        return None if waits.holding(tx, run.id) else lifecycle.release(tx, run)

    def abandoned(self, tx: Tx, run: RunRow, crashed: bool) -> None:
        """Its worker is gone."""
        raise NotImplementedError

    def cancelled(self, tx: Tx, run: RunRow) -> None:
        """One that a worker runs ends when that has stopped it, so that its output is kept."""
        if run.state is State.RUNNING and run.worker_id:
            tx.tell(Channel.WORKER, run.worker_id)
        else:
            lifecycle.end_unattended(tx, run)

    def ended(self, tx: Tx, run: RunRow) -> None:
        """In the transaction that ends it."""

    def wound_up(self, tx: Tx, run: RunRow) -> bool:
        """After its end, cancel a chunk of its children. False if some are left, and it has a wait to go on with."""
        return True

    def child_ended(self, tx: Tx, run: RunRow, child: RunRow) -> None:
        """A child that has an owner, who has not seen how it ended. `run` is not locked."""

    def retried(self, tx: Tx, id: str, old: RunRow, by: str) -> str:
        """Make a run that does again what `old` did, and return it."""
        raise not_repeatable(old)

    def child_retried(self, tx: Tx, run: RunRow, child: RunRow, by: str, repeat: bool) -> str | None:
        """Make a run in the place of a child that failed, and return it. `run` is not locked.

        None if its children have no place to take. With `repeat`, what has run on the failure may run again.
        """
        return None

    # As the target of a schedule, whose field is named after the kind

    def check_readable(self, tx: Tx, request: Any) -> None:
        """Raise if the request stands for something that only a later release can read."""

    def check(self, tx: Tx, request: Any) -> None:
        """Refuse what `created` would, and spell out the ids that the request names."""
        raise NotImplementedError

    def draft(self, tx: Tx, id: str, request: Any) -> RunRow:
        """The row for an occurrence that does not run."""
        raise NotImplementedError

    # As others see it

    def file_keepers(self, tx: Tx, run: RunRow, step: str | None) -> list[str]:
        """The runs that hold the files which `fetch` gets from this one, or from one of its steps."""
        return [run.id]

    def check_fetch(self, run: RunRow, step: str | None) -> None:
        if step is not None:
            raise InvalidInput(f"fetch: {run.id} has no step {step!r}.")
        if run.route and not run.options.save:
            raise InvalidInput(f"fetch: {run.id} keeps no files. Run it with `save`.")

    def shown(self, run: RunRow) -> dict[str, Any]:
        """The fields of a `Run` that depend on its kind. A listing has not read its spec."""
        return {"text": run.title or None}

    def add_progress(self, tx: Tx, row: RunRow, run: Run) -> None:
        """Fill in what takes another read, and so is left out of listings."""

    def why(self, tx: Tx, row: RunRow, run: Run) -> str | None:
        """Where there is more to say than for any run in that state."""
        return None


def not_repeatable(old: RunRow) -> Conflict:
    if old.parent_id:
        return Conflict(f"{old.id} is a step that cannot run alone. Retry its workflow, {old.parent_id}.")
    remedy = f"seams schedule trigger {old.schedule_id}" if old.schedule_id else "--upload"
    return Conflict(f"{old.id} holds nothing that could be run again. Use `{remedy}`.")
