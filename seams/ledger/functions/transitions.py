"""What becomes of a Python workflow when its process is gone: it is suspended, it ends, or it is replayed.

A suspended one is `running` in the ledger, with no worker and with a reason, and is shown as `waiting`. The first
release takes a waiting run's wake-up and drops it while other waits remain. That of a running workflow it cannot read,
and so puts off.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from seams.ledger import artifacts, runs, waits
from seams.ledger.artifacts import Growth
from seams.ledger.db.transaction import Tx
from seams.ledger.functions import creation, queries, signals
from seams.ledger.runs import Claim, RunRow
from seams.records.python_workflows import Call
from seams.records.runs import Reason, Result, State, Usage
from seams.records.waits import Wait, WaitKind


@dataclass(frozen=True)
class Progress:
    position: int
    """What it printed before this position is stored, with `output`."""
    waits_at: str | None
    output: Sequence[Growth] = ()
    advanced: bool = False
    """It has recorded a call, so the loss of its earlier processes was not its doing."""


def note_progress(tx: Tx, held: Claim, progress: Progress) -> RunRow:
    run = runs.fence(tx, held)
    for growth in progress.output:
        artifacts.record_output(tx, None, growth)
    memo = run.memo.but(position=max(run.memo.position, progress.position), waits_at=progress.waits_at)
    runs.change(tx, run, memo=memo, crashes=0 if progress.advanced else run.crashes)
    return run


def suspend(tx: Tx, held: Claim, progress: Progress, call: Call, deadline: float | None) -> None:
    run = note_progress(tx, held, progress)
    if run.cancelled_by:
        return runs.end(tx, run, State.CANCELLED)
    until = [Wait(WaitKind.OVER, id) for id in call.runs]
    reason = Reason.CHILD if until else Reason.SLEEP
    if call.verb == "receive":
        if queries.next_signal(tx, run.id, call.body["name"]):
            return runs.enqueue(tx, run, crashes=0)
        until, reason = [signals.wait_for(run, call.body["name"])], Reason.SIGNAL
    elif call.verb == "wait" and runs.get(tx, call.runs[0]).kind is creation.GATE:
        reason = Reason.APPROVAL
    if deadline is not None:
        until.append(Wait(WaitKind.TIMER, deadline=deadline))
    runs.move(tx, run, State.WAITING, reason, crashes=0)
    runs.move(tx, run, State.RUNNING, reason)
    return runs.watch(tx, run, *until)


def finish(tx: Tx, held: Claim, progress: Progress, result: Result, failure: Reason | None) -> None:
    run = note_progress(tx, held, progress)
    if spent := queries.usages(tx, run.id):
        runs.change(tx, run, usage=sum((Usage(**each) for each in spent), Usage()).model_dump())
    if failure:
        state, reason = (State.CANCELLED, None) if run.cancelled_by else (State.FAILED, failure)
        return runs.end(tx, run, state, reason, result)
    runs.end(tx, run, State.SUCCEEDED, None, result)
    return waits.add(tx, run, Wait(WaitKind.AFTERMATH, deadline=waits.WOKEN))


def replay(tx: Tx, held: Claim, progress: Progress, lost: str | None) -> None:
    """`lost` says how its process died, unless the service has ended it."""
    run = note_progress(tx, held, progress)
    if run.cancelled_by:
        runs.end(tx, run, State.CANCELLED)
    elif lost and run.crashes + 1 >= runs.MAX_CRASHES:
        runs.fail(tx, run, Reason.LOST, f"Its process died {runs.MAX_CRASHES} times at the same place. {lost}")
    else:
        runs.requeue(tx, run, run.crashes + bool(lost), pause=bool(lost))
