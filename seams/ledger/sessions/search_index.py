"""The full-text index over the sessions' logs.

A passage that is not all ASCII is stored with its further terms after it, between two marks, so that the one index
which the first release made serves for them too. That release stores passages without them. A partial index holds just
those, and the scheduler completes them.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, bindparam, column, delete, func, insert, literal_column, select, table, text, update

from seams.domain.search_terms import Wanted, further_terms
from seams.errors import InvalidInput
from seams.ledger.db import paging
from seams.ledger.db.compiled import Compiled
from seams.ledger.db.transaction import Tx
from seams.ledger.sessions.tables import passages, sessions
from seams.records.base import Page
from seams.records.events import Event
from seams.records.sessions import Hit

MAX_INDEXED_CHARACTERS = 100_000
COMPLETED_AT_ONCE = 50
FIRST_STRETCH = 1000

_MARK = "\x1f"
_INDEX = Compiled(insert(passages).inline())
_FTS = table("passages_fts", column("rowid"), column("passages_fts"))
# The partial index's own conditions, on PostgreSQL and otherwise.
_INCOMPLETE = {
    True: "octet_length(text) <> length(text) AND right(text, 1) <> chr(31)",
    False: "length(CAST(text AS BLOB)) <> length(text) AND substr(text, -1) <> char(31)",
}


def _said(event: Event) -> str:
    blocks = [block for block in event.data.get("blocks", []) if block["type"] != "reasoning"]
    parts = [event.data.get("text"), *(block.get("text") or block.get("arguments") for block in blocks)]
    return "\n".join(part for part in parts if isinstance(part, str))[:MAX_INDEXED_CHARACTERS].replace("\0", " ")


def _passage(said: str) -> str:
    said = said.replace(_MARK, " ")
    if said.isascii():
        return said
    return f"{said} {_MARK} {' '.join(further_terms(said))[:MAX_INDEXED_CHARACTERS]} {_MARK}"


def index(tx: Tx, session_id: str, new: Sequence[Event]) -> None:
    rows = [
        {"session_id": session_id, "seq": each.seq, "type": each.type, "time": each.time.timestamp(), "text": passage}
        for each in new
        if (passage := _passage(_said(each)))
    ]
    if rows:
        tx(_INDEX, rows)


def unindex(tx: Tx, session_id: str) -> None:
    tx(delete(passages).where(passages.c.session_id == session_id))


def incomplete_passages(tx: Tx) -> list[int]:
    """Some of those that the first release has stored."""
    query = select(passages.c.id).where(text(_INCOMPLETE[tx.postgres]))
    return list(tx(query.order_by(passages.c.id.desc()).limit(COMPLETED_AT_ONCE)).scalars())


def complete_passages(tx: Tx, ids: Sequence[int]) -> None:
    query = select(passages.c.id, passages.c.text).where(passages.c.id.in_(ids), text(_INCOMPLETE[tx.postgres]))
    found = tx(query.with_for_update(skip_locked=True))
    if rows := [{"passage": id, "text": _passage(said)} for id, said in found]:
        tx(update(passages).where(passages.c.id == bindparam("passage")), rows)


def _latest(tx: Tx, query: paging.Query, before: int, count: int) -> list[Row[*tuple[Any, ...]]]:
    """On PostgreSQL, in ever longer stretches of ids, so that a common word is not looked up in all passages.

    The sum keeps its planner from walking the ids instead, as it would for the start of a word, however rare.
    """
    id, rows = passages.c.id, list[Row[*tuple[Any, ...]]]()
    end = before or (tx(select(func.max(id))).scalar() or 0) + 1
    length, order = (FIRST_STRETCH, id + 0) if tx.postgres else (end, id)
    while end > 0 and len(rows) < count:
        stretch = query.where(id < end, id >= max(0, end - length))
        rows += tx(stretch.order_by(order.desc()).limit(count - len(rows))).all()
        end, length = end - length, length * 16
    return rows


def search(tx: Tx, words: str, limit: int, cursor: str | None = None, agent: str | None = None) -> Page[Hit]:
    """Passages that hold all the words, latest first."""
    if not (wanted := Wanted.of(words)).terms:
        raise InvalidInput("Give at least one word to search for.")
    query = select(passages).where(*(passages.c.text.contains(run) for run in wanted.runs))
    if tx.postgres:
        # The index's own expression. Splitting on punctuation first makes paths and hosts words, as in SQLite.
        vector: Any = literal_column("to_tsvector('simple', regexp_replace(passages.text, '[[:punct:]]+', ' ', 'g'))")
        terms = " & ".join(f"'{term}'{':*' if term[1:] else ''}" for term in wanted.terms)
        query = query.where(vector.op("@@")(func.to_tsquery(literal_column("'simple'"), terms)))
    else:
        terms = " ".join(f'"{term}"{"*" if term[1:] else ""}' for term in wanted.terms)
        query = query.where(passages.c.id.in_(select(_FTS.c.rowid).where(_FTS.c.passages_fts.op("MATCH")(terms))))
    if agent:
        query = query.join(sessions, sessions.c.id == passages.c.session_id).where(sessions.c.agent == agent)
    rows = _latest(tx, query, paging.number_in(cursor, 18), limit + 1)
    hits = [
        Hit(
            session_id=row.session_id,
            seq=row.seq,
            type=row.type,
            time=row.time,
            snippet=wanted.snippet(row.text.partition(f" {_MARK} ")[0]),
        )
        for row in rows[:limit]
    ]
    return Page[Hit](items=hits, cursor=str(rows[limit - 1].id) if rows[limit:] else None)
