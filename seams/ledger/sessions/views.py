"""Sessions, singly and in pages."""

from collections import defaultdict
from collections.abc import Sequence

from seams.ledger.db.transaction import Tx
from seams.ledger.sessions import queries
from seams.ledger.sessions.queries import SessionRow
from seams.records.base import Page
from seams.records.runs import Usage
from seams.records.sessions import Session, SessionOrder

_STORED = Session.model_fields.keys() - {"total_usage"}


def present(session: SessionRow, of_subagents: Usage | None = None) -> Session:
    total = Usage(**session.usage) + (of_subagents or Usage())
    return Session(**{name: getattr(session, name) for name in _STORED}, total_usage=total)


def _present_all(tx: Tx, rows: Sequence[SessionRow]) -> list[Session]:
    below: defaultdict[str, Usage] = defaultdict(Usage)
    for id, parent_id, usage in queries.usage_of_subagents(tx, {row.family for row in rows}):
        below[parent_id] += Usage(**usage) + below[id]
    return [present(row, below[row.id]) for row in rows]


def show(tx: Tx, given: str) -> Session:
    return _present_all(tx, [queries.get(tx, queries.resolve(tx, given))])[0]


def page(tx: Tx, limit: int, cursor: str | None, order: SessionOrder = "created") -> Page[Session]:
    rows, cursor = queries.rows_page(tx, limit, cursor, order)
    return Page[Session](items=_present_all(tx, rows), cursor=cursor)
