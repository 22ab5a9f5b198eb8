"""What happens when a wait is over.

A transaction goes on with the runs that it woke, up to a bound. The rest stay due, and the scheduler's sweep takes them
a chunk at a time: so no cascade makes a long transaction, and none is lost in a crash.
"""

import logging
from dataclasses import replace

from sqlalchemy.exc import DBAPIError

from seams.ledger.compiled import verbatim
from seams.ledger.tables import approvals, runs, sessions, waits
from seams.ledger.tables.runs import RunRow
from seams.ledger.transitions import creation, jobs, lifecycle, steps
from seams.ledger.tx import Tx
from seams.records.events import UserSaid
from seams.records.ids import new_id
from seams.records.notices import Channel
from seams.records.options import TurnSpec
from seams.records.runs import Kind, Reason, State
from seams.records.waits import Wait, WaitKind

log = logging.getLogger(__name__)

CHUNK = 25
PUT_OFF = 60.0
MAX_WAKEUPS = 10
"""Turns in a row that ended jobs may start in a session. Later news waits in the inbox for the next turn."""


def settle(tx: Tx, *, adoptions: bool = False) -> None:
    for _ in range(CHUNK):
        if not tx.due:
            return
        if (run := runs.lock(tx, tx.due.popleft())) and (due := waits.take_due(tx, run.id, adoptions=adoptions)):
            _advance_alone(tx, run, due)
    if tx.due:
        tx.due.clear()
        tx.tell(Channel.CLOCK, str(waits.WOKEN))


def wake_due(tx: Tx, trusted_until: float) -> bool:
    """One chunk of the sweep. False if nothing was due.

    Jobs that nobody adopted are given up only before `trusted_until`, past which the caller may itself have been away.
    """
    adoptions = tx.now < trusted_until
    tx.due.extend(due := waits.due_runs(tx, CHUNK, adoptions=adoptions))
    settle(tx, adoptions=adoptions)
    return bool(due)


def _advance_alone(tx: Tx, run: RunRow, due: list[Wait]) -> None:
    """A run that cannot be advanced is tried again later. It must not hold up the sweep, or the run that woke it."""
    tx(verbatim("SAVEPOINT advance"))
    try:
        _advance(tx, run, due)
    except DBAPIError:
        raise
    except Exception:
        log.exception("Advancing %s broke. It is tried again in %g s", run.id, PUT_OFF)
        tx(verbatim("ROLLBACK TO advance"))
        waits.add(tx, run, *(replace(wait, deadline=tx.now + PUT_OFF) for wait in due))


def _advance(tx: Tx, run: RunRow, due: list[Wait]) -> None:
    kinds = {wait.kind for wait in due}
    if run.state.final:
        _aftermath(tx, run)
    elif run.kind is Kind.WORKFLOW and run.state is State.RUNNING:
        steps.advance(tx, run, due)
    elif run.kind is Kind.GATE:
        steps.pass_gate(tx, run, due)
    elif WaitKind.START in kinds and run.started_at is None:
        lifecycle.fail(tx, run, Reason.TIMEOUT, "It did not start within its start_timeout.")
    elif WaitKind.END in kinds and run.state is not State.RUNNING:
        lifecycle.fail(tx, run, Reason.TIMEOUT, "It ran out of time while it waited.")
    elif run.state is not State.WAITING or kinds <= {WaitKind.START, WaitKind.END}:
        return
    elif WaitKind.ADOPTION in kinds:
        jobs.give_up(tx, run)
    elif run.kind is Kind.TURN and run.started_at is not None:
        _unpark(tx, run, due)
    else:
        _proceed(tx, run, due)


def _unpark(tx: Tx, run: RunRow, due: list[Wait]) -> None:
    """A parked turn goes on as soon as any of its waits is over."""
    for wait in due:
        if wait.kind is WaitKind.APPROVAL and wait.deadline != waits.WOKEN:
            approvals.close(tx, wait.key, "expired")
    waits.clear_holding(tx, run.id)
    lifecycle.enqueue(tx, run)


def _proceed(tx: Tx, run: RunRow, due: list[Wait]) -> None:
    """Any other run goes on once all of its waits are."""
    for wait in due:
        needed = runs.find(tx, wait.key) if wait.kind is WaitKind.RUN else None
        if needed and needed.state is not State.SUCCEEDED:
            return lifecycle.fail(tx, run, Reason.DEPENDENCY, f"It needed {needed.id}, which ended as {needed.state}.")
    if not waits.holding(tx, run.id):
        lifecycle.release(tx, run)
    return None


def _aftermath(tx: Tx, run: RunRow) -> None:
    if run.kind is Kind.WORKFLOW:
        return steps.wind_up(tx, run)
    if run.kind is Kind.TURN and run.state is not State.SUCCEEDED:
        # A background job is worth finishing after its turn has failed, but not after a person has cancelled that.
        kinds = list(Kind) if run.state is State.CANCELLED else [Kind.TURN]
        children = runs.children_to_cancel(tx, run.id, kinds, CHUNK)
        for child in filter(None, (runs.lock(tx, id) for id in children)):
            runs.note(tx, child, {"collected": True})
            lifecycle.stop(tx, child, run.cancelled_by or run.id)
        if len(children) == CHUNK:
            return waits.add(tx, run, Wait(WaitKind.AFTERMATH, deadline=waits.WOKEN))
    if run.owner_id and not run.memo.get("collected"):
        _tell_owner(tx, run)
    return None


def _tell_owner(tx: Tx, run: RunRow) -> None:
    session, parent = sessions.find(tx, run.owner_id or ""), runs.find(tx, run.parent_id or "")
    if not session or not parent:
        return
    code = (run.result or {}).get("exit_code")
    ending = ", ".join(filter(None, [run.state, run.reason, None if code is None else f"exit code {code}"]))
    noun = "background job" if run.kind is Kind.JOB else "subagent"
    text = f"The {noun} {run.id} ({run.title:.100}) has ended: {ending}. Read its result with job_output."
    if busy := session.turn_id and runs.lock(tx, session.turn_id, family=False):
        creation.steer(tx, busy, UserSaid(text=text, source="job"), about=run.id)
    elif session.parent_id or session.wakeups >= MAX_WAKEUPS:
        sessions.leave_message(tx, session.id, UserSaid(text=text, source="job"), about=run.id)
    else:
        sessions.change(tx, session, wakeups=session.wakeups + 1)
        spec = TurnSpec(text=text, **TurnSpec.restore(parent.spec).inherited())
        creation.launch(tx, creation.turn_in(tx, new_id("run"), session, spec, "job", submitted_by=run.id), spec)
