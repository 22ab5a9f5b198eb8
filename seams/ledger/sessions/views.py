"""Sessions, and searching what was said in them."""

import re

from seams.errors import InvalidInput
from seams.ledger.db import paging
from seams.ledger.db.transaction import Tx
from seams.ledger.sessions import events, queries
from seams.ledger.sessions.queries import SessionRow
from seams.records.base import Page
from seams.records.sessions import Hit, Session


def present(session: SessionRow) -> Session:
    return Session(**{name: getattr(session, name) for name in Session.model_fields})


def show(tx: Tx, given: str) -> Session:
    return present(queries.get(tx, queries.resolve(tx, given)))


def page(tx: Tx, limit: int, cursor: str | None) -> Page[Session]:
    rows, cursor = queries.rows_page(tx, limit, cursor)
    return Page[Session](items=[present(row) for row in rows], cursor=cursor)


def search(tx: Tx, text: str, limit: int, cursor: str | None = None, agent: str | None = None) -> Page[Hit]:
    if not (words := events.words_of(text)):
        raise InvalidInput("Give at least one word to search for.")
    rows = events.search(tx, words, limit + 1, paging.number_in(cursor, 18), agent)
    hits = [
        Hit(session_id=row.session_id, seq=row.seq, type=row.type, time=row.time, snippet=_snippet(row.text, words[0]))
        for row in rows[:limit]
    ]
    return Page[Hit](items=hits, cursor=str(rows[limit - 1].id) if rows[limit:] else None)


def _snippet(text: str, word: str) -> str:
    found = re.search(re.escape(word), text, re.IGNORECASE)
    start = max(0, found.start() - 60) if found else 0
    return ("…" if start else "") + " ".join(text[start : start + 200].split()) + ("…" if text[start + 200 :] else "")
