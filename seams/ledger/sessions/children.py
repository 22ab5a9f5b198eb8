"""The jobs and subagents that an agent starts, each keyed by its tool call, and the news of their end."""

from typing import Any

from seams.errors import Conflict, Forbidden, NotFound
from seams.ledger import jobs, runs
from seams.ledger.db.idempotency_keys import Origin, once
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import Claim, RunRow
from seams.ledger.sessions import messages, queries
from seams.records.events import UserSaid
from seams.records.ids import new_id
from seams.records.options import BEGINNING, JobSpec, TurnSpec

MAX_OPEN = 100
MAX_WAKEUPS = 10
"""Turns in a row that ended jobs may start in a session. Later news waits in the inbox for the next turn."""


def _links(tx: Tx, turn: RunRow) -> dict[str, Any]:
    assert turn.session_id
    if runs.count_open_owned(tx, turn.session_id) >= MAX_OPEN:
        raise Conflict(f"This session has {MAX_OPEN} jobs and subagents under way. Wait for some, or kill them.")
    return {"parent_id": turn.id, "owner_id": turn.session_id, "submitted_by": turn.session_id}


def _options(turn: RunRow, options: dict[str, Any]) -> dict[str, Any]:
    """These act outside any sandbox, so an agent neither inherits nor sets them."""
    if refused := options.keys() & {"webhook", "save", "fetch", *BEGINNING}:
        raise Forbidden(f"An agent's work cannot have the option {min(refused)}.")
    return TurnSpec.restore(turn.spec).inherited() | options


def start_job(tx: Tx, held: Claim, key: str, options: dict[str, Any], sets_up: bool = False) -> str:
    """The job inherits the turn's options, which `options` override. With `sets_up`, it may run the turn's `setup`."""
    turn = runs.fence(tx, held)

    def create(id: str) -> str:
        spec = JobSpec.parse(_options(turn, options))
        memo = runs.Memo(setup=turn.spec.get("setup") if sets_up else None)
        return jobs.new_job(tx, id, spec, memo=memo, family=turn.family, agent=turn.agent, **_links(tx, turn)).id

    return once(tx, Origin("call", key), "run", create)


def start_child(tx: Tx, held: Claim, key: str, agent: str, options: dict[str, Any], bounds: dict[str, Any]) -> str:
    turn = runs.fence(tx, held)

    def create(id: str) -> str:
        parent, spec = queries.get(tx, turn.session_id), TurnSpec.parse(_options(turn, options))
        lineage: dict[str, Any] = {"family": parent.family, "parent_id": parent.id, "depth": parent.depth + 1}
        child = messages.new_session(tx, spec, agent, bounds=bounds, **lineage)
        return messages.deliver(tx, id, child, spec, "agent", **_links(tx, turn))

    return once(tx, Origin("call", key), "run", create)


def readable(tx: Tx, session_id: str, given: str) -> RunRow:
    """A run of this family of sessions, or one that was attached to it."""
    run = runs.get(tx, given)
    if not queries.may_read(tx, queries.get(tx, session_id).family, run.family, run.id, run.parent_id):
        raise NotFound(f"There is no run {given!r} that this session may read.")
    return run


def collect(tx: Tx, held: Claim, run_id: str) -> None:
    """The agent has seen how the run ended, so it need not be told."""
    turn = runs.fence(tx, held)
    run = runs.lock(tx, run_id, family=False)
    if run and run.owner_id and run.owner_id == turn.session_id:
        runs.note(tx, run, collected=True)
        queries.retract(tx, run.owner_id, run.id)


def kill_job(tx: Tx, held: Claim, given: str) -> RunRow:
    turn = runs.fence(tx, held)
    if runs.get(tx, given).owner_id != turn.session_id:
        raise NotFound(f"This session did not start {given!r}.")
    collect(tx, held, runs.resolve(tx, given))
    run = runs.lock_given(tx, given)
    runs.stop(tx, run, turn.session_id or turn.id)
    return run


def tell_owner(tx: Tx, parent: RunRow, run: RunRow) -> None:
    """That a job or a subagent has ended: in the turn under way, or else in one that this starts."""
    if not (session := queries.find(tx, run.owner_id or "")):
        return
    code = (run.result or {}).get("exit_code")
    ending = ", ".join(filter(None, [run.state, run.reason, None if code is None else f"exit code {code}"]))
    noun = "subagent" if run.session_id else "background job"
    text = f"The {noun} {run.id} ({run.title:.100}) has ended: {ending}. Read its result with job_output."
    if busy := session.turn_id and runs.lock(tx, session.turn_id, family=False):
        messages.steer(tx, busy, UserSaid(text=text, source="job"), about=run.id)
    elif session.parent_id or session.wakeups >= MAX_WAKEUPS:
        queries.leave_message(tx, session.id, UserSaid(text=text, source="job"), about=run.id)
    else:
        queries.change(tx, session, wakeups=session.wakeups + 1)
        spec = TurnSpec(text=text, **TurnSpec.restore(parent.spec).inherited())
        runs.launch(tx, messages.turn_in(tx, new_id("run"), session, spec, "job", submitted_by=run.id), spec)
