"""Recording the calls of a Python workflow. Each transition is safe to run twice.

They take the run as its worker has claimed it, and read of it only what never changes.
"""

from dataclasses import dataclass
from typing import Any

from seams.errors import InvalidInput, NotFound
from seams.ledger import runs
from seams.ledger.db.transaction import Tx
from seams.ledger.functions import children, queries, signals
from seams.ledger.runs import Claim, RunRow
from seams.records.python_workflows import Call
from seams.records.runs import State

Outcome = dict[str, Any]


@dataclass(frozen=True)
class Pending:
    """A wait that is not over."""

    deadline: float | None = None


def record(tx: Tx, run: RunRow, call: Call, outcome: Outcome) -> None:
    queries.record_call(tx, Claim.of(run), call, outcome)


def _kept(tx: Tx, run: RunRow, call: Call) -> Outcome | None:
    """The outcome of the same call in a run that this one retries, if it had succeeded there."""
    if not run.memo.earlier or not (old := queries.same_call(tx, run.memo.earlier, call.key)) or not old.outcome:
        return None
    if old.child_id and not ((child := runs.find(tx, old.child_id)) and child.state is State.SUCCEEDED):
        return None
    return None if old.outcome.keys() & {"raised", "refused"} else old.outcome | {"kept": True}


def recall(tx: Tx, run: RunRow, call: Call) -> Outcome:
    """Empty if the step is to run."""
    if outcome := _kept(tx, run, call):
        record(tx, run, call, outcome)
    return outcome or {}


def start(tx: Tx, run: RunRow, call: Call, request: children.Request | None) -> Outcome:
    """Without a request, it is an approval."""
    queries.fence(tx, Claim.of(run))
    if recorded := queries.get_call(tx, run.id, call.number):
        return dict(recorded.outcome)
    if not (outcome := _kept(tx, run, call)) or call.body.get("afresh"):
        outcome = {"id": children.start_child(tx, run, call, request) if request else children.open_gate(tx, run, call)}
        if call.verb == "ask":
            outcome["session_id"] = runs.get(tx, outcome["id"]).session_id
    if "key" in call.body or outcome.get("kept"):  # another workflow's child would expire with that, or its session
        runs.pin(tx, run.id, {"after": outcome["id"], "session_id": outcome.get("session_id")})
    queries.add_call(tx, run.id, call, outcome, child_id=outcome["id"])
    return outcome


def cancel(tx: Tx, run: RunRow, call: Call) -> Outcome:
    record(tx, run, call, outcome := {"done": True})
    for child in filter(None, (runs.lock(tx, id) for id in call.runs)):
        if child.parent_id == run.id:
            runs.stop(tx, child, run.id)
    return outcome


def ending(tx: Tx, call: Call) -> Outcome | Pending:
    """How a child has ended. That never changes, so it is not recorded."""
    if not call.runs or not (child := runs.find(tx, call.runs[0])):
        raise NotFound(f"There is no run {call.label}. Give a handle, or a whole id.")
    return {"run": _shown(tx, child)} if child.state.final else Pending()


def _shown(tx: Tx, child: RunRow) -> dict[str, Any]:
    return runs.show(tx, child).model_dump(mode="json", exclude_defaults=True)


def attend(tx: Tx, run: RunRow, call: Call) -> Outcome | Pending:
    """A `sleep`, a `first` or a `receive`. Its deadline is recorded when it begins, and its outcome when it is over."""
    queries.fence(tx, Claim.of(run))
    if (recorded := queries.get_call(tx, run.id, call.number)) and recorded.outcome:
        return dict(recorded.outcome)
    deadline = recorded.deadline if recorded else None if call.seconds is None else tx.now + call.seconds
    outcome = _outcome(tx, run, call, deadline)
    if not recorded:
        queries.add_call(tx, run.id, call, outcome, deadline=deadline)
    elif outcome:
        queries.decide_call(tx, run.id, call.number, outcome)
    return outcome or Pending(deadline)


def _outcome(tx: Tx, run: RunRow, call: Call, deadline: float | None) -> Outcome | None:
    """What came after the deadline came too late, also if no worker was there to see the deadline pass."""
    latest = tx.now + 1 if deadline is None else deadline
    if call.verb == "first" and (first := queries.first_to_end(tx, call.runs)):
        if first.finished_at <= latest or deadline is None:
            return {"id": first.id}
    elif call.verb == "receive":
        if not isinstance(name := call.body.get("name"), str):
            raise InvalidInput("receive: the name of a signal is text.")
        signal = queries.next_signal(tx, run.id, signals.checked_name(name))
        if signal and (signal.sent_at <= latest or deadline is None):
            queries.take_signal(tx, signal)
            return {"value": signal.value}
    elif call.verb == "sleep" and (kept := _kept(tx, run, call)):
        return kept
    return {"timed_out": True} if deadline is not None and deadline <= tx.now else None


def history(tx: Tx, run_id: str, first: int, limit: int) -> list[dict[str, Any]]:
    """Recorded calls, each with its child's run if that has ended."""
    rows = queries.calls_from(tx, run_id, first, limit)
    ids = [row.child_id for row in rows if row.child_id]
    ended = {child.id: _shown(tx, child) for child in queries.ended_among(tx, ids)} if ids else {}
    return [
        {"key": row.key, "label": row.label, "line": row.line, "outcome": row.outcome, "run": ended.get(row.child_id)}
        for row in rows
    ]
