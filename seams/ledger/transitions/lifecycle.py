"""The steps that every kind of run takes. Each expects the run to be locked."""

from dataclasses import dataclass, replace
from typing import Any

from seams.errors import NotFound
from seams.ledger.tables import approvals, outbox, runs, sessions, waits, workers
from seams.ledger.tables.runs import RunRow
from seams.ledger.transitions import limits, log
from seams.ledger.tx import Fenced, Tx
from seams.records.ids import RunId
from seams.records.measures import FINISHED, RUN_TIME
from seams.records.notices import Channel
from seams.records.options import Mode
from seams.records.routes import Route
from seams.records.runs import MOVES, Kind, Reason, Result, State
from seams.records.waits import Wait, WaitKind
from seams.tools.definition import Turn


@dataclass(frozen=True)
class Claim:
    """A worker's right to write to a run."""

    run_id: RunId
    epoch: int
    family: bool = True

    @classmethod
    def of(cls, run: RunRow | Turn) -> "Claim":
        return cls(run.run_id, run.epoch) if isinstance(run, Turn) else cls(run.id, run.epoch, run.family is not None)


def fence(tx: Tx, claim: Claim) -> RunRow:
    run = runs.lock(tx, claim.run_id, family=claim.family)
    if run is None or run.state is not State.RUNNING or run.epoch != claim.epoch:
        raise Fenced(f"The run {claim.run_id} is no longer this worker's.")
    return run


def lock(tx: Tx, given: str) -> RunRow:
    if run := runs.lock(tx, runs.resolve(tx, given)):
        return run
    raise NotFound(f"There is no run {given!r}.")


def move(tx: Tx, run: RunRow, state: State, reason: Reason | None = None, **values: Any) -> None:
    if state not in MOVES.get(run.state, ()):
        raise AssertionError(f"{run.id} cannot go from {run.state} to {state}")
    # A job whose worker was lost may still be running, so it keeps its holder and its slots.
    vacated = run.holder is not None and state is not State.RUNNING and reason is not Reason.WORKER_LOST
    if vacated:
        values |= {"holder": None, "worker_id": None}
    passed_over = run.state is State.QUEUED and state.final
    runs.change(tx, run, state=state, reason=reason, **values)
    if vacated or passed_over:
        limits.vacate(tx, run)
    tx.tell(Channel.RUN, run.id, "" if state.final else state)


def hold(tx: Tx, run: RunRow, reason: Reason | None, *until: Wait, **values: Any) -> None:
    move(tx, run, State.WAITING, reason, **values)
    watch(tx, run, *until)


def watch(tx: Tx, run: RunRow, *until: Wait) -> None:
    """Add waits. One for a run that has already ended is due at once."""

    def checked(wait: Wait) -> Wait:
        if wait.kind not in (WaitKind.RUN, WaitKind.OVER):
            return wait
        state = runs.mark_awaited(tx, wait.key)
        return wait if state and not state.final else replace(wait, deadline=waits.WOKEN)

    waits.add(tx, run, *map(checked, sorted(until, key=lambda wait: wait.key)))


def routed(tx: Tx, run: RunRow) -> str:
    """Its route, by way of the volume that its workspace is bound to."""
    assert run.route
    if "workspace" in run.spec and (volume := workers.volume_of(tx, run.spec["workspace"])):
        return replace(Route.parse(run.route), volume=volume).text
    return run.route


def enqueue(tx: Tx, run: RunRow, **values: Any) -> None:
    route = routed(tx, run)
    move(tx, run, State.QUEUED, route=route, **values)
    tx.tell(Channel.ROUTE, route)


def release(tx: Tx, run: RunRow) -> None:
    """Queue a run whose waits are over, unless it must first let others finish."""
    if run.memo.get("serial") and run.schedule_id and run.started_at is None:
        for earlier in runs.open_scheduled(tx, run.schedule_id, 1, before=run):
            return hold(tx, run, Reason.DEPENDENCY, Wait(WaitKind.OVER, earlier))
    if run.kind is Kind.WORKFLOW:
        move(tx, run, State.RUNNING, started_at=tx.now)
        return waits.add(tx, run, Wait(WaitKind.STEP, deadline=waits.WOKEN))
    if run.kind is Kind.TURN:
        session = sessions.get(tx, run.session_id)
        if session.turn_id not in (None, run.id):
            move(tx, run, State.WAITING, Reason.SESSION_BUSY)
            return waits.add(tx, run, Wait(WaitKind.SESSION, session.id), ahead=run.spec.get("mode") == Mode.INTERRUPT)
        if session.turn_id is None:
            if session.updated_at < tx.now:  # an earlier release leaves them behind
                log.drop_steering(tx, session, None)
            sessions.change(tx, session, turn_id=run.id)
    return enqueue(tx, run)


def end(tx: Tx, run: RunRow, state: State, reason: Reason | None = None, result: Result | None = None) -> None:
    plain = run.kind is Kind.JOB and run.state is State.RUNNING and "start_timeout" not in run.spec
    stored = run.result if result is None else result.stored()
    move(tx, run, state, reason, finished_at=tx.now, result=stored)
    tx.count(FINISHED, 1, run.kind, state, reason)
    if run.started_at:
        tx.count(RUN_TIME, tx.now - run.started_at, run.kind)
    if not plain:
        waits.clear(tx, run.id)
    if run.kind in (Kind.TURN, Kind.GATE):
        approvals.withdraw(tx, run.id)
    if run.session_id:  # a workflow's turn has none until its step begins
        _leave_session(tx, run)
    if run.awaited:
        waits.wake(tx, run.id, WaitKind.RUN, WaitKind.OVER)
    outbox.post(tx, run, state)
    if run.owner_id or (run.kind in (Kind.TURN, Kind.WORKFLOW) and state is not State.SUCCEEDED):
        waits.add(tx, run, Wait(WaitKind.AFTERMATH, deadline=waits.WOKEN))


def fail(tx: Tx, run: RunRow, reason: Reason, error: str) -> None:
    end(tx, run, State.FAILED, reason, Result(error=error))


def _leave_session(tx: Tx, run: RunRow) -> None:
    session = sessions.get(tx, run.session_id)
    if (
        session.turn_id == run.id
        and run.state is not State.SUCCEEDED
        and (dropped := log.drop_steering(tx, session, run.id))
    ):
        result = run.result or {}
        news = "A steering message was" if dropped == 1 else f"{dropped} steering messages were"
        error = f"{result.get('error') or ''} {news} dropped unread. `seams logs {run.id}` has the text.".strip()
        runs.change(tx, run, result=result | {"error": error})
    if run.memo.get("begun"):
        log.close_turn(tx, session, run)
    if session.turn_id in (None, run.id):
        sessions.change(tx, session, turn_id=None)
        waits.wake_first(tx, WaitKind.SESSION, session.id, 1, by_priority=False)
    tx.tell(Channel.SESSION, session.id)


def stop(tx: Tx, run: RunRow, by: str) -> None:
    """Cancel a run. One that is running ends when its worker has stopped it, so that its output is kept."""
    if run.state.final:
        return
    runs.change(tx, run, cancelled_by=run.cancelled_by or by)
    if run.state is State.RUNNING and run.worker_id:
        tx.tell(Channel.WORKER, run.worker_id)
    else:
        end(tx, run, State.CANCELLED)
