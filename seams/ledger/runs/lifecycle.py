"""The steps that every kind of run takes. Each expects the run to be locked, and asks its handler for the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from seams.domain.metrics import FINISHED, RUN_TIME
from seams.errors import NotFound
from seams.ledger import fleet, limits, waits, webhooks
from seams.ledger.db.compiled import Compiled
from seams.ledger.db.transaction import Fenced, Tx
from seams.ledger.runs import queries
from seams.ledger.runs.row import COLUMNS, RunRow
from seams.records.ids import RunId
from seams.records.notices import Channel
from seams.records.routes import Route
from seams.records.runs import MOVES, Kind, Reason, Result, State
from seams.records.waits import Wait, WaitKind

if TYPE_CHECKING:
    from seams.ledger.runs.handler import Handler

HANDLERS: "dict[Kind, Handler[Any]]" = {}
"""Filled by `seams.ledger.kinds`."""


@dataclass(frozen=True)
class Claim:
    """A worker's right to write to a run."""

    run_id: RunId
    epoch: int
    family: bool = True

    @classmethod
    def of(cls, run: RunRow) -> "Claim":
        return cls(run.id, run.epoch, run.family is not None)


def fence(tx: Tx, claim: Claim) -> RunRow:
    return _held(queries.lock(tx, claim.run_id, family=claim.family), claim)


def fence_beside(tx: Tx, claim: Claim, locking: Compiled) -> tuple[RunRow, Any]:
    """In one round trip with another read. `locking` selects the run's columns for update, and then its own."""
    queries.lock_family(tx, claim.run_id)
    row = tx(locking, {"run": claim.run_id}).first()
    return _held(RunRow.of(row) if row else None, claim), row[len(COLUMNS) :]


def fence_all(tx: Tx, claims: Sequence[Claim]) -> list[RunRow]:
    """Of runs that have no family."""
    locked = queries.lock_all(tx, [claim.run_id for claim in claims])
    return [_held(locked.pop(claim.run_id, None), claim) for claim in claims]


def _held(run: RunRow | None, claim: Claim) -> RunRow:
    if run is None or run.state is not State.RUNNING or run.epoch != claim.epoch:
        raise Fenced(f"The run {claim.run_id} is no longer this worker's.")
    return run


def lock_given(tx: Tx, given: str) -> RunRow:
    if run := queries.lock(tx, queries.resolve(tx, given)):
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
    queries.change(tx, run, state=state, reason=reason, **values)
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
        state = queries.mark_awaited(tx, wait.key)
        return wait if state and not state.final else replace(wait, deadline=waits.WOKEN)

    waits.add(tx, run, *map(checked, sorted(until, key=lambda wait: wait.key)))


def routed(tx: Tx, run: RunRow) -> str:
    """Its route, by way of the volume that its workspace is bound to."""
    assert run.route
    if (workspace := run.options.workspace) and (volume := fleet.volume_of(tx, workspace)):
        return Route.parse(run.route).on(volume).text
    return run.route


def enqueue(tx: Tx, run: RunRow, **values: Any) -> None:
    route = routed(tx, run)
    move(tx, run, State.QUEUED, route=route, **values)
    HANDLERS[run.kind].queued(tx, run)
    tx.tell(Channel.ROUTE, route)


def release(tx: Tx, run: RunRow) -> None:
    """Let a run whose waits are over go ahead, unless it must first let others finish."""
    if run.memo.serial and run.schedule_id and run.started_at is None:
        for earlier in queries.open_scheduled(tx, run.schedule_id, 1, before=run):
            return hold(tx, run, Reason.DEPENDENCY, Wait(WaitKind.OVER, earlier))
    return HANDLERS[run.kind].released(tx, run)


def end(tx: Tx, run: RunRow, state: State, reason: Reason | None = None, result: Result | None = None) -> None:
    handler, options = HANDLERS[run.kind], run.options
    has_waits = run.state is not State.RUNNING or handler.waits_while_running or options.start_timeout
    stored = run.result if result is None else result.stored()
    move(tx, run, state, reason, finished_at=tx.now, result=stored)
    tx.count(FINISHED, 1, run.kind, state, reason)
    if run.started_at:
        tx.count(RUN_TIME, tx.now - run.started_at, run.kind)
    if has_waits:
        waits.clear(tx, run.id)
    handler.ended(tx, run)
    if run.awaited:
        waits.wake(tx, run.id, WaitKind.RUN, WaitKind.OVER)
    if run.memo.depth and run.parent_id and (parent := queries.ending_of(tx, run.parent_id)) and parent.worker_id:
        tx.tell(Channel.WORKER, parent.worker_id, run.parent_id)
    webhooks.post(tx, run.id, options.webhook, state)
    if run.owner_id or (handler.has_children and state is not State.SUCCEEDED):
        waits.add(tx, run, Wait(WaitKind.AFTERMATH, deadline=waits.WOKEN))


def stop(tx: Tx, run: RunRow, by: str) -> None:
    if not run.state.final:
        queries.change(tx, run, cancelled_by=run.cancelled_by or by)
        HANDLERS[run.kind].cancelled(tx, run)


def end_unattended(tx: Tx, run: RunRow) -> None:
    """Cancel a run that no worker is there to stop."""
    error = f"The worker {run.worker} was lost before it could stop the command, which may still be running."
    doubtful = run.holder is not None and HANDLERS[run.kind].outlives_its_worker
    end(tx, run, State.CANCELLED, None, Result(error=error, may_still_run=True) if doubtful else None)


def fail(tx: Tx, run: RunRow, reason: Reason, error: str) -> None:
    end(tx, run, State.FAILED, reason, Result(error=error))
