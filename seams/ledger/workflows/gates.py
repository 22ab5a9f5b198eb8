"""Gates, as a kind of run: a workflow's steps that only wait, for the clock or for a person."""

from seams.ledger import approvals, runs
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import CommonOptions, Handler, RunRow
from seams.records.runs import Kind, Reason, State
from seams.records.waits import Wait, WaitKind


class GateHandler(Handler[CommonOptions]):
    """Its workflow makes it and sets its wait. Its spec holds at most a webhook."""

    kind, spec_type = Kind.GATE, CommonOptions

    def woken(self, tx: Tx, run: RunRow, due: list[Wait]) -> None:
        """Its sleep is over, or its approval was decided or has lapsed."""
        for wait in due:
            if wait.kind is WaitKind.APPROVAL:
                approvals.close(tx, wait.key, "expired")
                approval = approvals.get(tx, wait.key)
                if approval.state == "expired":
                    return runs.fail(tx, run, Reason.TIMEOUT, "Nobody approved it in time.")
                if approval.state != "allowed":
                    why = f": {approval.reason}" if approval.reason else "."
                    return runs.fail(tx, run, Reason.DENIED, f"It was denied by {approval.decided_by}{why}")
        runs.move(tx, run, State.RUNNING)
        return runs.end(tx, run, State.SUCCEEDED)

    def ended(self, tx: Tx, run: RunRow) -> None:
        approvals.withdraw(tx, run.id)
