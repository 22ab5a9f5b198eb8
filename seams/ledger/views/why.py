"""Why a run is in the state that it is in."""

from datetime import timedelta

from seams.errors import InvalidInput
from seams.ledger.tables import runs, sessions, waits, workers
from seams.ledger.tables.runs import RunRow
from seams.ledger.tx import Tx
from seams.ledger.views.runs import show
from seams.ledger.views.workflows import progress
from seams.records.durations import format_duration
from seams.records.routes import Route
from seams.records.runs import Kind, Reason, Run, State, Verdict, Why


def why(tx: Tx, given: str) -> Why:
    row = runs.get(tx, given)
    run, verdicts = show(tx, row), []
    if row.state is State.QUEUED and row.route:
        declined = workers.declined(tx, row.route)
        for worker in workers.live(tx):
            reasons = ["it is draining"] if worker.draining else declined.get(worker.id, [])
            verdicts.append(Verdict(worker=worker.name, capable=not reasons, reasons=reasons))
    return Why(run=run, summary=_summary(tx, row, run, verdicts), workers=verdicts)


def _summary(tx: Tx, row: RunRow, run: Run, verdicts: list[Verdict]) -> str:
    match run.state:
        case State.WAITING:
            return _waiting(tx, row, run, verdicts)
        case State.QUEUED:
            return f"It is queued for a free slot on {', '.join(each.worker for each in verdicts if each.capable)}."
        case State.RUNNING if run.cancelled_by:
            return f"It is being stopped, at the request of {run.cancelled_by}."
        case State.RUNNING if run.kind is Kind.WORKFLOW:
            return _under_way(tx, run)
        case State.RUNNING:
            return f"It is running on {run.worker}." if run.worker else "It is running."
        case State.SUCCEEDED:
            return "It succeeded."
        case State.CANCELLED:
            return f"It was cancelled by {run.cancelled_by}."
        case State.FAILED if run.reason == Reason.EXIT and run.kind is Kind.JOB:
            how = f"was ended by signal {run.signal}" if run.signal else f"exited with code {run.exit_code}"
            return f"It failed: the command {how}. See `seams logs {run.id}`."
        case State.FAILED:
            return f"It failed ({run.reason}). {run.error or ''}".strip()
        case State.SKIPPED:
            return f"It was skipped ({run.reason}). {run.error or ''}".strip()


def _under_way(tx: Tx, workflow: Run) -> str:
    try:
        steps = [step for step in progress(tx, workflow.id).items if not step.state.final]
    except InvalidInput as error:
        return f"Only a scheduler of a newer release can take it further, since this one cannot read it: {error}"
    live = [step for step in steps if step.reason != Reason.DEPENDENCY or step.error][:20]
    said = (f"{step.name} is {step.state}{f' ({step.reason})' if step.reason else ''}" for step in live)
    held_up = [f"{step.name}: {step.error}" for step in live if step.error]
    return " ".join([f"It is under way: {', '.join(said) or 'its next steps are being released'}.", *held_up])


def _waiting(tx: Tx, row: RunRow, run: Run, verdicts: list[Verdict]) -> str:
    held = waits.holding(tx, row.id, 5)
    keys = ", ".join(wait.key for wait in held if wait.key)
    deadline = min((wait.deadline for wait in held if wait.deadline), default=tx.now)
    left = format_duration(timedelta(seconds=max(1, round(deadline - tx.now))))
    match run.reason:
        case Reason.NO_WORKER if newer := Route.parse(row.route or "").beyond_this_release:
            return f"It is left for a worker of a newer release, which knows the option {', '.join(newer)}."
        case Reason.NO_WORKER if not verdicts:
            return "No worker is running. It starts when one joins: `seams up`, or `seams worker`."
        case Reason.NO_WORKER:
            return "No live worker can run it. It starts by itself when one that can joins."
        case Reason.SESSION_BUSY:
            return (
                f"It waits for its turn in the session, which is busy with {sessions.get(tx, row.session_id).turn_id}."
            )
        case Reason.LIMIT:
            return f"It waits for room under the limit {keys}."
        case Reason.BUDGET:
            return f"The limit {keys} has used up its tokens or money. Raise it with `seams limit set`."
        case Reason.APPROVAL:
            return f"It waits for a person: `seams approvals`, then `seams approve {row.id}` or `seams deny {row.id}`."
        case Reason.RETRY:
            return f"It will try again in {left}."
        case Reason.SLEEP:
            return f"It sleeps for another {left}."
        case Reason.WORKER_LOST:
            return f"Its worker, {row.worker}, is gone. Restarted on the same home within {left}, it adopts the job."
        case _:
            return f"It waits for {keys or 'the steps before it'} to end."
