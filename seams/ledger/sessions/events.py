"""The sessions' logs, and the full-text index over them."""

import re
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, bindparam, column, delete, func, insert, literal, literal_column, select, table

from seams.ledger.db import paging
from seams.ledger.db.compiled import Compiled
from seams.ledger.db.transaction import Tx
from seams.ledger.sessions.tables import events, passages, sessions
from seams.records.base import Page
from seams.records.events import Event, ModelAnswered

MAX_INDEXED_CHARACTERS = 100_000

_INSERT = Compiled(insert(events))
_INDEX = Compiled(insert(passages).inline())
_SHOWN = events.c["seq", "type", "time", "run_id", "version", "data"]
_AFTER = (
    select(*_SHOWN)
    .where(events.c.session_id == bindparam("session"), events.c.seq > bindparam("after"))
    .order_by(events.c.seq)
)
_FTS = table("passages_fts", column("rowid"), column("passages_fts"))


def add(tx: Tx, session_id: str, new: Sequence[Event]) -> None:
    tx(_INSERT, [dict(event) | {"session_id": session_id, "time": event.time.timestamp()} for event in new])
    index(tx, session_id, new)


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


def copy(tx: Tx, source: str, target: str, through: int) -> None:
    rest = [each for each in events.columns if each.name != "session_id"]
    theirs = select(literal(target), *rest).where(events.c.session_id == source, events.c.seq <= through)
    tx(insert(events).from_select(["session_id", *(each.name for each in rest)], theirs))


def _said(event: Event) -> str:
    blocks = [block for block in event.data.get("blocks", []) if block["type"] != "reasoning"]
    parts = [event.data.get("text"), *(block.get("text") or block.get("arguments") for block in blocks)]
    return "\n".join(part for part in parts if isinstance(part, str))[:MAX_INDEXED_CHARACTERS].replace("\0", " ")


def index(tx: Tx, session_id: str, new: Sequence[Event]) -> None:
    rows = [
        {"session_id": session_id, "seq": event.seq, "type": event.type, "time": event.time.timestamp(), "text": text}
        for event in new
        if (text := _said(event))
    ]
    if rows:
        tx(_INDEX, rows)


def unindex(tx: Tx, session_id: str) -> None:
    tx(delete(passages).where(passages.c.session_id == session_id))


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)[:32]


def search(
    tx: Tx, words: list[str], limit: int, before: int | None, agent: str | None
) -> Sequence[Row[*tuple[Any, ...]]]:
    """Passages that hold all the words, latest first."""
    query = select(passages)
    if tx.postgres:
        # The index's own expression. Splitting on punctuation first makes paths and hosts words, as in SQLite.
        vector: Any = literal_column("to_tsvector('simple', regexp_replace(passages.text, '[[:punct:]]+', ' ', 'g'))")
        query = query.where(vector.op("@@")(func.plainto_tsquery(literal_column("'simple'"), " ".join(words))))
    else:
        phrase = " ".join(f'"{word}"' for word in words)
        query = query.where(passages.c.id.in_(select(_FTS.c.rowid).where(_FTS.c.passages_fts.op("MATCH")(phrase))))
    if agent:
        query = query.join(sessions, sessions.c.id == passages.c.session_id).where(sessions.c.agent == agent)
    if before:
        query = query.where(passages.c.id < before)
    return tx(query.order_by(passages.c.id.desc()).limit(limit)).all()
