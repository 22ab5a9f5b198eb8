"""The sessions' logs."""

from collections.abc import Sequence

from sqlalchemy import bindparam, insert, literal, select

from seams.ledger.db import paging
from seams.ledger.db.compiled import Compiled
from seams.ledger.db.transaction import Tx
from seams.ledger.sessions import search_index
from seams.ledger.sessions.tables import events
from seams.records.base import Page
from seams.records.events import Event, ModelAnswered, TurnStarted

_INSERT = Compiled(insert(events))
_SHOWN = events.c["seq", "type", "time", "run_id", "version", "data"]
_AFTER = (
    select(*_SHOWN)
    .where(events.c.session_id == bindparam("session"), events.c.seq > bindparam("after"))
    .order_by(events.c.seq)
)


def add(tx: Tx, session_id: str, new: Sequence[Event]) -> None:
    tx(_INSERT, [dict(event) | {"session_id": session_id, "time": event.time.timestamp()} for event in new])
    search_index.index(tx, session_id, new)


def events_after(tx: Tx, session_id: str, seq: int, limit: int | None = None) -> list[Event]:
    return [Event(**row._mapping) for row in tx(_AFTER.limit(limit), {"session": session_id, "after": seq})]


def page_of_events(
    tx: Tx, session_id: str, seq: int, limit: int, run_id: str | None, room: int | None = None
) -> Page[Event]:
    query = select(*_SHOWN).where(events.c.session_id == session_id, events.c.seq > seq)
    rows, cursor = paging.ascending(tx, query.where(events.c.run_id == run_id) if run_id else query, "seq", limit, room)
    return Page[Event](items=[Event(**row) for row in rows], cursor=cursor)


def last_step(tx: Tx, session_id: str) -> list[Event]:
    """From the model's last answer on, or from an earlier one whose calls it overlaps."""
    answers = select(events.c.seq).where(events.c.session_id == session_id, events.c.type == ModelAnswered.type)
    seq = tx(answers.order_by(events.c.seq.desc()).limit(1)).scalar()
    found = events_after(tx, session_id, seq - 1) if seq else []
    while found and found[0].data.get("overlaps"):
        first = found[0].seq
        if not (seq := tx(answers.where(events.c.seq < first).order_by(events.c.seq.desc()).limit(1)).scalar()):
            break
        found = events_after(tx, session_id, seq - 1, first - seq) + found
    return found


def since_last_step(tx: Tx, session_id: str, types: Sequence[str]) -> list[Event]:
    """Those of some types that follow the start of the last turn, and the model's last answer."""
    ours = events.c.session_id == session_id
    steps = select(events.c.seq).where(ours, events.c.type.in_([TurnStarted.type, ModelAnswered.type]))
    seq = tx(steps.order_by(events.c.seq.desc()).limit(1)).scalar() or 0
    query = select(*_SHOWN).where(ours, events.c.seq > seq, events.c.type.in_(types)).order_by(events.c.seq)
    return [Event(**row._mapping) for row in tx(query)]


def copy(tx: Tx, source: str, target: str, through: int) -> None:
    rest = [each for each in events.columns if each.name != "session_id"]
    theirs = select(literal(target), *rest).where(events.c.session_id == source, events.c.seq <= through)
    tx(insert(events).from_select(["session_id", *(each.name for each in rest)], theirs))
