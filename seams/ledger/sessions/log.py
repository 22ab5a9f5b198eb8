"""Appending to a session's log. The session's family must be locked."""

from collections.abc import Sequence
from typing import Any

from seams.domain.history import History
from seams.ledger.db.transaction import Tx
from seams.ledger.runs import RunRow
from seams.ledger.sessions import events, queries
from seams.ledger.sessions.queries import SessionRow
from seams.records.events import (
    Compacted,
    Event,
    Fact,
    MessageDropped,
    ModelAnswered,
    ModelFailed,
    ToolFinished,
    TurnEnded,
)
from seams.records.ids import RunId
from seams.records.notices import Channel
from seams.records.runs import Usage


def usage_in(facts: Sequence[Fact | None]) -> Usage:
    return sum((fact.usage for fact in facts if isinstance(fact, ModelAnswered | ModelFailed | Compacted)), Usage())


def append(tx: Tx, session: SessionRow, run_id: RunId | None, facts: Sequence[Fact]) -> list[Event]:
    if not facts:
        return []
    new = [
        Event(seq=seq, type=fact.type, time=tx.now, run_id=run_id, data=fact.model_dump(mode="json"))
        for seq, fact in enumerate(facts, session.seq + 1)
    ]
    events.add(tx, session.id, new)
    projected: dict[str, Any] = {"seq": new[-1].seq, "updated_at": tx.now}
    if (usage := usage_in(facts)).tokens or usage.cost:
        projected["usage"] = (Usage(**session.usage) + usage).model_dump()
    for fact in facts:
        if isinstance(fact, Compacted):
            projected["history_from"] = fact.keep_from
    queries.change(tx, session, **projected)
    tx.tell(Channel.SESSION, session.id)
    return new


def missing_results(tx: Tx, session: SessionRow, because: str) -> list[Fact]:
    """A result for each call that has none, since a model refuses a history with a call left open."""
    return [
        ToolFinished(
            call_id=call.block.id,
            tool=call.block.name,
            text=f"{because} while this call ran. Its outcome is unknown." if call.started else f"{because}. Not run.",
            is_error=True,
        )
        for call in History(events.last_step(tx, session.id)).open_calls.values()
    ]


def drop_steering(tx: Tx, session: SessionRow, run_id: RunId | None) -> int:
    """Left in the inbox, the messages for a turn that is over would reach the next, which is about something else."""
    return len(append(tx, session, run_id, [MessageDropped(**each) for each in queries.take_steering(tx, session.id)]))


def close_turn(tx: Tx, session: SessionRow, run: RunRow) -> None:
    ended = TurnEnded(state=run.state, reason=run.reason, error=(run.result or {}).get("error"))
    because = "The turn was cancelled" if run.state == "cancelled" else "The turn ended"
    append(tx, session, run.id, [*missing_results(tx, session, because), ended])
