"""What users ask for: new runs and sessions, messages, cancels and retries."""

from typing import Any

from seams.errors import Conflict
from seams.ledger.tables import runs, sessions, spills
from seams.ledger.tables.requests import Origin, once
from seams.ledger.tables.runs import RunRow
from seams.ledger.tables.sessions import SessionRow
from seams.ledger.transitions import creation, lifecycle, workflows
from seams.ledger.transitions.waking import settle
from seams.ledger.tx import Tx
from seams.records.options import JobSpec, Mode, NewTurn, SessionSpec, TurnSpec
from seams.records.runs import Kind


def submit_job(tx: Tx, spec: JobSpec, origin: Origin) -> RunRow:
    made: list[RunRow] = []

    def create(id: str) -> str:
        made.append(creation.new_job(tx, id, spec, submitted_by=origin.by))
        return id

    id = once(tx, origin, "run", create)
    return made[0] if made and not tx.due else _current(tx, id)


def open_session(tx: Tx, spec: SessionSpec, origin: Origin) -> SessionRow:
    return sessions.get(tx, once(tx, origin, "ses", lambda id: creation.new_session(tx, spec, spec.agent, id).id))


def submit_turn(tx: Tx, spec: NewTurn, origin: Origin) -> RunRow:
    def create(id: str) -> str:
        session = creation.new_session(tx, spec, spec.agent)
        return _deliver(tx, id, session, spec, origin)

    return _current(tx, once(tx, origin, "run", create))


def send_message(tx: Tx, session_id: str, spec: TurnSpec, origin: Origin) -> RunRow:
    def create(id: str) -> str:
        session = sessions.lock(tx, sessions.resolve(tx, session_id))
        return _deliver(tx, id, session, spec, origin)

    return _current(tx, once(tx, origin, "run", create))


def _deliver(tx: Tx, id: str, session: SessionRow, spec: TurnSpec, origin: Origin) -> str:
    """Its images are in the store already, and from here on belong to the turn that reads it."""
    turn_id = creation.deliver(tx, id, session, spec, "user", submitted_by=origin.by)
    spills.add_images(tx, turn_id, [each.stored() for each in spec.images])
    return turn_id


def cancel(tx: Tx, run_id: str, by: str) -> RunRow:
    """Cancelling a run that has ended changes nothing."""
    run = lifecycle.lock(tx, run_id)
    lifecycle.stop(tx, run, by)
    return run


def retry(tx: Tx, run_id: str, origin: Origin) -> RunRow:
    def create(id: str) -> str:
        old = runs.get(tx, run_id)
        if not old.state.final:
            raise Conflict(f"{old.id} is still {old.state}. Wait for it to end, or cancel it first.")
        if "workflow" in old.spec:
            return workflows.retry(tx, id, old, origin.by).id
        if old.parent_id and (not old.route or "results" in old.memo):
            raise Conflict(f"{old.id} is a step that cannot run alone. Retry its workflow, {old.parent_id}.")
        if not old.route or (old.kind is Kind.TURN and not old.session_id):
            remedy = f"seams schedule trigger {old.schedule_id}" if old.schedule_id else "--upload"
            raise Conflict(f"{old.id} holds nothing that could be run again. Use `{remedy}`.")
        # A dependency that has itself been retried is waited for in its new run.
        stored = old.spec | {"after": [runs.latest_retry(tx, each) for each in old.spec.get("after", ())]}
        links: dict[str, Any] = {"retry_of": old.id, "due_at": old.due_at, "submitted_by": origin.by}
        if old.kind is Kind.JOB:
            return creation.new_job(tx, id, JobSpec.restore(stored), agent=old.agent, **links).id
        session, turn = sessions.lock(tx, old.session_id or ""), TurnSpec.restore(stored | {"mode": Mode.QUEUE})
        return creation.deliver(tx, id, session, turn, "user", **links)

    return _current(tx, once(tx, origin, "run", create))


def _current(tx: Tx, id: str) -> RunRow:
    """The run as the transaction will leave it."""
    settle(tx)
    return runs.get(tx, id)
