"""The SQL of calls and signals."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, bindparam, false, func, insert, literal, select, text, update

from seams.ledger.db.compiled import Compiled, Statement, upsert
from seams.ledger.db.transaction import Fenced, Tx
from seams.ledger.functions.tables import calls, signals
from seams.ledger.runs import Claim, RunRow
from seams.ledger.runs.tables import runs
from seams.records.python_workflows import Call
from seams.records.runs import State

Found = Row[*tuple[Any, ...]]

_HOLD = Compiled(select(runs.c.state, runs.c.epoch).where(runs.c.id == bindparam("run")).with_for_update())
_THAT = calls.c.run_id == bindparam("run"), calls.c.number == bindparam("at")
_GET = Compiled(select(calls).where(*_THAT))
_DECIDE = Compiled(update(calls).where(*_THAT))
_UNREAD = text("NOT taken")  # as the partial index spells it


def _recording(dialect: str) -> Statement:
    names = ("number", "key", "label", "line", "outcome")
    held = runs.c.id == bindparam("run"), runs.c.epoch == bindparam("epoch"), runs.c.holder.is_not(None)
    row = select(runs.c.id, *(bindparam(f"its_{name}", type_=calls.c[name].type) for name in names)).where(*held)
    statement = upsert(dialect, calls).from_select(["run_id", *names], row.with_for_update())
    return statement.on_conflict_do_nothing().returning(calls.c.number)


_RECORD = Compiled(_recording)


def _texts(call: Call) -> dict[str, str]:
    return {"key": call.key, "label": call.label.replace("\0", " "), "line": call.line.replace("\0", " ")}


def record_call(tx: Tx, claim: Claim, call: Call, outcome: dict[str, Any]) -> None:
    """`fence` and `add_call` in one statement, since that is all that a step costs."""
    values = {
        f"its_{name}": value for name, value in {"number": call.number, "outcome": outcome, **_texts(call)}.items()
    }
    if not tx(_RECORD, values | {"run": claim.run_id, "epoch": claim.epoch}):
        fence(tx, claim)


def fence(tx: Tx, claim: Claim) -> None:
    """Without reading the run, which every call would otherwise pay for."""
    held = tx(_HOLD, {"run": claim.run_id}).first()
    if not held or held.state != State.RUNNING or held.epoch != claim.epoch:
        raise Fenced(f"The run {claim.run_id} is no longer this worker's.")


def get_call(tx: Tx, run_id: str, number: int) -> Found | None:
    found: Found | None = tx(_GET, {"run": run_id, "at": number}).first()
    return found


def add_call(tx: Tx, run_id: str, call: Call, outcome: dict[str, Any] | None, **values: Any) -> None:
    """Nothing changes if it is there already."""
    values = {"child_id": None, "deadline": None} | values
    tx.add(calls, run_id=run_id, number=call.number, outcome=outcome, **_texts(call), **values)


def decide_call(tx: Tx, run_id: str, number: int, outcome: dict[str, Any]) -> None:
    tx(_DECIDE, {"run": run_id, "at": number, "outcome": outcome})


def calls_from(tx: Tx, run_id: str, first: int, limit: int) -> Sequence[Found]:
    query = select(calls).where(calls.c.run_id == run_id, calls.c.number >= first, calls.c.number < first + limit)
    return tx(query.order_by(calls.c.number)).all()


def calls_before(tx: Tx, run_id: str, number: int, limit: int) -> Sequence[Found]:
    query = select(calls).where(calls.c.run_id == run_id, calls.c.number < number)
    return tx(query.order_by(calls.c.number.desc()).limit(limit)).all()


def same_call(tx: Tx, earlier: Sequence[str], key: str) -> Found | None:
    """In the first of these runs that has it."""
    found = {row.run_id: row for row in tx(select(calls).where(calls.c.key == key, calls.c.run_id.in_(earlier)))}
    return next((found[id] for id in earlier if id in found), None)


def ended_among(tx: Tx, ids: Sequence[str]) -> list[RunRow]:
    query = select(runs).where(runs.c.id.in_(ids), runs.c.finished_at.is_not(None))
    return [RunRow.of(row) for row in tx(query)]


def first_to_end(tx: Tx, ids: Sequence[str]) -> Found | None:
    query = select(runs.c.id, runs.c.finished_at).where(runs.c.id.in_(ids), runs.c.finished_at.is_not(None))
    return tx(query.order_by(runs.c.finished_at, runs.c.created_at).limit(1)).first()


def usages(tx: Tx, run_id: str) -> Sequence[dict[str, Any]]:
    return tx(select(runs.c.usage).where(runs.c.parent_id == run_id, runs.c.usage.is_not(None))).scalars().all()


def add_signal(tx: Tx, run_id: str, name: str, value: Any) -> None:
    last = tx(select(func.max(signals.c.number)).where(signals.c.run_id == run_id, signals.c.name == name)).scalar()
    tx(
        insert(signals).values(
            run_id=run_id, name=name, number=(last or 0) + 1, value=value, sent_at=tx.now, taken=False
        )
    )


def count_unread(tx: Tx, run_id: str) -> int:
    return tx(select(func.count()).where(signals.c.run_id == run_id, _UNREAD)).scalar() or 0


def next_signal(tx: Tx, run_id: str, name: str) -> Found | None:
    query = select(signals).where(signals.c.run_id == run_id, signals.c.name == name, _UNREAD)
    return tx(query.order_by(signals.c.number).limit(1)).first()


def take_signal(tx: Tx, signal: Found) -> None:
    that = (column == getattr(signal, column.name) for column in signals.primary_key.columns)
    tx(update(signals).where(*that).values(taken=True))


def copy_signals(tx: Tx, old_id: str, new_id: str) -> None:
    """All of them, unread."""
    copies = select(literal(new_id), *signals.c["name", "number", "value", "sent_at"], false())
    tx(insert(signals).from_select(signals.columns.keys(), copies.where(signals.c.run_id == old_id)))
